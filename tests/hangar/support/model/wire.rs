//! The three dialects that the fake speaks. A request's path chooses one.

use serde_json::{Value, json};

use super::reply::{INPUT_TOKENS, OUTPUT_TOKENS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Completions,
    Responses,
    Messages,
}

/// One step of an answer, in no dialect.
pub enum Part {
    Text(String),
    Call { id: String, name: String, arguments: String },
    Error(String),
    End,
}

impl Wire {
    pub fn of(path: &str) -> Self {
        match path.rsplit('/').next() {
            Some("responses") => Self::Responses,
            Some("messages") => Self::Messages,
            _ => Self::Completions,
        }
    }

    /// Each message's role and text, with the roles of chat completions.
    pub fn messages(self, body: &Value) -> Vec<(&str, &str)> {
        fn text(content: &Value) -> &str {
            content.as_str().or(content[0]["text"].as_str()).unwrap_or_default()
        }
        let (system, list) = match self {
            Self::Completions => (None, &body["messages"]),
            Self::Responses => (body.get("instructions"), &body["input"]),
            Self::Messages => (body.get("system"), &body["messages"]),
        };
        let mut messages = Vec::from_iter(system.map(|system| ("system", text(system))));
        for message in list.as_array().into_iter().flatten() {
            let (role, content) = (message["role"].as_str().unwrap_or("assistant"), &message["content"]);
            match content.as_array().filter(|_| self == Self::Messages) {
                Some(blocks) => messages.extend(blocks.iter().map(|block| match block["type"].as_str() {
                    Some("tool_result") => ("tool", text(&block["content"])),
                    _ => (role, text(&block["text"])),
                })),
                None if message["type"] == "function_call_output" => messages.push(("tool", text(&message["output"]))),
                None => messages.push((role, text(content))),
            }
        }
        messages
    }
}

/// Turns parts into events. An answer is either text or tool calls.
pub struct Writer {
    wire: Wire,
    begun: bool,
    text: Option<String>,
    calls: Vec<Value>,
}

impl Writer {
    pub fn new(wire: Wire) -> Self {
        Self { wire, begun: false, text: None, calls: Vec::new() }
    }

    pub fn write(&mut self, part: Part) -> String {
        let events = match self.wire {
            Wire::Completions => return self.completions(part),
            Wire::Responses => self.responses(part),
            Wire::Messages => self.messages(part),
        };
        self.begun = true;
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
    }

    fn completions(&mut self, part: Part) -> String {
        const HEAD: &str = r#"data: {"id":"fake","object":"chat.completion.chunk","model":"fake""#;
        let delta = match part {
            Part::Text(text) => json!({ "role": "assistant", "content": text }),
            Part::Call { id, name, arguments } => {
                let function = json!({ "name": name, "arguments": arguments });
                self.calls
                    .push(json!({ "index": self.calls.len(), "id": id, "type": "function", "function": function }));
                json!({ "role": "assistant", "tool_calls": [self.calls.last()] })
            }
            Part::Error(message) => return format!("data: {}\n\n", json!({ "error": { "message": message } })),
            Part::End => {
                let (why, total) = (self.by_calls("stop", "tool_calls"), INPUT_TOKENS + OUTPUT_TOKENS);
                return format!(
                    "{HEAD},\"choices\":[{{\"index\":0,\"delta\":{{}},\"finish_reason\":\"{why}\"}}],\
                     \"usage\":{{\"prompt_tokens\":{INPUT_TOKENS},\"completion_tokens\":{OUTPUT_TOKENS},\
                     \"total_tokens\":{total}}}}}\n\ndata: [DONE]\n\n"
                );
            }
        };
        format!("{HEAD},\"choices\":[{{\"index\":0,\"delta\":{delta}}}]}}\n\n")
    }

    fn responses(&mut self, part: Part) -> Vec<Value> {
        let response =
            |status| json!({ "id": "resp", "object": "response", "model": "fake", "status": status, "output": [] });
        let said = |content| json!({ "type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content });
        let content = |text: &str| json!({ "type": "output_text", "text": text, "annotations": [] });
        let item = |step, index, item: &Value| json!({ "type": format!("response.output_item.{step}"), "output_index": index, "item": item });
        let in_text = |kind, key: &str, value| json!({ "type": kind, "item_id": "msg", "output_index": 0, "content_index": 0, key: value });
        let mut events = Vec::new();
        if !self.begun {
            events.push(json!({ "type": "response.created", "response": response("in_progress") }));
        }
        match part {
            Part::Text(text) => {
                if self.text.is_none() {
                    events.push(item("added", 0, &said(json!([]))));
                    events.push(in_text("response.content_part.added", "part", content("")));
                }
                self.text.get_or_insert_default().push_str(&text);
                events.push(in_text("response.output_text.delta", "delta", text.into()));
            }
            Part::Call { id, name, arguments } => {
                let call = json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments });
                events.extend(["added", "done"].map(|step| item(step, self.calls.len(), &call)));
                self.calls.push(call);
            }
            Part::Error(message) => events.push(json!({ "type": "error", "code": "server_error", "message": message })),
            Part::End => {
                let text = self.text.as_ref().map(|text| said(json!([content(text)])));
                events.extend(text.iter().map(|text| item("done", 0, text)));
                let mut whole = response("completed");
                whole["output"] = text.into_iter().chain(self.calls.drain(..)).collect();
                whole["usage"] = json!({ "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS });
                events.push(json!({ "type": "response.completed", "response": whole }));
            }
        }
        events
    }

    fn messages(&mut self, part: Part) -> Vec<Value> {
        let index = self.calls.len();
        let start = |block| json!({ "type": "content_block_start", "index": index, "content_block": block });
        let delta = |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        let stop = json!({ "type": "content_block_stop", "index": index });
        let mut events = Vec::new();
        if !self.begun {
            // This API counts cached tokens apart from the rest of the input.
            let usage = json!({ "input_tokens": INPUT_TOKENS - 3, "cache_read_input_tokens": 3, "output_tokens": 1 });
            let message = json!({ "id": "msg", "type": "message", "role": "assistant", "model": "fake", "content": [], "usage": usage });
            events.push(json!({ "type": "message_start", "message": message }));
        }
        match part {
            Part::Text(text) => {
                if self.text.replace(String::new()).is_none() {
                    events.push(start(json!({ "type": "text", "text": "" })));
                }
                events.push(delta(json!({ "type": "text_delta", "text": text })));
            }
            Part::Call { id, name, arguments } => {
                let call = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
                events.extend([
                    start(call.clone()),
                    delta(json!({ "type": "input_json_delta", "partial_json": arguments })),
                    stop,
                ]);
                self.calls.push(call);
            }
            Part::Error(message) => {
                events.push(json!({ "type": "error", "error": { "type": "api_error", "message": message } }))
            }
            Part::End => {
                events.extend(self.text.is_some().then_some(stop));
                let why = json!({ "stop_reason": self.by_calls("end_turn", "tool_use") });
                events.push(
                    json!({ "type": "message_delta", "delta": why, "usage": { "output_tokens": OUTPUT_TOKENS } }),
                );
                events.push(json!({ "type": "message_stop" }));
            }
        }
        events
    }

    fn by_calls(&self, without: &'static str, with: &'static str) -> &'static str {
        if self.calls.is_empty() { without } else { with }
    }
}
