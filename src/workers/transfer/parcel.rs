//! The form in which changes travel: for each file its kind, the lengths of its name and content, and then those two.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::{at, locate, look};
use crate::beneath::{DEEPEST, LONGEST_PATH, names_git, open_file, open_root};

const LONGEST_NAME: usize = 255;
const HEADER_BYTES: u64 = 11;

#[derive(Clone, Copy, Debug, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum Kind {
    Removed = b'-',
    File = b'f',
    Program = b'x',
    Link = b'l',
}

pub struct Header {
    pub kind: Kind,
    pub name: PathBuf,
    pub size: u64,
}

impl Header {
    pub fn write(&self, parcel: &mut impl Write) -> io::Result<()> {
        let name = self.name.as_os_str().as_bytes();
        let length = u16::try_from(name.len()).map_err(io::Error::other)?;
        parcel.write_all(&[&[self.kind as u8][..], &length.to_be_bytes(), &self.size.to_be_bytes(), name].concat())
    }

    /// None at the parcel's end.
    pub fn read(parcel: &mut impl BufRead) -> io::Result<Option<Self>> {
        if parcel.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut fixed = [0; HEADER_BYTES as usize];
        parcel.read_exact(&mut fixed)?;
        let [kind, high, low, size @ ..] = fixed;
        let mut name = vec![0; u16::from_be_bytes([high, low]).into()];
        parcel.read_exact(&mut name)?;
        let (name, size) = (PathBuf::from(OsString::from_vec(name)), u64::from_be_bytes(size));
        at(&name, check_name(&name))?;
        let kind = Kind::from_repr(kind).ok_or_else(|| io::Error::other("an entry is of no known kind"))?;
        Ok(Some(Self { kind, name, size }))
    }
}

/// Takes only a path that stays in the folder and out of git's own files, and that has one spelling.
pub fn check_name(path: &Path) -> io::Result<()> {
    let bytes = path.as_os_str().as_bytes();
    let mut names = bytes.split(|byte| *byte == b'/');
    let why = if bytes.contains(&0) || names.clone().any(|name| matches!(name, b"" | b"." | b"..")) {
        "it is not a plain path inside the workspace"
    } else if path.iter().any(names_git) {
        "it belongs to git"
    } else if bytes.len() >= LONGEST_PATH || path.iter().count() > DEEPEST || names.any(|it| it.len() > LONGEST_NAME) {
        "it is too long, or too deep"
    } else {
        return Ok(());
    };
    Err(io::Error::other(why))
}

/// Writes these files as they are now, and returns the parcel's size. It follows no link, so it reads nothing outside.
pub fn pack(root: &Path, names: &[PathBuf], mut parcel: impl Write, most_bytes: u64) -> io::Result<u64> {
    let (root, mut bytes) = (open_root(root)?, 0_u64);
    for name in names {
        let mut add = || {
            check_name(name)?;
            let (kind, size, content) = open(&root, name)?;
            bytes = bytes.saturating_add(HEADER_BYTES + name.as_os_str().len() as u64).saturating_add(size);
            if bytes > most_bytes {
                return Err(io::Error::other(format!("with it, the changes pass `changeBytes` ({most_bytes})")));
            }
            Header { kind, name: name.clone(), size }.write(&mut parcel)?;
            match io::copy(&mut content.take(size), &mut parcel)? == size {
                true => Ok(()),
                false => Err(io::Error::other("a running command is rewriting it")),
            }
        };
        at(name, add())?;
    }
    parcel.flush().map(|()| bytes)
}

fn open(root: &Dir, path: &Path) -> io::Result<(Kind, u64, Box<dyn Read>)> {
    let Some((folder, name)) = locate(root, path)? else { return Ok((Kind::Removed, 0, Box::new(io::empty()))) };
    Ok(match look(&folder, name)? {
        Some(found) if found.is_file() => {
            let (file, found) = open_file(&folder, name)?;
            let kind = if found.permissions().mode() & 0o100 == 0 { Kind::File } else { Kind::Program };
            (kind, found.len(), Box::new(file))
        }
        Some(found) if found.is_symlink() => {
            let target = folder.read_link_contents(name)?.into_os_string().into_vec();
            (Kind::Link, target.len() as u64, Box::new(io::Cursor::new(target)))
        }
        _ => (Kind::Removed, 0, Box::new(io::empty())),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_header_that_is_taken_has_one_spelling_and_a_name_inside(
            bytes in crate::mutated(["f\0\x06\0\0\0\0\0\0\0\x01a/b/.c", "l\0\x07\0\0\0\0\0\0\0\0a/.git2", "-\0\x04\0\0\0\0\0\0\0\0../a"]),
        ) {
            if let Ok(Some(header)) = Header::read(&mut bytes.as_bytes()) {
                let mut written = Vec::new();
                header.write(&mut written).unwrap();
                assert!(bytes.as_bytes().starts_with(&written));
                assert!(header.name.components().all(|part| matches!(part, std::path::Component::Normal(name) if name != ".git")));
            }
        }
    }
}
