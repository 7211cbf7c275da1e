//! A worker's copy of the session's files: it takes the gateway's changes, and offers its own.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::OptionFuture;

use super::Folder;
use crate::error::{Code, OrProblem, Result};
use crate::files::off_thread;
use crate::git::{Handover, Replica, Upstream};
use crate::workers::protocol::{CHUNK_BYTES, Collected};
use crate::workers::transfer::{self, Incoming, Manifest};

pub struct Workspace {
    root: PathBuf,
    profile: PathBuf,
    incoming: PathBuf,
    /// The file that is on its way in or out.
    spool: PathBuf,
    replica: Option<Replica>,
    /// The files as they were when the gateway last had the same. None until it has sent any.
    agreed: Option<Arc<Manifest>>,
    offered: Option<Manifest>,
}

impl Workspace {
    pub fn new(folder: &Folder) -> Self {
        Self {
            root: folder.workspace(),
            profile: folder.profile(),
            incoming: folder.state.root().join("incoming"),
            spool: folder.state.root().join("spool"),
            replica: None,
            agreed: None,
            offered: None,
        }
    }

    pub async fn upload(&self, offset: u64, chunk: Bytes) -> Result<()> {
        let spool = self.spool.clone();
        let write = move || {
            File::options().write(true).create(true).truncate(offset == 0).open(spool)?.write_all_at(&chunk, offset)
        };
        off_thread(|| write().or_problem(Code::StorageFailed, "cannot keep what the gateway sent")).await
    }

    pub async fn download(&self, offset: u64) -> Result<Vec<u8>> {
        let (spool, mut chunk) = (self.spool.clone(), Vec::new());
        let read = move || {
            let mut file = File::open(spool)?;
            file.seek(SeekFrom::Start(offset))?;
            file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk).map(|_| chunk)
        };
        off_thread(|| read().or_problem(Code::StorageFailed, "cannot read the changes")).await
    }

    pub async fn fetch(
        &mut self,
        handover: Handover,
        upstream: Option<Upstream>,
        may_fetch: bool,
    ) -> Result<[bool; 3]> {
        let replica = match self.replica.take() {
            Some(replica) => replica,
            None => Replica::create(&self.root, &self.profile, handover.clone(), upstream.as_ref()).await?,
        };
        self.replica.insert(replica).fetch(handover, upstream.filter(|_| may_fetch)).await
    }

    pub async fn take_history(&self) -> Result<()> {
        let replica = self.replica.as_ref().ok_or_else(|| Code::NoCheckout.because("there is no repository"))?;
        replica.take_history(&self.spool).await
    }

    pub async fn take_files(&mut self) -> Result<()> {
        OptionFuture::from(self.replica.as_mut().map(Replica::follow_gateway)).await.transpose()?;
        let (root, incoming, spool) = (self.root.clone(), self.incoming.clone(), self.spool.clone());
        let agreed = self.agreed.take().map(Arc::unwrap_or_clone);
        let agreed = off_thread(move || {
            let parcel = File::open(spool).or_problem(Code::StorageFailed, "cannot read what the gateway sent")?;
            let names = match parcel.metadata().is_ok_and(|found| found.len() == 0) {
                true => Vec::new(),
                false => Incoming::unpack(BufReader::new(parcel), &incoming)?.accept(&root)?,
            };
            let Some(mut agreed) = agreed else { return Ok(Manifest::of_all(&root)) };
            agreed.refresh(&root, names).or_problem(Code::StorageFailed, "cannot read the workspace").map(|()| agreed)
        });
        self.agreed = Some(agreed.await?.into());
        OptionFuture::from(self.replica.as_ref().map(Replica::fast_forward)).await.unwrap_or(Ok(()))
    }

    pub async fn collect(&mut self, most_bytes: u64) -> Result<Collected> {
        let (tracked, builds_on) = match &self.replica {
            Some(replica) => tokio::join!(replica.tracked(), replica.builds_on()),
            None => (HashSet::new(), None),
        };
        let (root, spool, agreed) = (self.root.clone(), self.spool.clone(), self.agreed.clone().unwrap_or_default());
        let pack = move || {
            let found = Manifest::of_work(&root, tracked, &agreed)?;
            let parcel = BufWriter::new(File::create(spool)?);
            transfer::pack(&root, &found.changed_since(&agreed), parcel, most_bytes).map(|bytes| (found, bytes))
        };
        let (found, bytes) = off_thread(|| pack().or_problem(Code::StorageFailed, "cannot send the changes")).await?;
        self.offered = Some(found);
        Ok(Collected { bytes, builds_on })
    }

    pub fn accepted(&mut self) -> Result<()> {
        let offered = self.offered.take().ok_or_else(|| Code::InvalidRequest.because("nothing was offered"))?;
        self.agreed = Some(offered.into());
        Ok(())
    }
}
