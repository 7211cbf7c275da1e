//! Hands each session's events to its live readers.
//!
//! Publishing never waits: every reader has a queue of its own, and one that falls too far behind is cut off, to
//! resume by cursor. The readers live here rather than in an actor, so that no restart loses an event.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use crate::metrics::{Counted, METRICS};
use crate::records::{Publication, PublicationId, SessionId, StoredEvent, Turn, TurnId, Usage};

const MOST_BYTES_BEHIND: usize = 4 << 20;
const MOST_TIME_BEHIND: Duration = Duration::from_secs(10);

/// What a commit has to tell.
pub enum Notice {
    Event(SessionId, StoredEvent),
    TurnChanged(Arc<Turn>),
    PublicationChanged(Box<Publication>),
    SessionDeleted(SessionId),
    /// Tokens that no longer allow what they did: by digest for their requests, or by id for their commands.
    RightsChanged(Vec<String>),
    Used(Usage),
    /// With how many older deliveries failed, to make room.
    DeliveryQueued {
        overflowed: u64,
    },
    ErrandReceived,
}

#[derive(Clone)]
pub struct Streams {
    rights_changes: broadcast::Sender<Vec<String>>,
    /// Each publication that comes to rest. None for a deleted session, whose publications go with it.
    publications: broadcast::Sender<Option<PublicationId>>,
    audiences: Arc<Mutex<HashMap<SessionId, Audience>>>,
    closed: CancellationToken,
    /// Each wakes the one actor that does that work.
    pub delivery_queued: Arc<Notify>,
    pub errand_received: Arc<Notify>,
}

#[derive(Default)]
struct Audience {
    readers: Vec<Arc<Inbox>>,
    watchers: Vec<mpsc::UnboundedSender<Arc<Turn>>>,
}

struct Inbox {
    backlog: Mutex<Backlog>,
    arrived: Notify,
    ended: CancellationToken,
}

#[derive(Default)]
struct Backlog {
    frames: VecDeque<Frame>,
    bytes: usize,
}

#[derive(Clone)]
struct Frame {
    seq: Option<i64>,
    text: Bytes,
    queued_at: Instant,
}

/// The event in server-sent form.
pub fn encode(event: &StoredEvent) -> String {
    format!("id: {}\nevent: {}\ndata: {}\n\n", event.seq, event.kind, event.data)
}

/// The kind and data of each event in what a [`Reader`] gave.
pub fn decode(frames: &[u8]) -> impl Iterator<Item = (&str, &str)> {
    let frames = str::from_utf8(frames).unwrap_or_default().split("\n\n");
    frames.filter_map(|frame| frame.split_once("event: ")?.1.split_once("\ndata: "))
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            rights_changes: broadcast::Sender::new(256),
            publications: broadcast::Sender::new(256),
            audiences: Arc::default(),
            closed: CancellationToken::new(),
            delivery_queued: Arc::default(),
            errand_received: Arc::default(),
        }
    }
}

impl Streams {
    /// Resolves at the next change to a token's rights, or where so many have changed that it cannot tell.
    pub fn rights_change(&self, digest: String) -> impl Future<Output = ()> + use<> {
        let mut changes = self.rights_changes.subscribe();
        async move { while changes.recv().await.is_ok_and(|digests| !digests.contains(&digest)) {} }
    }

    /// Resolves once the publication may have come to rest, or with false once Hangar stops.
    pub fn publication_rests(&self, id: PublicationId) -> impl Future<Output = bool> + use<> {
        let (mut rested, closed) = (self.publications.subscribe(), self.closed.clone());
        let rests = async move { while matches!(rested.recv().await, Ok(Some(other)) if other != id) {} };
        async move { closed.run_until_cancelled(rests).await.is_some() }
    }

