//! Reads an archive into an empty folder. It writes only into folders that it has made itself, so no name or link in
//! the archive can lead anywhere else.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use flate2::bufread::GzDecoder;
use tar::{Entry, EntryType};

use super::{CONTENTS, DATABASE, FORMAT, MANIFEST, Manifest, is_foreign};

pub fn unpack(source: impl Read, folder: &Path) -> io::Result<Manifest> {
    let mut target =
        Target { root: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?, folders: HashSet::new() };
    let (mut archive, mut manifest) = (tar::Archive::new(GzDecoder::new(BufReader::new(source))), None);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if path == Path::new(MANIFEST) {
            manifest = Some(serde_json::from_reader::<_, Manifest>(BufReader::new(entry))?);
        } else {
            let in_entry = |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"));
            target.add(&path, &mut entry).map_err(in_entry)?;
        }
    }
    // The checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    match manifest {
        Some(manifest) if manifest.format != FORMAT => Err(io::Error::other("a newer Hangar made it")),
        Some(manifest) if target.root.is_file(DATABASE) => Ok(manifest),
        _ => Err(io::Error::other("it was never finished")),
    }
}

struct Target {
    root: Dir,
    folders: HashSet<PathBuf>,
}

impl Target {
    fn add(&mut self, path: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || !(path == Path::new(DATABASE) || CONTENTS.iter().any(|name| path.starts_with(name))) {
            return Err(io::Error::other("a state folder has no such path"));
        }
        self.make_folder(path.parent().unwrap_or(path), 0o700)?;
        let mode = entry.header().mode()? & if is_foreign(path) { 0o777 } else { 0o700 };
        match entry.header().entry_type() {
            EntryType::Directory => self.make_folder(path, mode | 0o700),
            EntryType::Regular => {
                let file = self.root.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
                let mut file = file.into_std();
                io::copy(entry, &mut file)?;
                let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?));
                modified.map_or(Ok(()), |time| file.set_modified(time))
            }
            EntryType::Symlink if is_foreign(path) => {
                self.root.symlink_contents(entry.link_name()?.unwrap_or_default(), path)
            }
            _ => Err(io::Error::other("a state folder has no link or special file there")),
        }
    }

    /// It fails where a file or link has taken the name.
    fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let is_new = |folder: &&Path| *folder != Path::new("") && !self.folders.contains(*folder);
        for folder in Vec::from_iter(path.ancestors().take_while(is_new)).into_iter().rev() {
            self.root.create_dir_with(folder, DirBuilder::new().mode(mode))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(())
    }
}
