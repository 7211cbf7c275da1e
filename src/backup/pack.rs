//! Writes folders into an archive while agents change them. Each name is opened from its folder's descriptor and
//! refuses to be a link, so swapping one in gains nothing.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, readlinkat, statat};
use tar::{EntryType, Header};

use super::is_foreign;
use crate::error::{Code, OrProblem, Result};

/// Up to this size a file is read before its header is written, so its length cannot change in between.
const READ_WHOLE: u64 = 16 << 20;
const LONGEST_PATH: usize = 2048;
const DEEPEST: usize = 128;
const MOST_LISTINGS: usize = 4;
/// `NONBLOCK` keeps a named pipe from holding the thread.
const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub struct Packer<W: Write> {
    archive: tar::Builder<GzEncoder<W>>,
    pub gaps: Vec<String>,
}

enum Found {
    Folder(File, Metadata, Vec<OsString>),
    Small(Vec<u8>, Metadata),
    Large(File, Metadata),
    Link(Vec<u8>),
    /// A socket, pipe or device, which holds nothing.
    Special,
}

impl<W: Write> Packer<W> {
    pub fn new(output: W) -> Self {
        Self { archive: tar::Builder::new(GzEncoder::new(output, Compression::fast())), gaps: Vec::new() }
    }

    /// Adds `path`, if it is there. Only its first name may be a link, as to another disk: that one is the operator's.
    pub fn add(&mut self, root: &Path, path: &Path) -> Result<()> {
        let found = match (path.parent().filter(|folder| *folder != Path::new("")), path.file_name()) {
            (Some(folder), Some(name)) => File::open(root.join(folder)).and_then(|folder| look_up(&folder, name)),
            _ => File::open(root.join(path)).and_then(examine),
        };
        self.take(path, found).map(drop)
    }

    pub fn add_open(&mut self, path: &Path, file: File) -> Result<()> {
        self.take(path, examine(file)).map(drop)
    }

    pub fn finish_with(mut self, path: &Path, content: &[u8]) -> Result<()> {
        self.append(path, header(EntryType::Regular, content.len() as u64, None), content)?;
        written(self.archive.into_inner().and_then(GzEncoder::finish).and_then(|mut output| output.flush()))
    }

    /// False if it has gone since its folder was listed.
    fn take(&mut self, path: &Path, found: io::Result<Found>) -> Result<bool> {
        match found {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            // No agent can keep everyone else's work from being backed up.
            Err(error) if is_foreign(path) => self.leave_out(path, &error.to_string()),
            Err(error) => Err(error).or_problem(Code::StorageFailed, format_args!("cannot read {}", path.display()))?,
            Ok(_) if path.as_os_str().len() > LONGEST_PATH || path.components().count() > DEEPEST => {
                self.leave_out(path, "its path is too long");
            }
            Ok(Found::Folder(folder, metadata, names)) => {
                self.append(path, header(EntryType::Directory, 0, Some(&metadata)), io::empty())?;
                self.add_entries(path, &folder, names)?;
            }
            Ok(Found::Small(content, metadata)) => {
                self.append(path, header(EntryType::Regular, content.len() as u64, Some(&metadata)), &content[..])?;
            }
            Ok(Found::Large(file, before)) => {
                let content = (&file).chain(io::repeat(0)).take(before.len());
                self.append(path, header(EntryType::Regular, before.len(), Some(&before)), content)?;
                if file.metadata().is_ok_and(|after| after.modified().ok() != before.modified().ok()) {
                    self.gaps.push(format!("{} changed while it was being copied", path.display()));
                }
            }
            Ok(Found::Link(_)) if !is_foreign(path) => self.leave_out(path, "it is a link"),
            Ok(Found::Link(target)) => {
                let mut header = header(EntryType::Symlink, 0, None);
                // The other way tidies a short target, which git would see as a change.
                match header.set_link_name_literal(&target) {
                    Ok(()) => self.append(path, header, io::empty())?,
                    Err(_) => written(self.archive.append_link(&mut header, path, OsStr::from_bytes(&target)))?,
                }
            }
            Ok(Found::Special) => {}
        }
        Ok(true)
    }

    /// What has gone may have been renamed or repacked, so the folder is then listed again.
    fn add_entries(&mut self, path: &Path, folder: &File, mut names: Vec<OsString>) -> Result<()> {
        let mut added = HashSet::new();
        for _ in 0..MOST_LISTINGS {
            let mut is_complete = true;
            for name in names {
                let path = path.join(&name);
                if !added.contains(&name) && !is_lock(&path) {
                    let was_there = self.take(&path, look_up(folder, &name))?;
                    added.extend(was_there.then_some(name));
                    is_complete &= was_there;
                }
            }
            if is_complete {
                break;
            }
            names = list(folder).unwrap_or_default();
        }
        Ok(())
    }

    fn append(&mut self, path: &Path, mut header: Header, content: impl Read) -> Result<()> {
        written(self.archive.append_data(&mut header, path, content))
    }

    fn leave_out(&mut self, path: &Path, why: &str) {
        self.gaps.push(format!("{:.300} is left out: {why}", path.to_string_lossy()));
    }
}

fn written(result: io::Result<()>) -> Result<()> {
    let result = result.or_problem(Code::StorageFailed, "cannot write the backup");
    result.map_err(|problem| problem.hint("No backup was made. Check the target's disk or pipe."))
}

fn header(kind: EntryType, size: u64, metadata: Option<&Metadata>) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(metadata.map_or(0o600, |file| file.mode() & 0o777));
    header.set_mtime(metadata.map_or(0, |file| file.mtime().try_into().unwrap_or(0)));
    header
}

fn look_up(folder: &File, name: &OsStr) -> io::Result<Found> {
    match FileType::from_raw_mode(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
        FileType::Symlink => Ok(Found::Link(readlinkat(folder, name, Vec::new())?.into_bytes())),
        FileType::Directory | FileType::RegularFile => {
            examine(openat(folder, name, READING | OFlags::NOFOLLOW, Mode::empty())?.into())
        }
        _ => Ok(Found::Special),
    }
}

fn examine(file: File) -> io::Result<Found> {
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return list(&file).map(|names| Found::Folder(file, metadata, names));
    }
    if !metadata.is_file() {
        return Ok(Found::Special);
    }
    if metadata.len() > READ_WHOLE {
        return Ok(Found::Large(file, metadata));
    }
    let mut content = Vec::with_capacity(metadata.len() as usize);
    file.take(2 * READ_WHOLE).read_to_end(&mut content).map(|_| Found::Small(content, metadata))
}

/// Git writes objects before the refs that name them, and packs refs and objects before it removes the loose ones. Read
/// in the opposite order, a copy lacks nothing. `pack` sorts after the loose objects by itself.
fn list(folder: &File) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
    }
    names.retain(|name| name != "." && name != "..");
    names.sort_by_cached_key(|name| {
        (["packed-refs", "objects", "lfs"].iter().position(|late| name == late), name.clone())
    });
    Ok(names)
}

/// Git's or the runtime's, which would be restored with nobody to release it. A project's `Cargo.lock` is not one.
fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
        && (!is_foreign(path) || path.iter().any(|name| name == ".git"))
}
