//! A client command's result on standard output: words for a person, or one line of JSON for a program.

use std::io::{Write, stdout};

use clap::Args;
use serde::Serialize;

use super::client::printable;
use crate::error::Result;

#[derive(Args, Clone, Copy, Default)]
pub struct Output {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn show<T: Serialize>(self, result: &T, in_words: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string(result)? } else { printable(&in_words(result)) };
        if !text.is_empty() {
            // A closed pipe means that the reader has had enough.
            writeln!(stdout(), "{text}").ok();
        }
        Ok(())
    }

    pub fn list<T: Serialize>(self, items: &[T], in_words: impl Fn(&T) -> String) -> Result<()> {
        self.show(&items, |items| items.iter().map(in_words).collect::<Vec<_>>().join("\n"))
    }

    /// For a command whose success is all that there is to say.
    pub fn done(self) -> Result<()> {
        self.show(&serde_json::Map::new(), |_| String::new())
    }
}
