//! Sessions and turns, in the words that the stories use.

use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

use super::events::Events;
use super::{Api, text};

pub struct Session {
    pub id: String,
    pub workspace: PathBuf,
    api: Api,
}

/// A turn as it was when last read.
pub struct Turn {
    pub id: String,
    pub json: Value,
    path: String,
    api: Api,
}

impl Api {
    pub async fn session(&self) -> Session {
        self.session_with(json!({})).await
    }

    pub async fn session_with(&self, body: Value) -> Session {
        let session = self.post("/v1/sessions", body).await.expect(201);
        Session {
            id: text(&session["id"]).into(),
            workspace: text(&session["workspace"]["path"]).into(),
            api: self.clone(),
        }
    }
}

impl Session {
    pub fn seen_by(&self, api: &Api) -> Self {
        Self { id: self.id.clone(), workspace: self.workspace.clone(), api: api.clone() }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/v1/sessions/{}{rest}", self.id)
    }

    /// Sends a prompt and waits for its turn to end, in whatever way.
    pub async fn ask(&self, prompt: &str) -> Turn {
        let path = self.path("/turns?wait=true");
        self.turn(self.api.post(&path, json!({ "prompt": prompt })).await.expect(200))
    }

    /// Sends a prompt, expects its turn to complete, and returns the answer.
    pub async fn say(&self, prompt: &str) -> String {
        self.ask(prompt).await.is("completed").text().into()
    }

    /// Has the model call a tool, and waits until the turn has ended or waits for a person.
    pub async fn call(&self, tool: &str, arguments: Value) -> Turn {
        self.ask(&format!("call {}", json!([[tool, arguments]]))).await
    }

    /// What the model is told by a call that needs no person.
    pub async fn result_of(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).await.is("completed").text().into()
    }

    /// Sends a prompt and does not wait.
    pub async fn submit(&self, prompt: &str) -> Turn {
        self.submit_with(json!({ "prompt": prompt })).await
    }

    pub async fn submit_with(&self, body: Value) -> Turn {
        self.turn(self.api.post(&self.path("/turns"), body).await.expect(202))
    }

    /// The turn that was aborted, or null.
    pub async fn abort(&self) -> Value {
        self.api.post(&self.path("/abort"), json!({})).await.expect(200)["turn"].take()
    }

    pub async fn turns(&self) -> Vec<Value> {
        self.api.list(&self.path("/turns?limit=1000")).await
    }

    pub async fn transcript(&self) -> Vec<Value> {
        self.api.list(&self.path("/transcript?limit=1000")).await
    }

    /// The transcript as lines of `role: content`.
    pub async fn lines(&self) -> Vec<String> {
        let line = |item: &Value| format!("{}: {}", text(&item["role"]), text(&item["content"]));
        self.transcript().await.iter().map(line).collect()
    }

    pub async fn events(&self) -> Events {
        Events::open(self.api.request(Method::GET, &self.path("/events"))).await
    }

    pub async fn events_after(&self, cursor: u64) -> Events {
        let request = self.api.request(Method::GET, &self.path("/events"));
        Events::open(request.header("last-event-id", cursor)).await
    }

    fn turn(&self, json: Value) -> Turn {
        let id = text(&json["id"]).to_owned();
        let path = self.path(&format!("/turns/{id}"));
        Turn { id, json, path, api: self.api.clone() }
    }
}

impl Turn {
    pub async fn now(&self) -> Self {
        self.with(self.api.get(&self.path).await.expect(200))
    }

    pub async fn ended(&self) -> Self {
        self.with(self.api.get(&format!("{}?wait=true", self.path)).await.expect(200))
    }

    /// The path of the approval or question that the turn waits on.
    #[track_caller]
    pub fn wait_path(&self) -> String {
        let waiting_on = &self.is("waiting").json["waitingOn"];
        format!("/v1/{}s/{}", text(&waiting_on["kind"]), text(&waiting_on["id"]))
    }

    /// Decides its approval, and waits until it has ended or waits again.
    pub async fn decide(&self, decision: &str) -> Self {
        self.api.post(&format!("{}/decision", self.wait_path()), json!({ "decision": decision })).await.expect(200);
        self.ended().await
    }

    pub async fn cancel(&self) -> Self {
        let answer = self.api.post(&format!("{}/cancel", self.path), json!({})).await;
        self.with(answer.expect(200)["turn"].take())
    }

    pub fn text(&self) -> &str {
        text(&self.json["text"])
    }

    #[track_caller]
    pub fn is(&self, status: &str) -> &Self {
        assert_eq!(self.json["status"], status, "error: {}", self.json["error"]);
        self
    }

    /// Expects an error with this code, and returns its detail and hint.
    #[track_caller]
    pub fn because(&self, code: &str) -> String {
        let error = &self.json["error"];
        assert_eq!(error["code"], code, "{error}");
        format!("{} {}", text(&error["detail"]), text(&error["hint"]))
    }

    fn with(&self, json: Value) -> Self {
        Self { id: self.id.clone(), json, path: self.path.clone(), api: self.api.clone() }
    }
}
