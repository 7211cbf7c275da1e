//! Making one folder's files the same as another's: find what changed, pack it, and apply it whole or not at all.
//!
//! The same code runs in both directions. It carries contents, links and the executable bit, and nothing of `.git`.

mod incoming;
mod manifest;
mod parcel;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;

pub use self::incoming::{Incoming, settle, settle_all};
pub use self::manifest::Manifest;
pub use self::parcel::pack;
use crate::beneath::open_folder;

/// The folder that holds a path, and the name in it. None where the way there is missing, or passes through a link.
fn locate<'a>(root: &Dir, path: &'a Path) -> io::Result<Option<(Dir, &'a OsStr)>> {
    let (mut folder, mut names) = (root.try_clone()?, path.iter());
    let Some(last) = names.next_back() else { return Ok(None) };
    for name in names {
        if !look(&folder, name)?.is_some_and(|found| found.is_dir()) {
            return Ok(None);
        }
        folder = open_folder(&folder, name)?;
    }
    Ok(Some((folder, last)))
}

fn look(folder: &Dir, name: &OsStr) -> io::Result<Option<cap_std::fs::Metadata>> {
    match folder.symlink_metadata(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Puts the file's name in the error.
fn at<T>(path: &Path, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{:.300}: {error}", format!("{path:?}"))))
}
