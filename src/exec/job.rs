//! A launched command from start to end: its deadline, its input and its output.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::output::Output;
use super::{Process, Running};
use crate::secret::Secrets;

const CHUNK_BYTES: usize = 64 << 10;
/// How long to read on after the end, in case a process outside the command holds its output open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    TimedOut(Duration),
    Stopped,
    /// The launcher cannot say how it ended.
    Lost,
}

/// Dropping it stops the command.
pub struct Job {
    input: tokio::sync::Mutex<Option<Box<dyn AsyncWrite + Send + Unpin>>>,
    output: Arc<Mutex<Output>>,
    ending: watch::Receiver<Option<Ending>>,
    stop: CancellationToken,
}

impl Job {
    pub fn watch(running: Running, limit: Duration, secrets: Secrets) -> Self {
        let Running { input, output: source, process } = running;
        let (output, stop) = (Arc::new(Mutex::new(Output::new(secrets))), CancellationToken::new());
        let (announce, ending) = watch::channel(None);
        let mut reader = tokio::spawn(collect(source, output.clone()));
        let (collected, stopped) = (output.clone(), stop.clone());
        tokio::spawn(async move {
            let ending = see_out(process, limit, stopped).await;
            timeout(LAST_OUTPUT, &mut reader).await.ok();
            reader.abort();
            collected.lock().close();
            announce.send_replace(Some(ending));
        });
        Self { input: Some(input).into(), output, ending, stop }
    }

    /// None while it runs.
    pub fn ending(&self) -> Option<Ending> {
        *self.ending.borrow()
    }

    pub async fn ended(&self) -> Ending {
        self.ending.clone().wait_for(Option::is_some).await.ok().and_then(|ending| *ending).unwrap_or(Ending::Lost)
    }

    /// Drops `held` when the command has ended, whether or not anyone asks after it.
    pub fn keep(&self, held: impl Send + 'static) {
        let mut ending = self.ending.clone();
        tokio::spawn(async move {
            ending.wait_for(Option::is_some).await.ok();
            drop(held);
        });
    }

    /// Stops the command if `signal` comes before its end.
    pub fn stop_at(&self, signal: impl Future<Output = ()> + Send + 'static) {
        let stop = self.stop.clone();
        tokio::spawn(async move {
            stop.run_until_cancelled(signal).await;
            stop.cancel();
        });
    }

    pub fn take_output(&self) -> String {
        self.output.lock().take()
    }

    pub async fn write(&self, text: &str) -> io::Result<()> {
        self.input.lock().await.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(text.as_bytes()).await
    }

    pub async fn close_input(&self) {
        self.input.lock().await.take();
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn see_out(mut process: Box<dyn Process>, limit: Duration, stop: CancellationToken) -> Ending {
    let ending = tokio::select! {
        code = process.wait() => return code.map_or(Ending::Lost, Ending::Exited),
        () = sleep(limit) => Ending::TimedOut(limit),
        () = stop.cancelled() => Ending::Stopped,
    };
    process.stop();
    process.wait().await.map_or(Ending::Lost, |_| ending)
}

async fn collect(mut source: impl AsyncRead + Unpin, output: Arc<Mutex<Output>>) {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    while let Ok(1..) = source.read_buf(&mut chunk).await {
        output.lock().push(&chunk);
        chunk.clear();
        // A command that prints without pause must not take the actors' thread.
        sleep(Duration::from_millis(1)).await;
    }
}
