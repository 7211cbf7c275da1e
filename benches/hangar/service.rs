//! Hangar as a user has it: the real binary with its default settings, driven over HTTP.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use reqwest::{Client, Method};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::chat::{self, Chat, TOKEN};
use crate::model::Model;
use crate::rig::{ANSWER, Side, scratch_folder};
use crate::runtime::runtime_path;

pub struct Service {
    pub startup: Duration,
    child: Child,
    client: Client,
    url: String,
    folder: TempDir,
}

pub fn settings(model_url: &str) -> Value {
    json!({
        "agents": { "defaults": { "model": "instant/model" } },
        "models": { "providers": { "instant": {
            "baseUrl": model_url,
            "api": "openai-completions",
            "request": { "allowPrivateNetwork": true },
            "models": [{ "id": "model" }],
        } } },
        "runtime": { "path": runtime_path() },
    })
}

fn hangar_in(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hangar"));
    command
        .args(arguments.split(' '))
        .env_clear()
        .env("HOME", folder)
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .envs([("HANGAR_CONFIG", folder.join("hangar.json5")), ("HANGAR_STATE_DIR", folder.join("state"))])
        .env("HANGAR_TOKEN", TOKEN)
        .env("CONTAINERS_CONF", crate::containers::CONTAINERS_CONF)
        .kill_on_drop(true);
    command
}

impl Service {
    pub async fn start(model: &Model) -> Self {
        Self::start_with(model, json!({})).await
    }

    /// With more top-level sections, and `agents.entries`, in its configuration.
    pub async fn start_with(model: &Model, mut sections: Value) -> Self {
        let folder = scratch_folder();
        let mut usual = settings(&model.base_url());
        if let Some(entries) = sections["agents"].get_mut("entries") {
            usual["agents"]["entries"] = entries.take();
        }
        sections.as_object_mut().unwrap().append(usual.as_object_mut().unwrap());
        fs::write(folder.path().join("hangar.json5"), sections.to_string()).unwrap();
        Self::start_in(folder).await
    }

    pub async fn restart(self) -> Self {
        Self::start_in(self.stop().await).await
    }

    /// On the configuration and state that [`Self::stop`] left.
    pub async fn start_in(folder: TempDir) -> Self {
        let [state, log] = ["state", "log"].map(|name| folder.path().join(name));
        let client = chat::client();
        let mut command = hangar_in(folder.path(), "serve --listen 127.0.0.1:0");
        command.stderr(fs::File::create(&log).unwrap());

        let began = Instant::now();
        let child = command.spawn().expect("hangar starts");
        let url = loop {
            if let Ok(url) = fs::read_to_string(state.join("url")) {
                let ready = client.get(format!("{}/readyz", url.trim())).send().await;
                if ready.is_ok_and(|answer| answer.status() == 200) {
                    break url.trim().into();
                }
            }
            let patient = began.elapsed() < Duration::from_secs(30);
            assert!(patient, "not ready:\n{}", fs::read_to_string(&log).unwrap());
            // Tokio's timer would round this up to whole milliseconds.
            std::thread::sleep(Duration::from_micros(500));
        };
        Self { startup: began.elapsed(), child, client, url, folder }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("Hangar is running")
    }

    pub async fn stop(mut self) -> TempDir {
        let pid = rustix::process::Pid::from_raw(self.pid().cast_signed()).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        self.child.wait().await.unwrap();
        self.folder
    }

    pub fn chat(&self) -> Chat {
        Chat::new(&self.url, "main")
    }

    pub async fn open(&self, path: &str) -> reqwest::Response {
        self.open_as(TOKEN, path).await
    }

    /// Reads a whole reply, and drops it.
    pub async fn fetch(&self, token: &str, path: &str) {
        self.open_as(token, path).await.bytes().await.unwrap();
    }

    async fn open_as(&self, token: &str, path: &str) -> reqwest::Response {
        let answer = self.client.get(format!("{}{path}", self.url)).bearer_auth(token).send().await;
        answer.and_then(reqwest::Response::error_for_status).expect("Hangar answers")
    }

    /// A call that must succeed. A reply that is not JSON reads as null.
    pub async fn call(&self, method: Method, path: &str, json: &str) -> Value {
        let request = self.client.request(method, format!("{}{path}", self.url)).bearer_auth(TOKEN);
        let answer = request.header("content-type", "application/json").body(json.to_owned()).send().await.unwrap();
        let (status, body) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{path}: {body}");
        serde_json::from_str(&body).unwrap_or_default()
    }

    /// A command of `hangar` that must succeed.
    pub async fn command(&self, arguments: &str) {
        let output = hangar_in(self.folder.path(), arguments).output().await.unwrap();
        assert!(output.status.success(), "hangar {arguments}: {output:?}");
    }

    pub async fn session_in(&self, folder: &Path) -> String {
        self.create_session(json!({ "workspacePath": folder })).await
    }

    /// Runs a turn, and returns its answer.
    pub async fn say(&self, session: &str, prompt: &str) -> String {
        let turn = self.post(&format!("/v1/sessions/{session}/turns?wait=true"), json!({ "prompt": prompt })).await;
        assert_eq!(turn["status"], "completed", "{turn}");
        turn["text"].as_str().unwrap_or_default().into()
    }

    /// A metric that has no labels.
    pub async fn metric(&self, name: &str) -> f64 {
        let metrics = self.open("/metrics").await.text().await.expect("text");
        metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
    }

    pub async fn create_session(&self, body: Value) -> String {
        let session = self.post("/v1/sessions", body).await;
        session["id"].as_str().unwrap_or_else(|| panic!("{session}")).into()
    }

    pub async fn get(&self, path: &str) -> Value {
        let answer = self.client.get(format!("{}{path}", self.url)).bearer_auth(TOKEN).send().await;
        answer.expect("Hangar answers").json().await.expect("JSON")
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        let request = self.client.post(format!("{}{path}", self.url)).bearer_auth(TOKEN);
        let answer = request.json(&body).send().await.expect("Hangar answers");
        answer.json().await.expect("JSON")
    }
}

impl Side for Service {
    async fn session(&self) -> String {
        self.create_session(json!({})).await
    }

    async fn turn_with(&self, session: &str, prompt: &str) {
        assert_eq!(self.say(session, prompt).await, ANSWER);
    }
}
