//! The workspace jail: the one way from a model's path to a file.
//!
//! A path is resolved one name at a time, each relative to a folder that is already open, and the kernel never
//! follows a link. So what was checked is what is used, whatever is renamed meanwhile, and a link's real destination
//! is known, which the rule about `.git` needs.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

use crate::tools::ToolError;
use crate::tools::blocking::Stop;

const MOST_LINKS: usize = 40;
const LONGEST_PATH: usize = 4096;
/// Each level holds a file descriptor.
pub const DEEPEST: usize = 100;

pub struct Jail {
    root: Arc<Dir>,
    path: PathBuf,
    pub stop: Stop,
}

/// Where a path leads. It need not exist.
pub struct Place {
    /// From the workspace, with no link or `..` left in it.
    pub path: PathBuf,
    /// The workspace, then each folder of the path that exists.
    pub folders: Vec<Arc<Dir>>,
    /// The names after the last of those. There are none if the path is a folder.
    pub rest: Vec<OsString>,
}

/// What to do when a path's last name is a link.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    Keep,
}

impl Jail {
    pub fn open(workspace: &Path, stop: Stop) -> Result<Self, ToolError> {
        // On Linux, `Dir` first gives a handle that cannot be listed.
        let handle = Dir::open_ambient_dir(workspace, cap_std::ambient_authority());
        let root = handle.and_then(|handle| open_folder(&handle, ".".as_ref())).at("The workspace")?;
        Ok(Self { root: root.into(), path: workspace.into(), stop })
    }

    pub fn find(&self, path: &str) -> Result<Place, ToolError> {
        self.resolve(path.as_ref(), LastLink::Follow).at(path)
    }

    /// As [`Self::find`], but refuses whatever belongs to git.
    pub fn find_writable(&self, path: &str, last: LastLink) -> Result<Place, ToolError> {
        let place = self.resolve(path.as_ref(), last).at(path)?;
        if Path::new(path).iter().any(names_git) || self.belongs_to_git(&place) {
            return Err(format!("{path}: nothing under .git can be written. Use a git command instead.").into());
        }
        if place.rest.is_empty() || path.ends_with('/') {
            return Err(ErrorKind::IsADirectory.into()).at(path);
        }
        Ok(place)
    }

    fn resolve(&self, path: &Path, last: LastLink) -> io::Result<Place> {
        if path.as_os_str().len() > LONGEST_PATH {
            return Err(io::Error::other("the path is too long"));
        }
        let mut place = Place { path: PathBuf::new(), folders: vec![self.root.clone()], rest: Vec::new() };
        let (mut ahead, mut links) = (Vec::new(), 0);
        self.head_for(path, &mut place, &mut ahead)?;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                if !place.path.pop() {
                    return Err(outside());
                }
                if place.rest.pop().is_none() {
                    place.folders.pop();
                }
                continue;
            }
            let kind = match place.rest.is_empty().then(|| place.folder().symlink_metadata(&name)) {
                Some(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error),
                found => found.and_then(Result::ok).map(|metadata| metadata.file_type()),
            };
            match kind {
                Some(kind) if kind.is_symlink() && (last == LastLink::Follow || !ahead.is_empty()) => {
                    links += 1;
                    if links > MOST_LINKS {
                        return Err(io::Error::other("its links form a loop"));
                    }
                    self.head_for(&place.folder().read_link_contents(&name)?, &mut place, &mut ahead)?;
                    continue;
                }
                Some(kind) if kind.is_dir() => place.folders.push(open_folder(place.folder(), &name)?.into()),
                Some(_) if !ahead.is_empty() => return Err(ErrorKind::NotADirectory.into()),
                _ => place.rest.push(name.clone()),
            }
            place.path.push(name);
            if place.folders.len() + place.rest.len() > DEEPEST {
                return Err(io::Error::other(format!("the path is over {DEEPEST} folders deep")));
            }
        }
        Ok(place)
    }

    /// Puts a path's names on the stack of those still to visit. An absolute one starts again from the workspace.
    fn head_for(&self, mut path: &Path, place: &mut Place, ahead: &mut Vec<OsString>) -> io::Result<()> {
        if path.is_absolute() {
            path = path.strip_prefix(&self.path).map_err(|_| outside())?;
            place.path.clear();
            place.folders.truncate(1);
        }
        ahead.extend(path.iter().rev().filter(|name| *name != ".").map(OsString::from));
        Ok(())
    }

    /// A repository's folder may go by another name: `.git` can be a link to it, or a file that points to it.
    fn belongs_to_git(&self, place: &Place) -> bool {
        let is_repository = |folder: &Arc<Dir>| {
            let has = |name| folder.symlink_metadata(name).is_ok();
            has("HEAD") && (has("objects") && has("refs") || has("commondir"))
        };
        let links_here = |folder: &Path| {
            self.resolve(&folder.join(".git"), LastLink::Follow).is_ok_and(|git| place.path.starts_with(git.path))
        };
        self.path.join(&place.path).iter().any(names_git)
            || place.folders.iter().any(is_repository)
            || place.path.ancestors().skip(1).any(links_here)
    }
}

impl Place {
    /// The innermost folder that exists.
    pub fn folder(&self) -> &Arc<Dir> {
        self.folders.last().expect("the workspace is never popped")
    }

    /// The name in [`Self::folder`].
    pub fn name(&self) -> io::Result<&OsStr> {
        match &self.rest[..] {
            [] => Err(ErrorKind::IsADirectory.into()),
            [name] => Ok(name),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    pub fn open(&self) -> io::Result<(File, Metadata)> {
        // Merely opening a pipe or a device can disturb it.
        if !self.folder().symlink_metadata(self.name()?)?.is_file() {
            return Err(irregular());
        }
        open_file(self.folder(), self.name()?)
    }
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

fn outside() -> io::Error {
    io::Error::other("it leads outside the workspace. Use a path inside it")
}

fn irregular() -> io::Error {
    io::Error::other("it is not a regular file. Choose another")
}

/// Words a failure for the model.
pub trait At<T> {
    fn at(self, path: impl Display) -> Result<T, ToolError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl Display) -> Result<T, ToolError> {
        self.map_err(|error| {
            ToolError(match error.kind() {
                ErrorKind::NotFound => format!("{path} does not exist. Find the right path with glob."),
                ErrorKind::IsADirectory => format!("{path} is a folder. Name a file; glob lists them."),
                ErrorKind::NotADirectory => format!("{path}: part of this path is not a folder."),
                _ => format!("{path}: {error}."),
            })
        })
    }
}