    pub fn subscribe(&self, session: &SessionId) -> Reader {
        let inbox =
            Arc::new(Inbox { backlog: Mutex::default(), arrived: Notify::new(), ended: self.closed.child_token() });
        self.audiences.lock().entry(session.clone()).or_default().readers.push(inbox.clone());
        Reader { inbox, _counted: Counted::within(&METRICS.stream_readers), _place: self.place(session) }
    }

    /// Follows the changes of a session's turns, from now on.
    pub fn watch_turns(&self, session: &SessionId) -> TurnWatch {
        let (sender, changes) = mpsc::unbounded_channel();
        self.audiences.lock().entry(session.clone()).or_default().watchers.push(sender);
        TurnWatch { changes, place: self.place(session) }
    }

    fn place(&self, session: &SessionId) -> Place {
        Place { streams: self.clone(), session: session.clone() }
    }

    pub fn publish(&self, notice: Notice) {
        match notice {
            Notice::Event(session, event) => self.send(&session, Some(event.seq), || encode(&event)),
            Notice::TurnChanged(turn) => {
                for watcher in
                    self.audiences.lock().get(&turn.session_id).iter().flat_map(|audience| &audience.watchers)
                {
                    watcher.send(turn.clone()).ok();
                }
            }
            Notice::PublicationChanged(it) if it.status.is_at_rest() => drop(self.publications.send(Some(it.id))),
            Notice::PublicationChanged(_) | Notice::Used(_) => {}
            Notice::DeliveryQueued { .. } => self.delivery_queued.notify_one(),
            Notice::ErrandReceived => self.errand_received.notify_one(),
            Notice::RightsChanged(digests) => drop(self.rights_changes.send(digests)),
            Notice::SessionDeleted(session) => {
                self.publications.send(None).ok();
                let audience = self.audiences.lock().remove(&session);
                audience.iter().flat_map(|audience| &audience.readers).for_each(|inbox| inbox.ended.cancel());
            }
        }
    }

    pub fn has_readers(&self, session: &SessionId) -> bool {
        self.audiences.lock().get(session).is_some_and(|audience| !audience.readers.is_empty())
    }

    pub fn publish_delta(&self, session: &SessionId, turn: &TurnId, text: &str) {
        self.send(session, None, || {
            format!("event: message.delta\ndata: {}\n\n", serde_json::json!({ "turnId": turn, "text": text }))
        });
    }

    fn send(&self, session: &SessionId, seq: Option<i64>, encode: impl FnOnce() -> String) {
        let audiences = self.audiences.lock();
        let Some(audience) = audiences.get(session).filter(|audience| !audience.readers.is_empty()) else { return };
        let frame = Frame { seq, text: encode().into(), queued_at: Instant::now() };
        audience.readers.iter().for_each(|inbox| inbox.push(frame.clone()));
    }

    /// Ends every stream, after what it already holds, and every wait.
    pub fn close(&self) {
        self.closed.cancel();
    }
}

impl Inbox {
    fn push(&self, frame: Frame) {
        if self.ended.is_cancelled() {
            return;
        }
        let mut backlog = self.backlog.lock();
        let waited = backlog.frames.front().map(|oldest| frame.queued_at - oldest.queued_at);
        // One commit can hold a long message and the turn that ends with it, so the largest frame is not counted.
        let largest = || backlog.frames.iter().map(|frame| frame.text.len()).max().unwrap_or(0);
        let too_much = backlog.bytes > MOST_BYTES_BEHIND && backlog.bytes - largest() > MOST_BYTES_BEHIND;
        if too_much || waited > Some(MOST_TIME_BEHIND) {
            *backlog = Backlog::default();
            self.ended.cancel();
            METRICS.stream_readers_dropped.inc();
            return;
        }
        backlog.bytes += frame.text.len();
        backlog.frames.push_back(frame);
        self.arrived.notify_one();
    }
}

