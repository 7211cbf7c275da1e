//! A chat completion request, and the turn that it stands for.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::copilot::prompt;
use crate::error::{Code, Problem, Result};
use crate::records::{AgentId, Attachment, NewAttachment, NewTurn, ReasoningEffort};

/// Sampling settings such as `temperature` are taken and ignored. Those that promise a form of answer are refused.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Chat {
    /// An agent.
    #[schema(examples("main"))]
    pub model: AgentId,
    /// The last one that is not a system message must be the user's.
    #[schema(min_items = 1)]
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// A name for a lasting session, which is the caller's own.
    pub user: Option<String>,
    reasoning_effort: Option<ChatEffort>,
    #[serde(flatten)]
    #[schema(ignore)]
    others: Map<String, Value>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ChatEffort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct ChatMessage {
    role: ChatRole,
    content: Option<ChatContent>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ChatRole {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "expected a string, or parts of the type `text`, `image_url` or `file` with their content"
)]
enum ChatContent {
    Text(String),
    Parts(Vec<ChatPart>),
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ChatPart {
    Text { text: String },
    Refusal { refusal: String },
    ImageUrl { image_url: ChatImage },
    File { file: ChatFile },
}

#[derive(Serialize, Deserialize, ToSchema)]
struct ChatImage {
    /// A `data:` URL in base64.
    url: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct ChatFile {
    /// Base64, bare or as a `data:` URL.
    file_data: String,
    filename: Option<String>,
}

/// Whether the session has the conversation so far, or must be given it.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Known,
    Needed,
}

impl Chat {
    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn wants_usage_streamed(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    /// Refuses each parameter whose caller would take an ordinary answer for something that it is not.
    pub fn refuse_unsupported(&self) -> Result<()> {
        let calls_none =
            ["tool_choice", "function_call"].iter().any(|name| self.others.get(*name) == Some(&json!("none")));
        let is_unset = |value: &Value| [json!(null), json!(false), json!(""), json!([]), json!({})].contains(value);
        for (name, value) in self.others.iter().filter(|(_, value)| !is_unset(value)) {
            let why = match name.as_str() {
                "tools" | "functions" if !calls_none => "an agent runs its own tools, and never calls a client's",
                "tool_choice" | "function_call" if value != "none" && value != "auto" => {
                    "an agent chooses its own tools"
                }
                "web_search_options" => "an agent chooses its own tools",
                "n" if value != 1 => "a turn has one answer",
                "response_format" if value["type"] != "text" => "an agent answers in free text",
                "modalities" if *value != json!(["text"]) => "an agent answers in text",
                "audio" => "an agent answers in text",
                "stop" => "an answer is not cut at a sequence",
                "logprobs" | "top_logprobs" | "logit_bias" if value != 0 => "the runtime does not expose tokens",
                _ => continue,
            };
            return Err(Code::InvalidRequest
                .because(format!("`{name}` is not supported: {why}"))
                .hint("Leave it out."));
        }
        Ok(())
    }

    pub fn last_words(&self) -> String {
        let last = self.messages.iter().rfind(|message| message.role == ChatRole::User);
        last.map(ChatMessage::text).unwrap_or_default()
    }

    /// The user's messages since the last answer are the prompt.
    pub fn to_turn(&self, history: History) -> Result<NewTurn> {
        let is_system = |message: &&ChatMessage| matches!(message.role, ChatRole::System | ChatRole::Developer);
        let (system, spoken): (Vec<_>, Vec<_>) = self.messages.iter().partition(is_system);
        let answered = spoken.iter().rposition(|message| message.role != ChatRole::User).map_or(0, |last| last + 1);
        let (earlier, new) = spoken.split_at(answered);
        if new.is_empty() {
            return Err(invalid("the last of `messages` must be the user's"));
        }
        let mut attachments = Vec::new();
        let mut read = |message: &&ChatMessage| message.read(&mut attachments);
        let earlier = earlier.iter().filter(|_| history == History::Needed);
        let earlier =
            earlier.map(|message| Ok(prompt::line(message.role, &read(message)?))).collect::<Result<Vec<_>>>()?;
        let mut join =
            |messages: &[_]| Ok::<_, Problem>(messages.iter().map(&mut read).collect::<Result<Vec<_>>>()?.join("\n\n"));
        let (prompt, instructions) = (join(new)?, join(&system)?);
        if prompt.trim().is_empty() {
            return Err(invalid("the user's message is empty"));
        }
        Ok(NewTurn {
            prompt: if earlier.is_empty() { prompt } else { prompt::led_by(&earlier, &prompt) },
            instructions: (!instructions.trim().is_empty()).then_some(instructions),
            reasoning_effort: self.reasoning_effort.map(Into::into),
            attachments,
            ..NewTurn::default()
        })
    }
}

impl ChatMessage {
    fn text(&self) -> String {
        match &self.content {
            None => String::new(),
            Some(ChatContent::Text(text)) => text.clone(),
            Some(ChatContent::Parts(parts)) => parts.iter().filter_map(ChatPart::text).collect::<Vec<_>>().join("\n"),
        }
    }

    /// Its text, with a line that names each of the files that it adds to the attachments.
    fn read(&self, attachments: &mut Vec<Attachment>) -> Result<String> {
        let mut text = self.text();
        let Some(ChatContent::Parts(parts)) = &self.content else { return Ok(text) };
        for part in parts {
            let (name, data) = match part {
                ChatPart::Text { .. } | ChatPart::Refusal { .. } => continue,
                ChatPart::ImageUrl { image_url } => {
                    let remote = || invalid("an image must be a `data:` URL in base64, since Hangar fetches none");
                    (None, base64_in(&image_url.url).ok_or_else(remote)?)
                }
                ChatPart::File { file } => {
                    (file.filename.clone(), base64_in(&file.file_data).unwrap_or(&file.file_data))
                }
            };
            let name = name.unwrap_or_else(|| format!("attachment-{}", attachments.len() + 1));
            text += &format!("\n[Attached: {name}]");
            attachments.push(NewAttachment { name, data: data.into(), mime_type: None }.try_into().map_err(invalid)?);
        }
        Ok(text)
    }
}

impl ChatPart {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text { text } | Self::Refusal { refusal: text } => Some(text),
            Self::ImageUrl { .. } | Self::File { .. } => None,
        }
    }
}

impl From<ChatEffort> for ReasoningEffort {
    fn from(effort: ChatEffort) -> Self {
        match effort {
            ChatEffort::None | ChatEffort::Minimal | ChatEffort::Low => Self::Low,
            ChatEffort::Medium => Self::Medium,
            ChatEffort::High => Self::High,
            ChatEffort::Xhigh | ChatEffort::Max => Self::Xhigh,
        }
    }
}

fn base64_in(url: &str) -> Option<&str> {
    Some(url.strip_prefix("data:")?.split_once(";base64,")?.1)
}

fn invalid(why: impl Into<String>) -> Problem {
    Code::InvalidRequest.because(why)
}
