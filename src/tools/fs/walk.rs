//! Lists a tree's files in a fixed order, as git would see them.
//!
//! The `ignore` crate's walker opens entries by path, so a folder swapped for a link would lead it out of the
//! workspace. This one holds each folder open, and uses only that crate's matcher.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::iter::{successors, zip};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, FileType};

use super::jail::Place;
use crate::beneath::{DEEPEST, open_file, open_folder};

const BATCH: usize = 64;
const LARGEST_IGNORE_FILE: u64 = 256 << 10;

/// Yields a folder's files by name, then those of each folder in it. Links are neither listed nor followed.
pub struct Walk {
    levels: Vec<Level>,
}

/// Files of one folder, which may still be ignored.
pub struct Batch {
    pub folder: Arc<Folder>,
    pub names: Vec<OsString>,
}

pub struct Folder {
    pub dir: Arc<Dir>,
    pub path: PathBuf,
    rules: Option<Arc<Rules>>,
}

/// One ignore file, and those that it overrides.
struct Rules {
    base: PathBuf,
    patterns: Gitignore,
    outer: Option<Arc<Rules>>,
}

struct Level {
    folder: Arc<Folder>,
    files: std::vec::IntoIter<OsString>,
    folders: std::vec::IntoIter<OsString>,
}

impl Walk {
    /// The place itself is taken even if it is ignored, since it was asked for by name.
    pub fn new(start: &Place) -> io::Result<Self> {
        let dir = start.folder().clone();
        if !start.rest.is_empty() {
            start.open()?;
            let folder = Folder { dir, path: start.path.parent().unwrap_or(&start.path).into(), rules: None };
            return Ok(Self { levels: vec![Level::new(folder, start.rest.clone(), Vec::new())] });
        }
        let mut above: Vec<_> = start.path.ancestors().skip(1).collect();
        above.reverse();
        let rules = zip(&start.folders, above).fold(None, |outer, (dir, path)| Rules::of(dir, path, outer));
        Ok(Self { levels: vec![Level::list(dir, start.path.clone(), rules)?] })
    }
}

impl Iterator for Walk {
    /// An error is the path of a folder that could not be listed.
    type Item = Result<Batch, PathBuf>;

    fn next(&mut self) -> Option<Self::Item> {
        let too_deep = self.levels.len() >= DEEPEST;
        loop {
            let level = self.levels.last_mut()?;
            let folder = level.folder.clone();
            if level.files.len() > 0 {
                return Some(Ok(Batch { folder, names: level.files.by_ref().take(BATCH).collect() }));
            }
            let Some(name) = level.folders.find(|name| !folder.ignores(&folder.path.join(name), FileType::Directory))
            else {
                self.levels.pop();
                continue;
            };
            let path = folder.path.join(&name);
            let dir = open_folder(&folder.dir, &name);
            match dir.and_then(|dir| Level::list(dir.into(), path.clone(), folder.rules.clone())) {
                Ok(level) if !too_deep => self.levels.push(level),
                _ => return Some(Err(path)),
            }
            // An empty batch lets the caller stop, even in a tree of empty folders.
            return Some(Ok(Batch { folder, names: Vec::new() }));
        }
    }
}

impl Level {
    fn new(folder: Folder, mut files: Vec<OsString>, mut folders: Vec<OsString>) -> Self {
        files.sort_unstable();
        folders.sort_unstable();
        Self { folder: folder.into(), files: files.into_iter(), folders: folders.into_iter() }
    }

    fn list(dir: Arc<Dir>, path: PathBuf, mut rules: Option<Arc<Rules>>) -> io::Result<Self> {
        let (mut files, mut folders, mut has_rules) = (Vec::new(), Vec::new(), false);
        for entry in rustix::fs::Dir::read_from(&*dir)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            has_rules |= name == ".gitignore" || name == ".git";
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." || name == ".git" => continue,
                FileType::Unknown => rustix::fs::statat(&*dir, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                kind => kind,
            };
            match kind {
                FileType::RegularFile => files.push(name.into()),
                FileType::Directory => folders.push(name.into()),
                _ => {}
            }
        }
        if has_rules {
            rules = Rules::of(&dir, &path, rules);
        }
        Ok(Self::new(Folder { dir, path, rules }, files, folders))
    }
}

impl Folder {
    /// `path` is an entry of this folder.
    pub fn ignores(&self, path: &Path, kind: FileType) -> bool {
        successors(self.rules.as_deref(), |rules| rules.outer.as_deref())
            .map(|rules| rules.patterns.matched(path.strip_prefix(&rules.base).unwrap_or(path), kind.is_dir()))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

impl Rules {
    /// The rules in force inside a folder. A repository starts afresh, and a bad pattern matches nothing, as in git.
    fn of(dir: &Dir, base: &Path, outer: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let outer = outer.filter(|_| dir.symlink_metadata(".git").is_err());
        let info = open_folder(dir, ".git".as_ref()).and_then(|git| open_folder(&git, "info".as_ref()));
        let files = [info.and_then(|info| open_file(&info, "exclude".as_ref())), open_file(dir, ".gitignore".as_ref())];
        let mut builder = GitignoreBuilder::new(".");
        for (file, _) in files.into_iter().flatten() {
            let mut bytes = Vec::new();
            file.take(LARGEST_IGNORE_FILE).read_to_end(&mut bytes).ok();
            for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
                builder.add_line(None, line).ok();
            }
        }
        match builder.build() {
            Ok(patterns) if !patterns.is_empty() => Some(Arc::new(Self { base: base.into(), patterns, outer })),
            _ => outer,
        }
    }
}
