//! A loaded conversation, and the calls that a turn makes on it.

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use crate::copilot::auth::Auth;
use crate::copilot::connection::Events;
use crate::copilot::events::Failure;
use crate::copilot::lease::Lease;
use crate::copilot::proxy::OpenRoute;
use crate::copilot::refusal;
use crate::error::{Code, Problem, Result};
use crate::messages::Core;
use crate::records::{Binding, Event, Turn};
use crate::store::{bindings, events};
use crate::tools::{ToolError, ToolOutput, ToolResult};

/// Fields drop in order: the events and the route go before the lease lets the next turn in.
pub struct Conversation<'a> {
    pub events: Events,
    pub provider: ProviderLink,
    pub lease: Lease,
    pub core: &'a Core,
    pub turn: &'a Turn,
    pub first_prompt: String,
    /// They go with the first prompt.
    pub attachments: Vec<Value>,
    pub auth: Auth,
    /// Copilot has answered 429, and no call has passed since.
    pub rate_limited: bool,
    /// A new conversation's binding, and why it replaces one that had a history.
    pub unbound: Option<(Binding, Option<String>)>,
}

/// The route to a custom provider. The Copilot subscription has none.
pub struct ProviderLink(pub Option<OpenRoute>);

impl ProviderLink {
    pub async fn lasting_fault(&mut self) -> Option<Problem> {
        self.0.as_mut()?.lasting_fault().await
    }
}

/// The answer to one of the runtime's requests, with that request's id.
pub enum Response {
    Tool(String, ToolResult),
    Permission(String, bool),
}

impl Conversation<'_> {
    /// Sends the turn's own prompt.
    pub fn begin(&mut self) -> Sending {
        let prompt = std::mem::take(&mut self.first_prompt);
        self.send(&prompt, "enqueue")
    }

    pub fn steer(&mut self, prompt: &str) -> Sending {
        self.send(prompt, "immediate")
    }

    fn send(&mut self, prompt: &str, mode: &str) -> Sending {
        self.lease.begin_work();
        let mut params = json!({ "prompt": prompt, "mode": mode });
        if !self.attachments.is_empty() {
            params["attachments"] = std::mem::take(&mut self.attachments).into();
        }
        Box::pin(self.lease.call("session.send", params))
    }

    pub fn respond(&mut self, response: Response) -> Sending {
        let (method, id, result) = match response {
            Response::Tool(id, result) => ("session.tools.handlePendingToolCall", id, tool_result(result)),
            Response::Permission(id, permitted) => {
                let kind = if permitted { "approve-once" } else { "reject" };
                ("session.permissions.handlePendingPermissionRequest", id, json!({ "kind": kind }))
            }
        };
        Box::pin(self.lease.call(method, json!({ "requestId": id, "result": result })))
    }

    /// Makes a new conversation the session's own. It waits for the first prompt to be taken, since that holds the seed.
    pub async fn bind(&mut self) {
        let Some((binding, reason)) = self.unbound.take() else { return };
        self.lease.mark_bound();
        let (session, turn_id) = (self.turn.session_id.clone(), self.turn.id.clone());
        let bind = self.core.db.write_surely(move |tx| {
            bindings::add(tx, &session, &binding)?;
            reason.iter().try_for_each(|reason| {
                events::append(tx, &session, &Event::SessionRebound { turn_id: &turn_id, reason })
            })
        });
        bind.await;
    }

    /// Leaves the idle conversation loaded for the next turn.
    pub fn end(mut self) {
        self.lease.come_to_rest();
    }

    /// The runtime would retry a rate limit for over half a minute. It gets one try.
    pub fn call_failed(&mut self, call: &Value) -> Result<()> {
        if call["status"] != 429 || !std::mem::replace(&mut self.rate_limited, true) {
            return Ok(());
        }
        let said = call["error"].as_str().unwrap_or_default();
        let body: Value = serde_json::from_str(said).unwrap_or_default();
        let message = body["message"].as_str().unwrap_or(said).into();
        Err(self.explain(Failure { status_code: Some(429), ..Failure::saying(message) }))
    }

    /// The proxy has seen what the provider really said, where the runtime has only seen the proxy.
    pub fn explain(&mut self, failure: Failure) -> Problem {
        let message = self.core.secrets.mask(self.lease.route().mask(failure.message));
        let refused = || refusal::explain(Code::RuntimeError.because(message), failure.status_code, &self.auth);
        self.provider.0.as_ref().and_then(OpenRoute::last_fault).unwrap_or_else(refused)
    }
}

type Sending = LocalBoxFuture<'static, Result<Value>>;

fn tool_result(result: ToolResult) -> Value {
    match result {
        Ok(ToolOutput { text, images }) => {
            let images = images
                .iter()
                .map(|image| json!({ "type": "image", "mimeType": image.media_type, "data": image.base64 }));
            json!({ "resultType": "success", "textResultForLlm": text, "binaryResultsForLlm": Value::from_iter(images) })
        }
        Err(ToolError(text)) => json!({ "resultType": "failure", "textResultForLlm": text, "error": text }),
    }
}
