//! The runtime's own files for a conversation, from which the transcript catches up after a crash.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;

use super::events::{self, RuntimeEvent};
use super::frames;
use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::records::{Binding, Turn, Utterance};

fn folder(binding: &Binding) -> PathBuf {
    binding.home.join("session-state").join(binding.runtime_id.as_str())
}

/// The messages logged while the turn ran, with their times. The log knows nothing of Hangar's turns but the clock.
pub fn messages_during(binding: &Binding, turn: &Turn) -> Result<Vec<(Timestamp, Utterance)>> {
    let path = folder(binding).join("events.jsonl");
    let doing = format!("cannot read {}", path.display());
    if !path.is_file() {
        return Ok(Vec::new());
    }
    let log = File::open(&path).or_problem(Code::StorageFailed, &doing)?;
    // The runtime writes whole milliseconds.
    let millisecond = |time: Option<Timestamp>| time.map_or(i64::MAX, Timestamp::as_millisecond);
    let during = millisecond(turn.started_at)..=millisecond(turn.finished_at);
    let mut messages = Vec::new();
    for line in BufReader::new(log).split(b'\n') {
        let line = line.or_problem(Code::StorageFailed, &doing)?;
        // A crash can tear a line, which then does not parse.
        if frames::peek(&line, r#"{"type":""#).is_none_or(events::is_wanted)
            && let Ok(event) = frames::parse::<RuntimeEvent>(&line)
            && during.contains(&event.timestamp.as_millisecond())
        {
            messages.extend(event.utterance(&turn.id).map(|message| (event.timestamp, message)));
        }
    }
    Ok(messages)
}

/// Whether the log is whole, and reaches as far as the event `last_answer`. The runtime resumes a damaged one without
/// a word, and with only what it could read. It copes with a last line that a crash tore.
pub fn is_intact(binding: &Binding, last_answer: Option<&str>) -> bool {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
    }
    let Ok(log) = File::open(folder(binding).join("events.jsonl")) else { return false };
    let (mut reached, mut torn) = (last_answer.is_none(), false);
    for line in BufReader::new(log).split(b'\n') {
        let (Ok(line), false) = (line, torn) else { return false };
        match frames::parse::<Entry>(&line) {
            Ok(entry) => reached |= last_answer == Some(&entry.id),
            Err(_) => torn = true,
        }
    }
    reached
}

pub fn remove(binding: &Binding) -> Result<()> {
    let lock = binding.home.join(format!("session-state/.session-operation-locks/{}.lock", binding.runtime_id));
    // The lock file is empty, and may never have been made.
    std::fs::remove_file(lock).ok();
    files::remove_tree(&folder(binding))
}
