//! Opening one name in a folder that is already open, never through a link, for folders that others can change.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

pub const LONGEST_PATH: usize = 4096;
/// Each level holds a file descriptor.
pub const DEEPEST: usize = 100;

pub fn open_root(path: &Path) -> io::Result<Dir> {
    // On Linux, `Dir` first gives a handle that cannot be listed.
    open_folder(&Dir::open_ambient_dir(path, cap_std::ambient_authority())?, ".".as_ref())
}

pub fn open_folder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    open_entry(parent, name, OFlags::DIRECTORY).map(Dir::from_std_file)
}

/// `O_NONBLOCK` keeps a pipe that has just taken the file's place from holding the thread.
pub fn open_file(folder: &Dir, name: &OsStr) -> io::Result<(File, Metadata)> {
    let file = open_entry(folder, name, OFlags::NONBLOCK | OFlags::NOCTTY)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(irregular()) }
}

/// `name` is a single name, never `..`. `Dir`'s own methods would follow a link that stays beneath the folder.
fn open_entry(folder: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Whether any file system takes this name for `.git`: some ignore case, invisible characters or trailing dots.
pub fn names_git(name: &OsStr) -> bool {
    let invisible =
        |c| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name = name.to_string_lossy().replace(invisible, "");
    [".git", "git~1"].iter().any(|git| name.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(git))
}

pub fn irregular() -> io::Error {
    io::Error::other("it is not a regular file. Choose another")
}
