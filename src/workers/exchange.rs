//! Moving a workspace's changes across a link: out to the worker, and back from it.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::protocol::{CHUNK_BYTES, Collected, Request};
use super::transfer::{self, Incoming, Manifest};
use super::worker::Given;
use super::{Link, Worker};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::files::{self, off_thread};
use crate::git::{Handover, Repo, Upstream};
use crate::metrics::METRICS;
use crate::records::Session;

const LONGEST_DOWNLOAD: Duration = Duration::from_mins(10);

/// A session's workspace on the gateway.
#[derive(Clone)]
pub(super) struct Home {
    root: PathBuf,
    incoming: PathBuf,
    /// On the state's volume, where the system's temp folder may be small.
    spool: PathBuf,
    repo: Option<Repo>,
}

/// Finishes applying a worker's changes, where a fault on the disk cut that short.
pub async fn settle(session: &Session, state: &StateDir) -> Result<()> {
    match session.worker.as_ref().map(|_| Home::of(session, state)) {
        Some(home) => off_thread(move || transfer::settle(&home.incoming, &home.root)).await,
        None => Ok(()),
    }
}

impl Home {
    pub fn of(session: &Session, state: &StateDir) -> Self {
        Self {
            root: session.workspace.path.clone(),
            incoming: state.incoming().join(session.id.as_str()),
            spool: state.scratch(&session.id),
            repo: Repo::of(session, state).ok(),
        }
    }

    /// Sends the history and the files that the worker lacks.
    pub async fn send(&self, worker: &Worker, upstream: Option<Upstream>) -> Result<()> {
        let (mut has, link, home) = (worker.has.lock().await, &worker.link, self.clone());
        let held = OptionFuture::from(self.repo.as_ref().map(Repo::lock)).await;
        off_thread(move || transfer::settle(&home.incoming, &home.root)).await?;
        let (mut handover, mut uncommitted) = (None, None);
        if let Some((repo, held)) = self.repo.as_ref().zip(held.as_ref()) {
            handover = Some(repo.handover(held).await?);
            uncommitted = OptionFuture::from(has.files.is_none().then(|| repo.beyond_head(held))).await.transpose()?;
        }
        let (home, known) = (self.clone(), has.files.take());
        let (parcel, files) = off_thread(move || home.pack(known, uncommitted)).await?;
        drop(held);

        if let Some((repo, handover)) = self.repo.as_ref().zip(handover) {
            self.send_history(link, repo, handover, upstream, &mut has).await?;
        }
        upload(link, parcel).await?;
        link.ask::<()>(Request::TakeFiles).await?;
        has.files = Some(files);
        Ok(())
    }

    /// A new worker checks out the last commit, and so lacks only what is `uncommitted`.
    fn pack(&self, known: Option<Manifest>, uncommitted: Option<Vec<PathBuf>>) -> Result<(File, Manifest)> {
        let parcel = self.spool()?.into_file();
        let files = Manifest::of_all(&self.root);
        let names = uncommitted.unwrap_or_else(|| files.changed_since(&known.unwrap_or_default()));
        transfer::pack(&self.root, &names, BufWriter::new(&parcel), u64::MAX)
            .or_problem(Code::StorageFailed, "cannot read the workspace")?;
        Ok((parcel, files))
    }

    async fn send_history(
        &self,
        link: &Link,
        repo: &Repo,
        handover: Handover,
        upstream: Option<Upstream>,
        has: &mut Given,
    ) -> Result<()> {
        let tips = handover.tips();
        let found: [bool; 3] = link.ask(Request::Fetch(handover.into(), upstream)).await?;
        let those = |wanted| tips.iter().zip(found).filter(move |tip| tip.1 == wanted).map(|tip| tip.0.clone());
        let missing: Vec<_> = those(false).collect();
        if !missing.is_empty() {
            has.tips.retain(|tip| !missing.contains(tip));
            has.tips.extend(those(true));
            let home = self.clone();
            let (pack, path) = off_thread(move || home.spool()).await?.into_parts();
            repo.pack_history(&missing, &has.tips, &path).await?;
            drop(path);
            upload(link, pack).await?;
            link.ask::<()>(Request::TakeHistory).await?;
        }
        has.tips = tips.into();
        Ok(())
    }

