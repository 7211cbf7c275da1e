//! Lines from standard input, which a prompt and a turn's questions take in turn.

use std::io::{self, stdin};

use tokio::sync::mpsc;

use crate::error::{Code, OrProblem, Result};

/// Opened at its first use, so that a command which asks nothing leaves its input alone.
#[derive(Default)]
pub struct Keyboard(Option<mpsc::Receiver<io::Result<String>>>);

impl Keyboard {
    fn lines(&mut self) -> &mut mpsc::Receiver<io::Result<String>> {
        self.0.get_or_insert_with(|| {
            let (lines, keyboard) = mpsc::channel(1024);
            std::thread::spawn(move || stdin().lines().try_for_each(|line| lines.blocking_send(line)));
            keyboard
        })
    }

    /// None once the input is closed.
    pub async fn line(&mut self) -> Result<Option<String>> {
        self.lines().recv().await.transpose().or_problem(Code::InvalidRequest, "cannot read standard input")
    }

    pub fn discard_typed(&mut self) {
        while self.lines().try_recv().is_ok() {}
    }
}
