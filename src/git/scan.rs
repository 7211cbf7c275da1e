//! Reading everything that a push would send: for Hangar's secrets, and for pointers to large files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use super::parse::{self, SUBMODULE};
use super::{Repo, lfs};
use crate::error::{Code, OrProblem, Result};
use crate::files::off_thread;
use crate::records::{Frozen, ObjectId, Observed};
use crate::secret::Secrets;

/// More than any LFS pointer takes.
const START_BYTES: u64 = 1024;

/// An object that GitHub does not have yet.
pub struct Outgoing<'a> {
    /// Empty for a commit, and for a root folder.
    pub name: &'a str,
    pub large_file: Option<String>,
    pub content: &'a mut dyn Read,
}

impl Repo {
    /// Covers unpublished commits too, since a later commit that removes a secret does not unsay it.
    pub async fn scan_secrets(&self, frozen: &Frozen, observed: &Observed, secrets: &Secrets) -> Result<()> {
        let (listed, secrets, own) = (self.objects_of(frozen, observed).await?, secrets.clone(), self.own.clone());
        let found = self.read_each(listed, move |object| {
            let large_file = object.large_file.and_then(|digest| File::open(lfs::stored(&own, &digest)).ok());
            let found =
                secrets.occur_in(object.content)? || large_file.map_or(Ok(false), |file| secrets.occur_in(file))?;
            let place = if object.name.is_empty() { "a commit's message or a file's name" } else { object.name };
            Ok(found.then(|| secrets.mask(place.to_owned())))
        });
        let mut places = found.await?;
        places.sort();
        places.dedup();
        match places.is_empty() {
            true => Ok(()),
            false => {
                Err(Code::SecretInChange.because(format!("a secret that Hangar holds is in {}", places.join(", "))))
            }
        }
    }

    /// A line for each object, with its id and name.
    async fn objects_of(&self, frozen: &Frozen, observed: &Observed) -> Result<Vec<u8>> {
        // A comparison reads only the folders that changed, where `rev-list` reads them all.
        let changed = self.compare(&frozen.head, frozen).args(["-t", "--raw", "-z", "--no-renames"]).run().await?;
        let present = parse::differences(&changed)?.into_iter().filter(|file| ![0, SUBMODULE].contains(&file.new.mode));
        let lines = present.map(|file| format!("{} {}\n", file.new.id, file.name.to_string().replace('\n', " ")));
        let mut listed = lines.chain([format!("{}\n", frozen.tree)]).collect::<String>().into_bytes();
        if !self.is_public(&frozen.head, observed) {
            listed.extend(self.outgoing(&frozen.head, observed).await?);
        }
        Ok(listed)
    }

    pub(super) async fn outgoing(&self, commit: &ObjectId, observed: &Observed) -> Result<Vec<u8>> {
        self.git(["rev-list", "--objects", "--stdin"]).input(self.unpublished(commit, observed)).run().await
    }

    pub(super) async fn read_each<T: Send + 'static>(
        &self,
        listed: Vec<u8>,
        mut look: impl FnMut(Outgoing) -> io::Result<Option<T>> + Send + 'static,
    ) -> Result<Vec<T>> {
        let scratch = self.scratch().await?;
        let dump = scratch.0.join("objects");
        self.git(["cat-file", "--batch=%(objectsize) %(rest)"]).input(listed).writing(&dump).run().await?;
        let mut read = move || {
            let (mut dump, mut header, mut found) = (BufReader::new(File::open(&dump)?), Vec::new(), Vec::new());
            while dump.read_until(b'\n', &mut header)? > 0 {
                let line = String::from_utf8_lossy(&header);
                let (size, name) = line.split_once(' ').ok_or(io::ErrorKind::InvalidData)?;
                let (mut rest, mut start) = ((&mut dump).take(size.parse().map_err(io::Error::other)?), Vec::new());
                (&mut rest).take(START_BYTES).read_to_end(&mut start)?;
                let content = &mut start.as_slice().chain(&mut rest);
                found.extend(look(Outgoing {
                    name: name.trim_end(),
                    large_file: parse::lfs_pointer(&start),
                    content,
                })?);
                io::copy(&mut rest, &mut io::sink())?;
                dump.read_exact(&mut [0])?;
                header.clear();
            }
            io::Result::Ok(found)
        };
        off_thread(move || read().or_problem(Code::GitFailed, "cannot read the change")).await
    }
}
