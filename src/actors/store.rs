//! The Store: the one writer. Whatever arrives while a commit is under way joins the next one.

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::Mutex;

use super::supervisor::Child;
use crate::error::Code;
use crate::messages::store::{Commit, CommitSoon};
use crate::store::{Job, Writer};
use crate::streams::Streams;

const SOON: Duration = Duration::from_millis(25);

pub struct Store {
    /// It outlasts a restart, and its fair lock keeps the old actor's last commit ahead of the new one's first.
    writer: Arc<Mutex<Writer>>,
    streams: Streams,
    waiting: Vec<Job>,
    committing: bool,
    /// Set while only unhurried writes wait.
    timer: Option<SpawnHandle>,
}

impl Store {
    pub fn new(writer: Arc<Mutex<Writer>>, streams: Streams) -> Self {
        Self { writer, streams, waiting: Vec::new(), committing: false, timer: None }
    }

    fn hold(&mut self, job: Job) {
        match self.waiting.len() {
            Self::CAPACITY => job.refuse(Code::Overloaded.because("the database is not keeping up with its writes")),
            _ => self.waiting.push(job),
        }
    }

    /// Commits what is waiting, as soon as the writer is free.
    fn commit(&mut self, context: &mut Context<Self>) {
        if self.waiting.is_empty() || std::mem::replace(&mut self.committing, true) {
            return;
        }
        self.timer.take().map(|timer| context.cancel_future(timer));
        context.spawn(self.writer.clone().lock_owned().into_actor(self).map(|mut writer, store, _| {
            let (jobs, streams) = (std::mem::take(&mut store.waiting), store.streams.clone());
            store.committing = false;
            tokio::task::spawn_blocking(move || writer.commit(jobs, &streams));
        }));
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
        self.hold(job);
        self.commit(context);
    }
}

impl Handler<CommitSoon> for Store {
    type Result = ();

    fn handle(&mut self, CommitSoon(job): CommitSoon, context: &mut Context<Self>) {
        self.hold(job);
        if !self.committing && self.timer.is_none() {
            self.timer = Some(context.run_later(SOON, Self::commit));
        }
    }
}
