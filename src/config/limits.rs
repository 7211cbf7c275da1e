//! The limits on requests and turns.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::allowance::RoleLimits;
use crate::error::{Code, Result};
use crate::records::{Attachment, ToolChoice};

const MOST_ATTACHMENTS: usize = 32;
const LONGEST_NAME: usize = 1024;
/// Each pattern is compared with every tool, on the actors' thread.
const MOST_TOOL_PATTERNS: usize = 256;
const LONGEST_TOOL_PATTERN: usize = 128;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Limits {
    /// The longest prompt.
    pub prompt_bytes: NonZeroUsize,
    /// For all of a turn's attachments together.
    pub attachment_bytes: usize,
    /// For each session.
    pub queued_turns: NonZeroU32,
    /// For all sessions together.
    pub running_turns: NonZeroU32,
    /// Being answered at once, for each person. By default 32 for full writers, and 4 for others.
    pub(super) side_questions: Option<NonZeroU32>,
    /// For each person but the owner. By default 12,000 for full writers, and 1,200 for others.
    pub(super) requests_per_minute: Option<NonZeroU32>,
    /// Requests that change something, for each person but the owner. By default 3,000 for full writers, and 120 for others.
    pub(super) writes_per_minute: Option<NonZeroU32>,
    /// Other limits for the people of a role, by its name.
    pub(super) roles: BTreeMap<String, RoleLimits>,
    /// For all sessions together.
    pub running_publications: NonZeroU16,
    /// Containers that run at once.
    pub sandboxes: NonZeroUsize,
    /// The sessions that one turn may spawn.
    pub children_per_turn: u32,
    /// How deeply spawned sessions may nest.
    pub child_depth: u32,
    /// Past it, new work is refused as on a full disk.
    pub database_bytes: Option<NonZeroU64>,
    /// A turn that says nothing for this long fails.
    pub silence_seconds: Seconds,
    /// How long SIGTERM waits for running turns.
    pub shutdown_grace_seconds: Seconds,
    /// How long a temporary session is kept after its turn.
    pub temporary_session_seconds: Seconds,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            prompt_bytes: const { NonZeroUsize::new(1 << 20).unwrap() },
            attachment_bytes: 20 << 20,
            queued_turns: const { NonZeroU32::new(100).unwrap() },
            running_turns: const { NonZeroU32::new(1024).unwrap() },
            side_questions: None,
            requests_per_minute: None,
            writes_per_minute: None,
            roles: BTreeMap::new(),
            running_publications: const { NonZeroU16::new(8).unwrap() },
            sandboxes: const { NonZeroUsize::new(32).unwrap() },
            children_per_turn: 8,
            child_depth: 2,
            database_bytes: None,
            silence_seconds: Seconds::of(600),
            shutdown_grace_seconds: Seconds::of(25),
            temporary_session_seconds: Seconds::of(3600),
        }
    }
}

impl Limits {
    pub fn check_prompt(&self, prompt: &str) -> Result<()> {
        self.check_text("prompt", prompt)
    }

    pub fn check_question(&self, question: &str) -> Result<()> {
        self.check_text("question", question)
    }

    pub fn check_instructions(&self, instructions: &str) -> Result<()> {
        self.check_text("instructions", instructions)
    }

    fn check_text(&self, name: &str, text: &str) -> Result<()> {
        self.check_size(name, text)?;
        if text.trim().is_empty() {
            return Err(Code::InvalidRequest.because(format!("`{name}` is empty")));
        }
        Ok(())
    }

    /// For any text that a person gives the model.
    pub fn check_size(&self, name: &str, text: &str) -> Result<()> {
        let (size, limit) = (text.len(), self.prompt_bytes);
        if size > limit.get() {
            return Err(Code::PayloadTooLarge
                .because(format!("the {name} has {size} bytes, and `limits.promptBytes` is {limit}")));
        }
        Ok(())
    }

    pub fn check_name(field: &str, name: Option<&str>) -> Result<()> {
        if name.is_some_and(|name| name.len() > LONGEST_NAME) {
            return Err(Code::InvalidRequest.because(format!("`{field}` takes at most {LONGEST_NAME} bytes")));
        }
        Ok(())
    }

    pub fn check_tools(ToolChoice { allow, deny, .. }: &ToolChoice) -> Result<()> {
        let is_long = |pattern: &String| pattern.len() > LONGEST_TOOL_PATTERN;
        if allow.len() + deny.len() > MOST_TOOL_PATTERNS || allow.iter().chain(deny).any(is_long) {
            let detail = format!("`tools` takes at most {MOST_TOOL_PATTERNS} entries, of {LONGEST_TOOL_PATTERN} bytes");
            return Err(Code::InvalidRequest.because(detail));
        }
        Ok(())
    }

    pub fn check_attachments(&self, attachments: &[Attachment]) -> Result<()> {
        let (size, limit) = (attachments.iter().map(|file| file.content.len()).sum::<usize>(), self.attachment_bytes);
        if size > limit {
            return Err(Code::PayloadTooLarge
                .because(format!("the attachments have {size} bytes, and `limits.attachmentBytes` is {limit}")));
        }
        if attachments.len() > MOST_ATTACHMENTS {
            let detail = format!("a turn has at most {MOST_ATTACHMENTS} attachments");
            return Err(Code::PayloadTooLarge.because(detail).hint("Send the rest with another turn."));
        }
        Ok(())
    }

    /// Room for the largest prompt with every byte written as a six-byte JSON escape, and for the attachments in base64.
    pub fn body_bytes(&self) -> usize {
        let attachments = self.attachment_bytes.div_ceil(3).saturating_mul(4);
        self.prompt_bytes.get().saturating_mul(6).saturating_add(attachments).saturating_add(64 << 10)
    }
}

/// A length of time, written as a number of seconds that may have a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl Seconds {
    pub const fn of(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        match (0.0..=1e9).contains(&seconds) {
            true => Ok(Self(Duration::from_secs_f64(seconds))),
            false => Err("expected a number of seconds from 0 to 1000000000"),
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::config::Days;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_duration_is_refused_or_kept_and_can_be_added_to_the_clock(
            number in proptest::prop_oneof![proptest::num::f64::ANY, -1.0..4e4, 9e8..11e8],
        ) {
            let days = Days::try_from(number).map(|Days(length)| (length, number * 86_400.0));
            for (length, seconds) in [Seconds::try_from(number).map(|Seconds(length)| (length, number)), days].into_iter().flatten() {
                assert!((length.as_secs_f64() - seconds).abs() < 1e-6);
                assert!(Timestamp::now().checked_add(length).and(Timestamp::now().checked_sub(length)).is_ok());
            }
            assert_eq!(Seconds::try_from(number).is_ok(), (0.0..=1e9).contains(&number));
        }
    }
}
