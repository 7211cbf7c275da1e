//! Changing a file atomically: the new content is written beside it, then renamed over it.
//!
//! Nothing is ever written into an existing file, so a hard link cannot carry a change elsewhere.

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};

use cap_std::fs::{OpenOptions, OpenOptionsExt};

use super::is_binary;
use super::jail::Place;
use crate::beneath::open_folder;
use crate::tools::blocking::Stop;

pub const LARGEST_EDIT: usize = 16 << 20;

/// New content that is on disk but not yet in place. Dropping it leaves no trace.
pub struct Draft {
    place: Place,
    name: String,
    replaces: Option<Metadata>,
}

/// A text file's whole content, to be edited.
pub fn load(place: &Place) -> io::Result<(Vec<u8>, Metadata)> {
    let (file, metadata) = place.open()?;
    let mut content = Vec::new();
    check_size(metadata.len().try_into().unwrap_or(usize::MAX))?;
    file.take(LARGEST_EDIT as u64 + 1).read_to_end(&mut content)?;
    check_size(content.len())?;
    if is_binary(&content) {
        return Err(io::Error::other("it is binary or UTF-16. Change it with a command"));
    }
    Ok((content, metadata))
}

pub fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > LARGEST_EDIT {
        return Err(io::Error::other(format!("edits are limited to {} MiB. Use a command", LARGEST_EDIT >> 20)));
    }
    Ok(())
}

/// The metadata of the file at a place, if there is one.
pub fn existing(place: &Place) -> io::Result<Option<Metadata>> {
    match place.open() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(|(_, metadata)| Some(metadata)),
    }
}

impl Draft {
    /// The file takes its mode and owner from `like`.
    pub fn new(place: Place, content: &[u8], like: Option<&Metadata>) -> io::Result<Self> {
        let name = format!(".hangar-{}.tmp", uuid::Uuid::new_v4().simple());
        let replaces = existing(&place)?.map(|found| like.cloned().unwrap_or(found));
        let draft = Self { place, name, replaces };
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(if like.is_some() { 0o600 } else { 0o666 });
        let mut file = draft.place.folder().open_with(&draft.name, &options)?.into_std();
        file.write_all(content)?;
        if let Some(like) = like {
            // Only root can give a file away. Anyone else keeps what they may of it: the group.
            fchown(&file, Some(like.uid()), Some(like.gid())).or_else(|_| fchown(&file, None, Some(like.gid()))).ok();
            file.set_permissions(like.permissions())?;
        }
        file.sync_all()?;
        Ok(draft)
    }

    /// Fails if the call was dropped, or if someone else has changed the file since it was read.
    pub fn check(&self, stop: &Stop) -> io::Result<()> {
        let version = |file: &Metadata| (file.ino(), file.len(), file.mtime(), file.mtime_nsec());
        if existing(&self.place)?.as_ref().map(version) != self.replaces.as_ref().map(version) {
            return Err(io::Error::other("it changed meanwhile. Read it again"));
        }
        stop.check()
    }

    /// Makes any missing folders, and puts the file in place.
    pub fn commit(self) -> io::Result<()> {
        let (name, missing) = self.place.rest.split_last().ok_or(ErrorKind::IsADirectory)?;
        let mut folder = open_folder(self.place.folder(), ".".as_ref())?;
        for name in missing {
            match folder.create_dir(name) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => folder = open_folder(&folder, name)?,
            }
        }
        self.place.folder().rename(&self.name, &folder, name)?;
        folder.into_std_file().sync_all()
    }
}

/// One draft, from start to end.
pub fn replace(place: Place, content: &[u8], like: Option<&Metadata>, stop: &Stop) -> io::Result<()> {
    let draft = Draft::new(place, content, like)?;
    draft.check(stop)?;
    draft.commit()
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit, there is nothing by this name.
        self.place.folder().remove_file(&self.name).ok();
    }
}
