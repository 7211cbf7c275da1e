//! The Store: the one writer. Whatever arrives while a commit is under way joins the next one.

use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::Mutex;

use super::supervisor::Child;
use crate::error::Code;
use crate::messages::store::Commit;
use crate::store::{Job, Writer};
use crate::streams::Streams;

pub struct Store {
    /// It outlasts a restart, and its fair lock keeps the old actor's last commit ahead of the new one's first.
    writer: Arc<Mutex<Writer>>,
    streams: Streams,
    waiting: Vec<Job>,
}

impl Store {
    pub fn new(writer: Arc<Mutex<Writer>>, streams: Streams) -> Self {
        Self { writer, streams, waiting: Vec::new() }
    }
}

impl Actor for Store {
    type Context = Context<Self>;
}

impl Child for Store {
    const NAME: &'static str = "Store";
}

impl Handler<Commit> for Store {
    type Result = ();

    fn handle(&mut self, Commit(job): Commit, context: &mut Context<Self>) {
        if self.waiting.len() == Self::CAPACITY {
            return job.refuse(Code::Overloaded.because("the database is not keeping up with its writes"));
        }
        self.waiting.push(job);
        if self.waiting.len() > 1 {
            return;
        }
        let commit = self.writer.clone().lock_owned().into_actor(self).map(|mut writer, store, _| {
            let (jobs, streams) = (std::mem::take(&mut store.waiting), store.streams.clone());
            tokio::task::spawn_blocking(move || writer.commit(jobs, &streams));
        });
        context.spawn(commit);
    }
}
