//! The TranscriptMirror: stores each session's messages in order and once, and never holds up or fails a turn.
//!
//! Each session has a backlog that is written until it is empty, so a failed write is made good from memory. What memory
//! loses, in a crash or past its limit, is still in the runtime's log: the store flags those turns, and they are replayed.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;

use super::supervisor::Child;
use crate::copilot::event_log;
use crate::error::{Code, Result};
use crate::messages::mirror::{CatchUp, Index, Record};
use crate::messages::store::Db;
use crate::metrics::{Counted, METRICS};
use crate::records::{SessionId, TurnId, Utterance};
use crate::store::{Connection, bindings, search, transcript, turns};

const BACKLOG_BYTES: usize = 64 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);

pub struct TranscriptMirror {
    db: Db,
    /// A session is here for as long as its entries are being written.
    backlogs: HashMap<SessionId, Backlog>,
    bytes: usize,
}

#[derive(Default)]
struct Backlog {
    entries: VecDeque<Waiting>,
    failing: bool,
}

struct Waiting {
    entry: Entry,
    reply: Option<oneshot::Sender<Result<()>>>,
    _counted: Counted,
}

#[derive(Clone, PartialEq)]
enum Entry {
    Message(Utterance),
    Replay(TurnId),
}

impl Entry {
    fn bytes(&self) -> usize {
        match self {
            Self::Message(message) => message.content.len(),
            Self::Replay(_) => 0,
        }
    }
}

impl TranscriptMirror {
    pub fn new(db: Db) -> Self {
        Self { db, backlogs: HashMap::new(), bytes: 0 }
    }

    fn enqueue(&mut self, session: SessionId, entry: Entry, context: &mut Context<Self>) -> ResponseFuture<Result<()>> {
        let entry = match entry {
            Entry::Message(message) if self.bytes > BACKLOG_BYTES => Entry::Replay(message.turn),
            entry => entry,
        };
        self.bytes += entry.bytes();
        let backlog = self.backlogs.entry(session.clone()).or_default();
        let (reply, first_attempt) = oneshot::channel();
        backlog.entries.push_back(Waiting {
            entry,
            reply: (!backlog.failing).then_some(reply),
            _counted: Counted::within(&METRICS.mirror_backlog),
        });
        if backlog.entries.len() == 1 {
            self.flush(session, context);
        }
        Box::pin(async {
            first_attempt.await.unwrap_or_else(|_| Err(Code::StorageFailed.because("the transcript is behind")))
        })
    }

    fn flush(&mut self, session: SessionId, context: &mut Context<Self>) {
        let entries: Vec<_> = self.backlogs[&session].entries.iter().map(|waiting| waiting.entry.clone()).collect();
        let count = entries.len();
        let write = store(self.db.clone(), session.clone(), entries);
        context.spawn(
            write.into_actor(self).map(move |result, mirror, context| mirror.flushed(session, count, result, context)),
        );
    }

    fn flushed(&mut self, session: SessionId, count: usize, result: Result<()>, context: &mut Context<Self>) {
        let Some(backlog) = self.backlogs.get_mut(&session) else { return };
        backlog.failing = result.is_err();
        if let Err(problem) = result {
            tracing::error!(%session, %problem, "cannot store transcript messages; trying again");
            METRICS.mirror_failures.inc();
            backlog.entries.iter_mut().for_each(|waiting| waiting.reply = None);
            context.run_later(RETRY_PAUSE, |mirror, context| mirror.flush(session, context));
            return;
        }
        for stored in backlog.entries.drain(..count) {
            self.bytes -= stored.entry.bytes();
            stored.reply.map(|reply| reply.send(Ok(())));
        }
        match backlog.entries.is_empty() {
            true => drop(self.backlogs.remove(&session)),
            false => self.flush(session, context),
        }
    }

    /// Indexes for search, a while after the last time.
    fn upkeep(&mut self, context: &mut Context<Self>) {
        context.spawn(index(self.db.clone()).into_actor(self).map(|result, _, context| {
            if let Err(problem) = result {
                tracing::error!(%problem, "cannot index transcripts for search");
            }
            context.run_later(UPKEEP_INTERVAL, Self::upkeep);
        }));
    }
}

async fn store(db: Db, session: SessionId, mut entries: Vec<Entry>) -> Result<()> {
    entries.dedup();
    let (mut messages, mut completed) = (Vec::new(), Vec::new());
    for entry in entries {
        match entry {
            Entry::Message(message) => messages.push(message),
            Entry::Replay(turn) => {
                let session = session.clone();
                let (replayed, ended) = db.read(move |connection| replay(connection, &session, &turn)).await?;
                messages.extend(replayed);
                completed.extend(ended);
            }
        }
    }
    db.write_unhurried(move |tx| {
        messages.iter().try_for_each(|message| transcript::append(tx, &session, message))?;
        completed.iter().try_for_each(|turn| turns::mark_mirrored(tx, turn))
    })
    .await
}

/// Every message of a turn and those that joined it, in order, and which of those turns had ended by then.
fn replay(connection: &Connection, session: &SessionId, turn: &TurnId) -> Result<(Vec<Utterance>, Vec<TurnId>)> {
    let group = turns::unmirrored_group(connection, session, turn)?;
    let Some(host) = group.first() else { return Ok(Default::default()) };
    let mut messages: Vec<_> =
        group.iter().filter_map(|turn| Some((turn.started_at?, Utterance::prompt_of(turn)))).collect();
    for binding in bindings::all(connection, session)? {
        messages.extend(event_log::messages_during(&binding, host)?);
    }
    messages.sort_by_key(|(time, _)| time.as_millisecond());
    let ended = group.iter().filter(|turn| turn.status.is_final()).map(|turn| turn.id.clone());
    Ok((messages.into_iter().map(|(_, message)| message).collect(), ended.collect()))
}

/// Indexes what has been stored up to now, in steps that leave room for other writes.
async fn index(db: Db) -> Result<()> {
    let (mut reached, newest) = db.read(search::progress).await?;
    while reached < newest {
        reached = db.write(search::advance).await?.unwrap_or(newest);
    }
    Ok(())
}

impl Actor for TranscriptMirror {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let db = self.db.clone();
        // As a write, it sees every write that was sent before it. New messages wait, so that they follow the replayed ones.
        let gaps = async move { db.write_surely(|tx| turns::unmirrored(tx)).await };
        context.wait(gaps.into_actor(self).map(|gaps, mirror, context| {
            gaps.into_iter().for_each(|(session, turn)| drop(mirror.enqueue(session, Entry::Replay(turn), context)));
        }));
        context.run_later(UPKEEP_INTERVAL, Self::upkeep);
    }
}

impl Child for TranscriptMirror {
    const NAME: &'static str = "TranscriptMirror";
}

impl Handler<Record> for TranscriptMirror {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, Record { session, message }: Record, context: &mut Context<Self>) -> Self::Result {
        self.enqueue(session, Entry::Message(message), context)
    }
}

impl Handler<CatchUp> for TranscriptMirror {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, CatchUp { session, turn }: CatchUp, context: &mut Context<Self>) -> Self::Result {
        self.enqueue(session, Entry::Replay(turn), context)
    }
}

impl Handler<Index> for TranscriptMirror {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, _: Index, _: &mut Context<Self>) -> Self::Result {
        Box::pin(index(self.db.clone()))
    }
}
