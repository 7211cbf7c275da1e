//! Group commit: many writes share one transaction and one `fsync`, yet each succeeds or fails alone.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use jiff::Timestamp;
use rusqlite::{Connection, Params};
use tokio::sync::oneshot;

use crate::config::LiveConfig;
use crate::error::{Code, Problem, Result};
use crate::metrics::METRICS;
use crate::records::{Publication, Turn, Usage};
use crate::streams::{Notice, Streams};

/// One write's view of the transaction.
pub struct Tx<'a> {
    connection: &'a Connection,
    notices: Vec<Notice>,
    pub(super) config: Option<&'a LiveConfig>,
    pub now: Timestamp,
}

impl Tx<'_> {
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Readers hear of it once it is committed, and never otherwise.
    pub(super) fn announce(&mut self, notice: Notice) {
        self.notices.push(notice);
    }
}

impl Deref for Tx<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

/// A write, and the way to tell its sender how the commit went.
pub struct Job(Box<dyn Work>);

impl Job {
    pub fn new<T: Send + 'static>(
        write: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
        let (reply, result) = oneshot::channel();
        (Self(Box::new(Pending { write: Some(write), value: None, reply })), result)
    }

    pub fn refuse(self, problem: Problem) {
        self.0.answer(Err(problem));
    }
}

trait Work: Send {
    fn run(&mut self, tx: &mut Tx) -> Result<()>;
    fn answer(self: Box<Self>, commit: Result<()>);
}

struct Pending<F, T> {
    write: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&mut Tx) -> Result<T> + Send> Work for Pending<F, T> {
    fn run(&mut self, tx: &mut Tx) -> Result<()> {
        self.value = self.write.take().map(|write| write(tx)).transpose()?;
        Ok(())
    }

    fn answer(self: Box<Self>, commit: Result<()>) {
        let Self { value, reply, .. } = *self;
        reply.send(commit.map(|()| value.expect("a job that committed has run"))).ok();
    }
}

pub struct Writer {
    connection: Connection,
    /// Names the webhook endpoints, whose deliveries commit with their events.
    config: Option<LiveConfig>,
}

impl Writer {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, config: None }
    }

    pub fn with_webhooks_of(self, config: LiveConfig) -> Self {
        Self { config: Some(config), ..self }
    }

    /// For the reads that come before any actor has started.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Runs the jobs in order. No sender is answered before its job's notices are published.
    pub fn commit(&mut self, jobs: Vec<Job>, streams: &Streams) {
        let started = Instant::now();
        let mut jobs = jobs.into_iter();
        while jobs.len() > 0 {
            let (mut done, mut notices) = (Vec::new(), Vec::new());
            let result = self.transaction(&mut jobs, &mut done, &mut notices);
            match result {
                Ok(()) => {
                    notices.iter().for_each(count);
                    notices.into_iter().for_each(|notice| streams.publish(notice));
                }
                // It fails only where SQLite has already rolled back.
                Err(_) => drop(self.statement("ROLLBACK")),
            }
            done.into_iter().for_each(|(job, own)| job.0.answer(own.and(result.clone())));
        }
        METRICS.store_commit_seconds.observe(started.elapsed().as_secs_f64());
    }

    /// Takes jobs until none is left or the transaction is lost, as a full disk can make it.
    fn transaction(
        &self,
        jobs: &mut impl Iterator<Item = Job>,
        done: &mut Vec<(Job, Result<()>)>,
        notices: &mut Vec<Notice>,
    ) -> Result<()> {
        if let Err(problem) = self.statement("BEGIN IMMEDIATE") {
            done.extend(jobs.map(|job| (job, Ok(()))));
            return Err(problem);
        }
        for mut job in jobs {
            let result = self.attempt(&mut job).map(|own| notices.extend(own));
            done.push((job, result.clone()));
            if self.connection.is_autocommit() {
                return result;
            }
        }
        self.statement("COMMIT")
    }

    fn attempt(&self, job: &mut Job) -> Result<Vec<Notice>> {
        self.statement("SAVEPOINT job")?;
        let now = Timestamp::from_microsecond(Timestamp::now().as_microsecond()).expect("the present is in range");
        let mut tx = Tx { connection: &self.connection, notices: Vec::new(), config: self.config.as_ref(), now };
        let panicked = |_| Err::<(), Problem>(Code::Internal.because("a write panicked"));
        let result = catch_unwind(AssertUnwindSafe(|| job.0.run(&mut tx))).unwrap_or_else(panicked);
        if result.is_err() && self.statement("ROLLBACK TO job").is_err() {
            // Half a write must not commit with the others.
            self.statement("ROLLBACK").ok();
        }
        let released = self.statement("RELEASE job");
        result.and(released).map(|()| tx.notices)
    }

    fn statement(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }
}

