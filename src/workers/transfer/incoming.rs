//! Applying a parcel whole or not at all.
//!
//! Every entry is checked and unpacked beside the workspace first. Writing the plan is the point of commitment: before
//! it nothing has changed, and after it every step is a removal or a rename that can be done again after a crash.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::parcel::{Header, Kind};
use super::{at, locate, look};
use crate::beneath::{LONGEST_PATH, open_folder, open_root};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::files;

/// Files and the folders that hold them.
const MOST_ENTRIES: usize = 200_000;
const MOST_NAME_BYTES: usize = 32 << 20;
/// Past this many files, one flush of the whole volume is quicker.
const MOST_FLUSHED_SINGLY: usize = 256;

const PLAN: &str = "plan";
/// Where case is ignored, removing `README` again would remove the `Readme` that replaced it.
const REMOVALS_DONE: &str = "removals-done";

pub struct Incoming {
    /// Holds each entry's content under its index.
    folder: PathBuf,
    entries: Vec<Header>,
}

/// Finishes what was committed to, and discards what was not.
pub fn settle(folder: &Path, root: &Path) -> Result<()> {
    let finish = || match fs::read(folder.join(PLAN)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        plan => {
            let plan = plan?;
            let mut rest = plan.as_slice();
            let entries = std::iter::from_fn(|| Header::read(&mut rest).transpose()).collect::<io::Result<_>>()?;
            Incoming { folder: folder.into(), entries }.apply(root)
        }
    };
    finish().or_problem(Code::StorageFailed, "cannot finish applying a worker's changes")?;
    files::remove_tree(folder)
}

/// For a start, before anything reads a workspace. A session where it fails tries again before its next use.
pub fn settle_all(state: &StateDir) {
    for entry in state.incoming().read_dir().into_iter().flatten().flatten() {
        if let Err(problem) = settle(&entry.path(), &state.workspace(&(*entry.file_name().to_string_lossy()).into())) {
            tracing::error!(%problem, folder = ?entry.path(), "a workspace is part of the way through a change");
        }
    }
}

impl Incoming {
    /// The folder must be on the workspace's volume, and settled.
    pub fn unpack(parcel: impl BufRead, folder: &Path) -> Result<Self> {
        files::create_private_dir(folder)?;
        let mut incoming = Self { folder: folder.into(), entries: Vec::new() };
        match incoming.fill(parcel).or_problem(Code::WorkerChangesRefused, "the worker's changes were refused") {
            Ok(()) => Ok(incoming),
            Err(problem) => files::remove_tree(folder).and(Err(problem)),
        }
    }

    fn fill(&mut self, mut parcel: impl BufRead) -> io::Result<()> {
        let (mut names, mut folders, mut name_bytes) = (HashSet::new(), HashSet::new(), 0);
        while let Some(entry) = Header::read(&mut parcel)? {
            if !names.insert(entry.name.clone()) {
                return at(&entry.name, Err(io::Error::other("it comes twice")));
            }
            name_bytes += entry.name.as_os_str().len();
            for folder in entry.name.ancestors().skip(1).filter(|_| entry.kind != Kind::Removed) {
                if !folders.insert(folder.to_owned()) {
                    break;
                }
                name_bytes += folder.as_os_str().len();
            }
            if names.len() + folders.len() > MOST_ENTRIES || name_bytes > MOST_NAME_BYTES {
                return Err(io::Error::other(format!("too many files changed; {MOST_ENTRIES} is the most")));
            }
            at(&entry.name, stage(&entry, &mut parcel, &self.folder.join(self.entries.len().to_string())))?;
            self.entries.push(entry);
        }
        match self.entries.iter().find(|entry| entry.kind != Kind::Removed && folders.contains(&entry.name)) {
            Some(entry) => at(&entry.name, Err(io::Error::other("it is both a file and a folder"))),
            None => Ok(()),
        }
    }

    /// Returns the names that it changed.
    pub fn accept(self, root: &Path) -> Result<Vec<PathBuf>> {
        self.commit()?;
        settle(&self.folder, root)?;
        Ok(self.entries.into_iter().map(|entry| entry.name).collect())
    }

