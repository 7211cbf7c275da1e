//! A folder's files at one moment, known by what the file system says of them, so that none has to be read.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use ignore::WalkBuilder;

use super::parcel::check_name;
use super::{at, locate, look};
use crate::beneath::{names_git, open_root};

/// Longer than one step of the clock that stamps files.
const TICK: Duration = Duration::from_millis(12);

#[derive(Clone, Default)]
pub struct Manifest(HashMap<PathBuf, Stamp>);

/// No program can set a file's change time, so no edit leaves this as it was.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: i128,
}

impl Stamp {
    /// None for a folder, a pipe or the like.
    fn of(file: &Metadata) -> Option<Self> {
        let changed = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
        (file.is_file() || file.is_symlink()).then(|| Self { inode: file.ino(), size: file.len(), changed })
    }
}

impl Manifest {
    pub fn of_all(root: &Path) -> Self {
        let found = Self::walk(root, WalkBuilder::new(root).standard_filters(false), Arc::default());
        found.settle();
        found
    }

    /// Leaves out what git ignores, unless it is `tracked` or was `known` before. A submodule's files are left out too.
    pub fn of_work(root: &Path, tracked: HashSet<PathBuf>, known: &Self) -> io::Result<Self> {
        let (tracked, mut walk) = (Arc::new(tracked), WalkBuilder::new(root));
        walk.standard_filters(false).git_ignore(true).git_exclude(true).require_git(false);
        let (mut found, root) = (Self::walk(root, &mut walk, tracked.clone()), open_root(root)?);
        for name in tracked.iter().chain(known.0.keys()) {
            if !found.0.contains_key(name) && check_name(name).is_ok() {
                found.note(&root, name.clone())?;
            }
        }
        found.settle();
        Ok(found)
    }

    fn walk(root: &Path, walk: &mut WalkBuilder, tracked: Arc<HashSet<PathBuf>>) -> Self {
        let top = root.to_owned();
        let walk = walk.filter_entry(move |entry| {
            let is_submodule = || {
                entry.path().strip_prefix(&top).is_ok_and(|name| tracked.contains(name))
                    && entry.path().join(".git").exists()
            };
            !(names_git(entry.file_name()) || entry.file_type().is_some_and(|kind| kind.is_dir()) && is_submodule())
        });
        let stamped = walk.build().flatten().filter_map(|entry| {
            let stamp = Stamp::of(&Metadata::from_just_metadata(entry.metadata().ok()?))?;
            Some((entry.path().strip_prefix(root).ok()?.to_owned(), stamp))
        });
        Self(stamped.collect())
    }

    /// The files that are new, changed or gone, in order.
    pub fn changed_since(&self, earlier: &Self) -> Vec<PathBuf> {
        let changed = self.0.iter().filter(|(name, stamp)| earlier.0.get(*name) != Some(stamp)).map(|(name, _)| name);
        let gone = earlier.0.keys().filter(|name| !self.0.contains_key(*name));
        let mut names: Vec<_> = changed.chain(gone).cloned().collect();
        names.sort();
        names
    }

    /// Takes these files as they are now, and the rest as they were.
    pub fn refresh(&mut self, root: &Path, names: Vec<PathBuf>) -> io::Result<()> {
        let root = open_root(root)?;
        names.into_iter().try_for_each(|name| self.note(&root, name))?;
        self.settle();
        Ok(())
    }

    fn note(&mut self, root: &Dir, name: PathBuf) -> io::Result<()> {
        let found = locate(root, &name).and_then(|place| place.map_or(Ok(None), |(folder, last)| look(&folder, last)));
        match at(&name, found)?.as_ref().and_then(Stamp::of) {
            Some(stamp) => self.0.insert(name, stamp),
            None => self.0.remove(&name),
        };
        Ok(())
    }

    /// Waits out the newest stamp's tick, since another edit within it would get the same stamp.
    fn settle(&self) {
        let newest = self.0.values().map(|stamp| stamp.changed).max().unwrap_or_default();
        if jiff::Timestamp::now().as_nanosecond() - newest < TICK.as_nanos().cast_signed() {
            std::thread::sleep(TICK);
        }
    }
}
