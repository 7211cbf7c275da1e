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

use crate::beneath::{DEEPEST, LONGEST_PATH, irregular, names_git, open_file, open_folder, open_root};
use crate::tools::ToolError;
use crate::tools::blocking::Stop;

const MOST_LINKS: usize = 40;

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
        let root = open_root(workspace).at("The workspace")?;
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

fn outside() -> io::Error {
    io::Error::other("it leads outside the workspace. Use a path inside it")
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

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_path_leads_where_the_kernel_says_and_never_outside(path in "((\\.\\.?|in|down|up|out|git|\\.git|file|w|é)?/){0,5}(file|up)?") {
            let top = tempfile::tempdir().unwrap();
            let root = top.path().canonicalize().unwrap().join("w");
            for folder in ["in/in", ".git"] {
                std::fs::create_dir_all(root.join(folder)).and_then(|()| std::fs::write(root.join(folder).join("file"), "")).unwrap();
            }
            for (link, target) in [("down", "in/in"), ("in/up", ".."), ("out", ".."), ("git", ".git")] {
                std::os::unix::fs::symlink(target, root.join(link)).unwrap();
            }
            let jail = Jail::open(&root, Stop::default()).unwrap();
            if let (Ok(place), Ok(real)) = (jail.find(&path), root.join(&path).canonicalize()) {
                assert_eq!(real.strip_prefix(&root), Ok(&*place.path));
            }
            if let Ok(place) = jail.find_writable(&path, LastLink::Follow) {
                assert!(place.path.is_relative() && place.path.iter().all(|name| name != ".." && name != ".git"));
            }
        }
    }
}