    pub(super) fn commit(&self) -> Result<()> {
        let mut plan = Vec::new();
        let mut prepare = || {
            self.entries.iter().try_for_each(|entry| entry.write(&mut plan))?;
            let files = self.entries.iter().enumerate().filter(|it| matches!(it.1.kind, Kind::File | Kind::Program));
            let files = files.map(|(index, _)| self.folder.join(index.to_string()));
            let folders = self.folder.ancestors().take(3).map(Path::to_owned);
            self.flush(files.chain(folders).map(|path| File::open(path).map(Some)))
        };
        prepare().or_problem(Code::StorageFailed, "cannot keep the worker's changes")?;
        files::replace_private_file(&self.folder.join(PLAN), &plan)
    }

    fn apply(&self, root: &Path) -> io::Result<()> {
        let (root, staged) = (open_root(root)?, open_root(&self.folder)?);
        let removed = || self.entries.iter().filter(|entry| entry.kind == Kind::Removed);
        if removed().next().is_some() && !staged.exists(REMOVALS_DONE) {
            removed().try_for_each(|entry| at(&entry.name, remove(&root, &entry.name)))?;
            self.flush_folders(&root)?;
            staged.create(REMOVALS_DONE).and_then(|_| File::open(&self.folder)?.sync_all())?;
        }
        for (index, entry) in self.entries.iter().enumerate() {
            // One that is no longer staged is in place already.
            if look(&staged, index.to_string().as_ref())?.is_some() {
                at(&entry.name, place(&staged, &index.to_string(), &root, &entry.name))?;
            }
        }
        self.flush_folders(&root)?;
        staged.remove_file(PLAN).and_then(|()| File::open(&self.folder)?.sync_all())
    }

    fn flush_folders(&self, root: &Dir) -> io::Result<()> {
        let names: BTreeSet<_> = self.entries.iter().flat_map(|entry| entry.name.ancestors()).collect();
        let mut seen = HashSet::new();
        let one_for_each_folder = names.into_iter().filter(|name| seen.insert(name.parent()));
        self.flush(one_for_each_folder.map(|name| Ok(locate(root, name)?.map(|(folder, _)| folder.into_std_file()))))
    }

    fn flush(&self, mut files: impl Iterator<Item = io::Result<Option<File>>>) -> io::Result<()> {
        if self.entries.len() > MOST_FLUSHED_SINGLY {
            #[cfg(target_os = "linux")]
            return Ok(rustix::fs::syncfs(File::open(&self.folder)?)?);
        }
        files.try_for_each(|file| file?.map_or(Ok(()), |file| file.sync_all()))
    }
}

fn stage(entry: &Header, parcel: &mut impl Read, path: &Path) -> io::Result<()> {
    let mut content = parcel.take(entry.size);
    match entry.kind {
        Kind::Removed => {}
        Kind::Link => {
            let mut target = Vec::new();
            (&mut content).take(LONGEST_PATH as u64).read_to_end(&mut target)?;
            symlink(OsStr::from_bytes(&target), path)?;
        }
        Kind::File | Kind::Program => {
            let mode = if entry.kind == Kind::Program { 0o755 } else { 0o644 };
            io::copy(&mut content, &mut File::options().write(true).create_new(true).mode(mode).open(path)?)?;
        }
    }
    if content.limit() == 0 { Ok(()) } else { Err(io::Error::other("its content is not as long as it says")) }
}

/// As in git, a folder goes with its last file.
fn remove(root: &Dir, path: &Path) -> io::Result<()> {
    if let Some((folder, name)) = locate(root, path)?
        && look(&folder, name)?.is_some_and(|found| !found.is_dir())
    {
        folder.remove_file(name)?;
    }
    for parent in path.ancestors().skip(1) {
        if locate(root, parent)?.is_none_or(|(folder, name)| folder.remove_dir(name).is_err()) {
            break;
        }
    }
    Ok(())
}

/// Whatever is in the way gives way, a link included, so nothing is written through one.
fn place(staged: &Dir, content: &str, root: &Dir, path: &Path) -> io::Result<()> {
    let (mut folder, mut names) = (root.try_clone()?, path.iter());
    let last = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    for name in names {
        match look(&folder, name)? {
            Some(found) if found.is_dir() => {}
            Some(_) => folder.remove_file(name).and_then(|()| folder.create_dir(name))?,
            None => folder.create_dir(name)?,
        }
        folder = open_folder(&folder, name)?;
    }
    if look(&folder, last)?.is_some_and(|found| found.is_dir()) {
        folder.remove_dir_all(last)?;
    }
    staged.rename(content, &folder, last)
}
