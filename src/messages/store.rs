//! The Store's message, and the handle through which everything reads and writes.

use std::sync::Arc;
use std::time::Duration;

use actix::Message;

use super::{Accepts, Reply, mailbox};
use crate::error::Result;
use crate::store::{Connection, Job, Readers, Tx};

/// Runs a write in the next group commit. The job carries its own typed reply.
#[derive(Message)]
#[rtype("()")]
pub struct Commit(pub Job);

/// Runs a write in whichever commit comes next, and makes one only if none comes soon.
#[derive(Message)]
#[rtype("()")]
pub struct CommitSoon(pub Job);

mailbox!(StoreMailbox: Commit, CommitSoon);

#[derive(Clone)]
pub struct Db {
    pub store: Arc<dyn StoreMailbox>,
    pub readers: Readers,
}

impl Db {
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.readers.read(query).await
    }

    /// Writes commit in the order of these calls, awaited or not. Success means durable, and an error means not written.
    pub fn write<T: Send + 'static>(&self, write: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Reply<T> {
        let (job, result) = Job::new(write);
        Reply(self.store.post(Commit(job), None).map(|()| result))
    }

    /// For a write that nobody is waiting on. It keeps its place in the order, and saves a commit where it can.
    pub fn write_unhurried(&self, write: impl FnOnce(&mut Tx) -> Result<()> + Send + 'static) -> Reply<()> {
        let (job, result) = Job::new(write);
        Reply(self.store.post(CommitSoon(job), None).map(|()| result))
    }

    /// For an unhurried write that is promised to nobody, and that a failure may lose.
    pub fn write_soon(&self, write: impl FnOnce(&mut Tx) -> Result<()> + Send + 'static) {
        drop(self.write_unhurried(write));
    }

    /// Commits every write that has been sent, now.
    pub fn flush(&self) -> Reply<()> {
        self.write(|_| Ok(()))
    }

    /// For a write that nobody could be told has failed, such as a turn's end: it is tried until it commits.
    pub async fn write_surely<T: Send + 'static>(
        &self,
        write: impl Fn(&mut Tx) -> Result<T> + Send + Sync + 'static,
    ) -> T {
        let write = Arc::new(write);
        let mut pause = Duration::from_millis(20);
        loop {
            let attempt = write.clone();
            match self.write(move |tx| attempt(tx)).await {
                Ok(value) => return value,
                Err(problem) => tracing::error!(%problem, "a write failed and will be tried again"),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }
}
