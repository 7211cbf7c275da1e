//! A bounded mailbox that measures each message, and belongs to the supervisor rather than the actor.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Poll, ready};
use std::time::Instant;

use actix::dev::{Envelope, EnvelopeProxy};
use actix::{ActorFuture, AsyncContext, Context, Handler, Message};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use super::{Child, Node};
use crate::error::{Code, Result};
use crate::messages::Accepts;
use crate::metrics::{Counted, METRICS};
use crate::traces::Place;

/// After this many messages, the thread's other actors get a turn.
const MESSAGES_AT_ONCE: usize = 64;

struct Letter<A: Child> {
    envelope: Envelope<A>,
    kind: &'static str,
    posted_at: Instant,
    sender: Place,
    _waiting: Counted,
}

/// Stays valid through restarts.
pub struct Address<A: Child> {
    pub node: Arc<Node>,
    postbox: Postbox<A>,
}

struct Postbox<A: Child> {
    letters: mpsc::Sender<Letter<A>>,
    depth: Gauge,
}

/// A mailbox as the tree sees it, whatever its actor's type.
pub(super) trait Probe: Send + Sync {
    fn depth(&self) -> usize;
    fn inject_panic(&self) -> Result<()>;
}

pub(super) fn open<A: Child>(parent: &Node, label: Option<String>) -> (Address<A>, Delivery<A>) {
    let labels = [("actor", A::NAME)];
    let (letters, receiver) = mpsc::channel(A::CAPACITY);
    let postbox =
        || Postbox { letters: letters.clone(), depth: METRICS.actor_mailbox_depth.get_or_create_owned(&labels) };
    let node = parent.adopt(A::NAME, label, Box::new(postbox()));
    let inbox = Inbox {
        letters: RefCell::new(receiver),
        node: node.clone(),
        queue_seconds: METRICS.actor_queue_seconds.get_or_create_owned(&labels),
        handle_seconds: METRICS.actor_handle_seconds.get_or_create_owned(&labels),
    };
    (Address { node, postbox: postbox() }, Delivery(Rc::new(inbox)))
}

impl<A: Child> Postbox<A> {
    fn put(&self, kind: &'static str, envelope: Envelope<A>) -> Result<()> {
        let letter = Letter {
            envelope,
            kind,
            posted_at: Instant::now(),
            sender: Place::current(),
            _waiting: Counted::within(&self.depth),
        };
        self.letters.try_send(letter).map_err(|refusal| match refusal {
            TrySendError::Full(_) => {
                Code::Overloaded.because(format!("{} has {} messages waiting", A::NAME, A::CAPACITY))
            }
            TrySendError::Closed(_) => Code::ShuttingDown.because(format!("{} has stopped", A::NAME)),
        })
    }
}

impl<A: Child> Probe for Postbox<A> {
    fn depth(&self) -> usize {
        A::CAPACITY - self.letters.capacity()
    }

    fn inject_panic(&self) -> Result<()> {
        self.put("InjectedFault", Envelope::with_proxy(Box::new(InjectedFault)))
    }
}

struct InjectedFault;

impl<A: Child> EnvelopeProxy<A> for InjectedFault {
    fn handle(&mut self, _: &mut A, _: &mut Context<A>) {
        panic!("an injected fault");
    }
}

impl<A: Child + Handler<M>, M: Message<Result: Send> + Send + 'static> Accepts<M> for Address<A> {
    fn post(&self, message: M, reply: Option<oneshot::Sender<M::Result>>) -> Result<()> {
        let path = std::any::type_name::<M>();
        self.postbox.put(path.rsplit("::").next().unwrap_or(path), Envelope::new(message, reply))
    }
}

struct Inbox<A: Child> {
    letters: RefCell<mpsc::Receiver<Letter<A>>>,
    node: Arc<Node>,
    queue_seconds: Histogram,
    handle_seconds: Histogram,
}

/// The future, on each incarnation's context, that hands it its messages.
pub(super) struct Delivery<A: Child>(Rc<Inbox<A>>);

impl<A: Child> Clone for Delivery<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Child> ActorFuture<A> for Delivery<A> {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        context: &mut Context<A>,
        task: &mut std::task::Context<'_>,
    ) -> Poll<()> {
        let inbox = &self.0;
        for _ in 0..MESSAGES_AT_ONCE {
            // The context polls this future again when the wait is over.
            if context.waiting() {
                return Poll::Pending;
            }
            let Some(mut letter) = ready!(inbox.letters.borrow_mut().poll_recv(task)) else { return Poll::Ready(()) };
            let taken_at = Instant::now();
            inbox.node.messages.fetch_add(1, Ordering::Relaxed);
            METRICS.actor_messages.get_or_create(&[("actor", A::NAME), ("message", letter.kind)]).inc();
            inbox.queue_seconds.observe((taken_at - letter.posted_at).as_secs_f64());
            let span = letter.sender.span(format_args!("{} {}", A::NAME, letter.kind));
            let _entered =
                span.count("hangar.queue.microseconds", (taken_at - letter.posted_at).as_micros() as u64).enter();
            letter.envelope.handle(actor, context);
            inbox.handle_seconds.observe(taken_at.elapsed().as_secs_f64());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }
}
