//! How a message is sent to an actor whose type the sender does not know.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use actix::Message;
use tokio::sync::oneshot;

use crate::error::{Code, Result};

pub trait Accepts<M: Message>: Send + Sync {
    /// Queues the message, or refuses it at once where the mailbox is full or closed.
    fn post(&self, message: M, reply: Option<oneshot::Sender<M::Result>>) -> Result<()>;
}

impl<M: Message, A: Accepts<M> + ?Sized> Accepts<M> for Arc<A> {
    fn post(&self, message: M, reply: Option<oneshot::Sender<M::Result>>) -> Result<()> {
        (**self).post(message, reply)
    }
}

pub trait Ask {
    /// Queues the message now, not when the reply is awaited, so messages arrive in the order of these calls.
    /// If the reply is dropped while the message is still queued, the message is skipped.
    fn ask<M: Message<Result = Result<T>>, T>(&self, message: M) -> Reply<T>
    where
        Self: Accepts<M>,
    {
        let (reply, answer) = oneshot::channel();
        Reply(self.post(message, Some(reply)).map(|()| answer))
    }
}

impl<A: ?Sized> Ask for A {}

/// An answer on its way.
#[must_use]
pub struct Reply<T>(pub(super) Result<oneshot::Receiver<Result<T>>>);

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<T>> {
        let answer = self.0.as_mut().map_err(|refusal| refusal.clone())?;
        Pin::new(answer)
            .poll(task)
            .map(|answer| answer.map_err(|_| Code::OutcomeUnknown.because("an actor stopped before it answered"))?)
    }
}

/// Declares a trait for everything that accepts all the listed messages.
macro_rules! mailbox {
    ($name:ident: $($message:ty),+) => {
        pub trait $name: $($crate::messages::Accepts<$message> +)+ {}
        impl<T: $($crate::messages::Accepts<$message> +)+> $name for T {}
    };
}
pub(crate) use mailbox;
