//! The checkout's `.git`, read and written as plain files. `Dir` refuses any path or link that leads out of it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use super::{is_branch_name, lfs, parse};
use crate::records::ObjectId;

const TEXT_LIMIT: u64 = 16 << 20;
/// A sparse file costs the agent nothing, and its copy would fill the disk.
const COPY_LIMIT: u64 = 8 << 30;

pub struct DotGit(Dir);

#[derive(PartialEq)]
pub struct Head {
    /// The branch's full name, or `HEAD` where it is detached.
    pub reference: String,
    pub commit: ObjectId,
}

pub fn is_checkout(folder: &Path) -> bool {
    let dot_git = folder.join(".git");
    dot_git.is_file() || dot_git.join("HEAD").is_file()
}

impl DotGit {
    pub fn open(work: &Path) -> io::Result<Self> {
        Dir::open_ambient_dir(work, cap_std::ambient_authority())?.open_dir(".git").map(Self)
    }

    /// The commit that a listed submodule is at.
    pub fn submodule_head(work: &Path, path: &Path) -> io::Result<ObjectId> {
        let files = Self(Dir::open_ambient_dir(work, cap_std::ambient_authority())?);
        let is_listed = |line: &str| {
            line.split_once('=').is_some_and(|(key, value)| key.trim() == "path" && Path::new(value.trim()) == path)
        };
        if !files.text(".gitmodules")?.unwrap_or_default().lines().any(is_listed) {
            return Err(io::Error::other("it is a repository of its own, and .gitmodules does not list it"));
        }
        let mut folder = path.join(".git");
        if !files.0.is_dir(&folder) {
            folder = path.join(files.text(&folder)?.unwrap_or_default().trim().trim_start_matches("gitdir: "));
        }
        Ok(Self(files.0.open_dir(folder)?).head()?.commit)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.exists(name)
    }

    /// Whether a merge or the like is under way, whose state is in the index.
    pub fn is_midway(&self) -> bool {
        ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"]
            .iter()
            .any(|name| self.has(name))
    }

    pub fn head(&self) -> io::Result<Head> {
        let broken = || io::Error::other("HEAD names no commit");
        let head = self.text("HEAD")?.ok_or_else(broken)?;
        let reference = head.trim().strip_prefix("ref: ").unwrap_or("HEAD").to_owned();
        if reference != "HEAD" && !reference.strip_prefix("refs/heads/").is_some_and(is_branch_name) {
            return Err(broken());
        }
        let commit = match self.text(&reference)? {
            Some(loose) => loose.trim().parse().ok(),
            None => self.packed_refs()?.remove(&reference),
        };
        Ok(Head { commit: commit.ok_or_else(broken)?, reference })
    }

    /// The commits of every local branch, and of the stash.
    pub fn local_tips(&self) -> io::Result<Vec<ObjectId>> {
        let mut tips = self.packed_refs()?;
        tips.retain(|name, _| name.starts_with("refs/heads/") || name == "refs/stash");
        for path in self.files_under("refs/heads")?.into_iter().chain(["refs/stash".into()]) {
            let tip = self.text(&path)?.and_then(|text| text.trim().parse().ok());
            tips.extend(tip.map(|tip| (path.display().to_string(), tip)));
        }
        Ok(tips.into_values().collect())
    }

    fn packed_refs(&self) -> io::Result<BTreeMap<String, ObjectId>> {
        Ok(parse::refs(self.text("packed-refs")?.unwrap_or_default().as_bytes()))
    }

    /// Copies objects and packs, and nothing that could name another store.
    pub fn copy_objects(&self, quarantine: &Path) -> io::Result<()> {
        let mut allowance = COPY_LIMIT;
        for path in self.files_under("objects")? {
            let Some((folder, name)) = path.to_str().and_then(|path| path["objects/".len()..].split_once('/')) else {
                continue;
            };
            let is_pack =
                folder == "pack" && !name.contains('/') && (name.ends_with(".pack") || name.ends_with(".idx"));
            if is_pack || (parse::is_hex(folder, 2) && parse::is_hex(name, 38)) {
                fs::create_dir_all(quarantine.join(folder))?;
                let mut copy = File::create(quarantine.join(folder).join(name))?;
                io::copy(&mut self.within(&path, &mut allowance)?, &mut copy)?;
            }
        }
        Ok(())
    }

