//! Confinement on a system that has none.

use std::io;

use super::reach::Grants;
use crate::exec::Standing;

pub enum Confinement {}

impl Confinement {
    pub fn is_available() -> bool {
        false
    }

    pub fn covers_sockets() -> bool {
        false
    }

    pub fn new(_: &Grants, _: Standing) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn enter(&self) -> io::Result<()> {
        match *self {}
    }
}
