//! A tool's blocking work: it runs off the actors' thread, and stops when its call is dropped.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ToolError;

/// Tells work that nobody waits for it any more.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

struct StopOnDrop(Stop);

/// A reader that fails once the work is to stop.
pub struct Stoppable<'a, R>(R, &'a Stop);

pub async fn run<T: Send + 'static>(
    work: impl FnOnce(Stop) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let waiting = StopOnDrop(Stop::default());
    let stop = waiting.0.clone();
    tokio::task::spawn_blocking(|| work(stop)).await.map_err(|_| "The tool failed unexpectedly. Try another way.")?
}

impl Stop {
    pub fn check(&self) -> io::Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(io::Error::other("the call was stopped")) } else { Ok(()) }
    }

    pub fn watch<R: Read>(&self, reader: R) -> Stoppable<'_, R> {
        Stoppable(reader, self)
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn dropping_the_call_ends_an_endless_read() {
        let ((start, started), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let call = run(move |stop| {
            start.send(()).unwrap();
            end.send(io::copy(&mut stop.watch(io::repeat(0)), &mut io::sink())).unwrap();
            Ok(())
        });
        tokio::select! {
            _ = call => panic!("the read ended by itself"),
            _ = started => {}
        }
        assert_eq!(ended.await.unwrap().unwrap_err().to_string(), "the call was stopped");
    }
}
