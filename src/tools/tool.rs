//! What a tool is.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Call, TurnContext};
use crate::error::Problem;
use crate::records::SessionId;

/// A tool runs on the actors' thread, so it sends blocking work off it. A call is stopped by dropping its future.
#[async_trait(?Send)]
pub trait Tool {
    fn spec(&self) -> &ToolSpec;

    /// Whether this turn can use the tool at all, policy aside.
    fn is_offered(&self, _turn: &TurnContext) -> bool {
        true
    }

    /// Whether this call needs a person's consent. It changes nothing, and an error refuses the call.
    async fn clearance(&self, _turn: &TurnContext, _arguments: &Value) -> Result<Clearance, ToolError> {
        Ok(Clearance::Granted)
    }

    async fn run(&self, call: &Call<'_>, arguments: Value) -> ToolResult;

    /// Ends whatever the tool has left running for a session, after an abort or before a deletion.
    async fn release(&self, _session: &SessionId) {}
}

/// A tool as the model and the policy see it.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
    pub group: Group,
    pub effect: Effect,
}

impl ToolSpec {
    pub fn new(name: &str, group: Group, effect: Effect, description: &str, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters, group, effect }
    }

    /// Whether all that it does is wait for a person, a session or other calls.
    pub fn only_waits(&self) -> bool {
        matches!(self.group, Group::People | Group::Meta)
            || self.group == Group::Sessions && self.effect != Effect::Reads
    }

    /// Whether a crash in the middle of it leaves an unknown outcome.
    pub fn has_effects(&self) -> bool {
        self.effect != Effect::Reads && !self.only_waits()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Group {
    Fs,
    Runtime,
    Web,
    Sessions,
    Github,
    /// `ask_user`.
    People,
    /// MCP and HTTP tools, from the configuration.
    External,
    /// The tools that reach other tools. They have no power of their own.
    Meta,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Repeating it is harmless, so it runs with no record of intent, and beside other such calls.
    Reads,
    /// Its job is to change the workspace's files.
    WritesFiles,
    /// Anything else that must not happen twice.
    Acts,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Clearance {
    Granted,
    Ask {
        /// For the person who decides.
        reason: String,
        remember: Remember,
    },
}

/// What a consent covers besides this call.
#[derive(Clone, Debug, PartialEq)]
pub enum Remember {
    Nothing,
    /// `allow-always` covers this exact subject, such as a command, under this launcher.
    IfAlways {
        subject: String,
        launcher: String,
    },
    /// As well, any consent covers this subject, such as a host, for the rest of the session.
    ForSession {
        subject: String,
    },
}

pub type ToolResult = Result<ToolOutput, ToolError>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }
}

/// Written for a model: what went wrong, and what to try next.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolError(pub String);

impl From<String> for ToolError {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for ToolError {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<Problem> for ToolError {
    fn from(problem: Problem) -> Self {
        Self(format!("{}. {}", problem.detail, problem.hint))
    }
}

/// Reads a call's arguments, with an error that names the bad one.
pub fn arguments<T: DeserializeOwned>(value: &Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| format!("Bad arguments: {error}. Correct them and call again.").into())
}