/// Counted at the commit, so that the figures match the database whoever ended the turn.
fn count(notice: &Notice) {
    match notice {
        Notice::TurnChanged(turn) => count_turn(turn),
        Notice::Used(usage) => count_tokens(usage),
        Notice::PublicationChanged(publication) => count_publication(publication),
        Notice::DeliveryQueued { overflowed } => _ = METRICS.webhooks_overflowed.inc_by(*overflowed),
        Notice::ErrandReceived | Notice::Event(..) | Notice::SessionDeleted(_) | Notice::RightsChanged(_) => {}
    }
}

fn count_turn(turn: &Turn) {
    let Some(finished) = turn.finished_at else { return };
    METRICS.turns.get_or_create(&[("status", turn.status.into())]).inc();
    if let Some(started) = turn.started_at {
        METRICS.turn_seconds.observe(finished.duration_since(started).as_secs_f64());
    }
}

fn count_publication(publication: &Publication) {
    let Some(finished) = publication.finished_at else { return };
    METRICS.publications.get_or_create(&[("status", publication.status.into())]).inc();
    METRICS.publication_seconds.observe(finished.duration_since(publication.created_at).as_secs_f64());
}

fn count_tokens(usage: &Usage) {
    let kinds = [
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cache_read", usage.cache_read_tokens),
        ("cache_write", usage.cache_write_tokens),
    ];
    for (kind, tokens) in kinds {
        METRICS.tokens.get_or_create(&[("kind", kind)]).inc_by(tokens);
    }
}

#[cfg(test)]
impl Writer {
    /// A migrated database that lasts as long as the folder.
    pub fn scratch() -> (Self, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let (writer, _) = super::open(&folder.path().join("db"), None).unwrap();
        writer.connection.pragma_update(None, "synchronous", "OFF").unwrap();
        (writer, folder)
    }

    pub fn write<T: Send + 'static>(&mut self, write: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Result<T> {
        let (job, mut result) = Job::new(write);
        self.commit(vec![job], &Streams::default());
        result.try_recv().unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_or_panics_is_undone_and_its_group_commits() {
        let (mut writer, _folder) = Writer::scratch();
        let add = |amount: i64, then: fn() -> Result<()>| {
            Job::new(move |tx| {
                tx.run("UPDATE search_progress SET ordinal = ordinal + ?", [amount]).and_then(|_| then())
            })
        };
        let group = [
            add(1, || Ok(())),
            add(10, || Err(Code::NotFound.because(""))),
            add(100, || panic!()),
            add(1000, || Ok(())),
        ];
        let (jobs, results): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        writer.commit(jobs, &Streams::default());
        let codes: Vec<_> = results
            .into_iter()
            .map(|mut result| result.try_recv().unwrap().err().map(|problem| problem.code))
            .collect();
        assert_eq!(codes, [None, Some(Code::NotFound), Some(Code::Internal), None]);
        assert_eq!(writer.connection.query_one("SELECT ordinal FROM search_progress", [], |row| row.get(0)), Ok(1001));
    }
}