    /// Takes the worker's changes, whole or not at all.
    pub async fn accept(&self, worker: &Worker, most_bytes: u64) -> Result<()> {
        let (mut has, link) = (worker.has.lock().await, &worker.link);
        let refused = |problem: Problem| match problem.code {
            Code::WorkerFailed => Code::WorkerChangesRefused.because(problem.detail),
            _ => problem,
        };
        let Collected { bytes, builds_on } = link.ask(Request::Collect(most_bytes)).await.map_err(refused)?;
        if bytes > most_bytes {
            return Err(link.close("offered more than `changeBytes`"));
        }
        let home = self.clone();
        let spool = OptionFuture::from((bytes > 0).then(|| off_thread(move || home.spool()))).await.transpose()?;
        let parcel = spool.map(|file| link.within(LONGEST_DOWNLOAD, download(link, file.into_file(), bytes)));
        let parcel = OptionFuture::from(parcel).await.transpose()?.transpose()?;

        let held = OptionFuture::from(self.repo.as_ref().map(Repo::lock)).await;
        if let Some(parcel) = parcel {
            let (home, mut files) = (self.clone(), has.files.take().unwrap_or_default());
            let (applied, files) = off_thread(move || Ok((home.apply(parcel, &mut files), files))).await?;
            has.files = Some(files);
            applied?;
        }
        if let Some((repo, commit)) = self.repo.as_ref().zip(builds_on) {
            repo.note_builds_on(&commit).await?;
        }
        drop(held);
        // The changes are in, whatever now becomes of the worker.
        link.or_dismiss(link.ask::<()>(Request::Accepted)).await.ok();
        Ok(())
    }

    fn apply(&self, parcel: File, files: &mut Manifest) -> Result<()> {
        transfer::settle(&self.incoming, &self.root)?;
        let names = Incoming::unpack(BufReader::new(parcel), &self.incoming)?.accept(&self.root)?;
        files.refresh(&self.root, names).or_problem(Code::StorageFailed, "cannot read the workspace")
    }

    fn spool(&self) -> Result<NamedTempFile> {
        files::create_private_dir(&self.spool)?;
        NamedTempFile::new_in(&self.spool).or_problem(Code::StorageFailed, "cannot make a file in the state folder")
    }
}

async fn upload(link: &Link, mut file: File) -> Result<()> {
    let failed = "cannot read what is to go to the worker";
    file.rewind().or_problem(Code::StorageFailed, failed)?;
    let (mut file, mut offset) = (tokio::fs::File::from_std(file), 0);
    loop {
        let mut chunk = Vec::new();
        (&mut file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk).await.or_problem(Code::StorageFailed, failed)?;
        link.exchange::<()>(Request::Upload(offset), &chunk).await?;
        METRICS.worker_bytes_sent.inc_by(chunk.len() as u64);
        offset += chunk.len() as u64;
        if chunk.len() < CHUNK_BYTES {
            return Ok(());
        }
    }
}

async fn download(link: &Link, file: File, bytes: u64) -> Result<File> {
    let failed = |written: io::Result<()>| written.or_problem(Code::StorageFailed, "cannot keep the worker's changes");
    let mut file = tokio::fs::File::from_std(file);
    for offset in (0..bytes).step_by(CHUNK_BYTES) {
        let chunk = link.chunk(Request::Download(offset)).await?;
        if chunk.len() as u64 != (bytes - offset).min(CHUNK_BYTES as u64) {
            return Err(link.close("sent other than it had offered"));
        }
        METRICS.worker_bytes_received.inc_by(chunk.len() as u64);
        failed(file.write_all(&chunk).await)?;
    }
    failed(file.flush().await)?;
    let mut file = file.into_std().await;
    failed(file.rewind()).map(|()| file)
}