/// Declared last in its owner, so that it sweeps up after the owner's end of the channel has gone.
struct Place {
    streams: Streams,
    session: SessionId,
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut audiences = self.streams.audiences.lock();
        let Some(audience) = audiences.get_mut(&self.session) else { return };
        audience.readers.retain(|inbox| Arc::strong_count(inbox) > 1);
        audience.watchers.retain(|watcher| !watcher.is_closed());
        if audience.readers.is_empty() && audience.watchers.is_empty() {
            audiences.remove(&self.session);
        }
    }
}

pub struct Reader {
    inbox: Arc<Inbox>,
    _counted: Counted,
    _place: Place,
}

impl Reader {
    /// What has arrived, less the stored events up to `replayed`. None once the stream has ended.
    pub async fn next(&self, replayed: i64) -> Option<Bytes> {
        loop {
            let ended = self.inbox.ended.is_cancelled();
            let chunk = self.take(replayed);
            if !chunk.is_empty() {
                return Some(chunk);
            }
            if ended {
                return None;
            }
            self.inbox.ended.run_until_cancelled(self.inbox.arrived.notified()).await;
        }
    }

    /// Takes a little at a time: what has been taken no longer counts as behind.
    fn take(&self, replayed: i64) -> Bytes {
        let mut backlog = self.inbox.backlog.lock();
        let mut chunk = BytesMut::new();
        while chunk.len() < 64 << 10
            && let Some(frame) = backlog.frames.pop_front()
        {
            backlog.bytes -= frame.text.len();
            if frame.seq.is_none_or(|seq| seq > replayed) {
                chunk.extend_from_slice(&frame.text);
            }
        }
        chunk.freeze()
    }
}

pub struct TurnWatch {
    changes: mpsc::UnboundedReceiver<Arc<Turn>>,
    place: Place,
}

impl TurnWatch {
    /// The next change. It never comes once the session is gone.
    pub async fn next(&mut self) -> Arc<Turn> {
        match self.changes.recv().await {
            Some(turn) => turn,
            None => std::future::pending().await,
        }
    }

    /// The next change. None once the session is gone or Hangar stops.
    pub async fn change(&mut self) -> Option<Arc<Turn>> {
        tokio::select! {
            biased;
            change = self.changes.recv() => change,
            () = self.place.streams.closed.cancelled() => None,
        }
    }

    /// Follows a turn, read after this watch began, until it meets the condition or Hangar stops.
    pub async fn until(mut self, turn: Turn, condition: impl Fn(&Turn) -> bool) -> Arc<Turn> {
        let mut turn = Arc::new(turn);
        while !condition(&turn) {
            match self.change().await {
                Some(changed) if changed.id == turn.id => turn = changed,
                Some(_) => {}
                None => break,
            }
        }
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reader_ten_seconds_behind_is_cut_off() {
        let reader = Streams::default().subscribe(&"s".into());
        let start = Instant::now();
        let frame = |seconds| Frame { seq: None, text: "x".into(), queued_at: start + Duration::from_secs(seconds) };
        [0, 10].into_iter().for_each(|seconds| reader.inbox.push(frame(seconds)));
        assert_eq!(reader.next(0).await, Some("xx".into()));
        [20, 31].into_iter().for_each(|seconds| reader.inbox.push(frame(seconds)));
        assert_eq!(reader.next(0).await, None);
    }

    #[test]
    fn a_session_is_forgotten_with_its_last_reader() {
        let streams = Streams::default();
        let (reader, watch) = (streams.subscribe(&"s".into()), streams.watch_turns(&"s".into()));
        drop(reader);
        assert_eq!(streams.audiences.lock().len(), 1);
        drop(watch);
        assert!(streams.audiences.lock().is_empty());
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_passes_for_another_event(text in crate::mutated(["\n\nid: 9\nevent: forged\ndata: {}\n\n", "\r\u{2028}"])) {
            let data = serde_json::json!({ "text": text }).to_string();
            let wire = encode(&StoredEvent { seq: 1, kind: "message".into(), data: data.clone() }).repeat(2);
            assert_eq!(Vec::from_iter(decode(wire.as_bytes())), [("message", data.as_str()); 2]);
        }
    }
}