    /// Copies the large files that the agent's own git stored, where they match their names.
    pub fn copy_large_files(&self, own: &Path) -> io::Result<()> {
        let mut allowance = COPY_LIMIT;
        for path in self.files_under("lfs/objects")? {
            let name = path.file_name().and_then(|name| name.to_str()).filter(|name| parse::is_hex(name, 64));
            let Some(name) = name.filter(|name| !lfs::stored(own, name).exists()) else { continue };
            let (mut source, mut copy) = (self.within(&path, &mut allowance)?, tempfile::NamedTempFile::new_in(own)?);
            let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 64 << 10]);
            while let length @ 1.. = source.read(&mut chunk)? {
                hasher.update(&chunk[..length]);
                copy.write_all(&chunk[..length])?;
            }
            if hex::encode(hasher.finalize()) == name {
                copy.as_file().sync_all()?;
                copy.persist(lfs::make_room(own, name)?)?;
            }
        }
        Ok(())
    }

    pub fn set_ref(&self, name: &str, commit: &ObjectId) -> io::Result<()> {
        self.write(name, format!("{commit}\n").as_bytes())
    }

    pub fn remove(&self, name: &str) {
        self.0.remove_file(name).ok();
    }

    pub fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.replace(name, |file| file.write_all(content))
    }

    /// The copy keeps its time, by which git knows which entries of an index it may trust.
    pub fn receive(&self, name: &str, source: &Path) -> io::Result<()> {
        let mut source = File::open(source)?;
        self.replace(name, |file| {
            io::copy(&mut source, file).and_then(|_| file.set_modified(source.metadata()?.modified()?))
        })
    }

    fn replace(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let draft = format!("hangar-{}", uuid::Uuid::new_v4().simple());
        let mut file = self.0.open_with(&draft, OpenOptions::new().write(true).create_new(true))?.into_std();
        fill(&mut file).and_then(|()| file.sync_all())?;
        name.rsplit_once('/').map_or(Ok(()), |(folder, _)| self.0.create_dir_all(folder))?;
        self.0.rename(draft, &self.0, name)
    }

    pub fn text(&self, path: impl AsRef<Path>) -> io::Result<Option<String>> {
        let mut bytes = Vec::new();
        match self.within(path.as_ref(), &mut { TEXT_LIMIT }).and_then(|mut file| file.read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(String::from_utf8_lossy(&bytes).into_owned())),
        }
    }

    /// Opens a plain file, and takes its size from the allowance. `O_NONBLOCK` keeps a named pipe from holding the thread.
    fn within(&self, path: &Path, allowance: &mut u64) -> io::Result<io::Take<File>> {
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let file = self.0.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?.into_std();
        let found = file.metadata()?;
        let left = allowance.checked_sub(found.len()).filter(|_| found.is_file());
        *allowance = left.ok_or_else(|| io::Error::other(format!("{} is too large, or not a file", path.display())))?;
        Ok(file.take(found.len()))
    }

    /// Links are passed over.
    fn files_under(&self, root: &str) -> io::Result<Vec<PathBuf>> {
        let (mut folders, mut files) = (Vec::from_iter(self.0.is_dir(root).then(|| PathBuf::from(root))), Vec::new());
        while let Some(folder) = folders.pop() {
            for entry in self.0.read_dir(&folder)? {
                let entry = entry?;
                match entry.file_type()? {
                    kind if kind.is_dir() => folders.push(folder.join(entry.file_name())),
                    kind if kind.is_file() => files.push(folder.join(entry.file_name())),
                    _ => {}
                }
            }
        }
        Ok(files)
    }
}
