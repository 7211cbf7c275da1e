//! The floor: the bare runtime over raw JSON-RPC, through the least client that can drive it.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hangar::config::Config;
use hangar::copilot::auth::Auth;
use hangar::copilot::options::{self, SessionOptions};
use hangar::copilot::process::{ProcessSpec, empty_folder};
use memchr::memmem;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;

use crate::model::Request;
use crate::rig::{Side, scratch_folder};
use crate::runtime::runtime_path;

/// Who waits for what, by call id or by session id.
type Waiting = Arc<Mutex<HashMap<String, oneshot::Sender<()>>>>;

type Input = Arc<tokio::sync::Mutex<ChildStdin>>;

pub struct Floor {
    pub startup: Duration,
    child: Child,
    input: Input,
    waiting: Waiting,
    calls: AtomicU64,
    session_config: Value,
    _home: TempDir,
}

impl Floor {
    /// Sessions get the system prompt and the tools found in `like`, a request that Hangar made.
    pub async fn start(model_url: &str, like: &Request) -> Self {
        let home = scratch_folder();
        let session_config = session_config(model_url, like, &home);
        let mut command = Command::new(runtime_path());
        command
            .args(["--headless", "--no-auto-update", "--stdio", "--no-auto-login"])
            .env_clear()
            .envs([("HOME", home.path()), ("COPILOT_HOME", home.path())])
            .envs([("COPILOT_OFFLINE", "true"), ("COPILOT_DISABLE_KEYTAR", "1")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);

        let began = Instant::now();
        let mut child = command.spawn().expect("the runtime starts");
        let waiting = Waiting::default();
        let input = Input::new(child.stdin.take().unwrap().into());
        tokio::spawn(read_frames(child.stdout.take().unwrap(), input.clone(), waiting.clone()));
        let mut floor = Self {
            startup: Duration::ZERO,
            input,
            child,
            waiting,
            calls: AtomicU64::new(1),
            session_config,
            _home: home,
        };
        floor.call("connect", json!({})).await;
        floor.startup = began.elapsed();
        floor
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("the runtime is running")
    }

    pub async fn stop(mut self) {
        self.child.kill().await.unwrap();
    }

    async fn call(&self, method: &str, params: Value) {
        let id = self.calls.fetch_add(1, Ordering::Relaxed);
        let answered = self.expect(id.to_string());
        send(&self.input, id, method, params).await;
        answered.await;
    }

    fn expect(&self, key: String) -> impl Future<Output = ()> {
        let (sender, receiver) = oneshot::channel();
        self.waiting.lock().unwrap().insert(key, sender);
        async {
            let outcome = tokio::time::timeout(Duration::from_secs(30), receiver).await;
            outcome.expect("the runtime answers").unwrap();
        }
    }
}

impl Side for Floor {
    async fn session(&self) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        let mut config = self.session_config.clone();
        config["sessionId"] = json!(id);
        self.call("session.create", config).await;
        let mut late = options::late_params(&Value::Null);
        late["sessionId"] = json!(id);
        self.call("session.options.update", late).await;
        id
    }

    async fn turn_with(&self, session: &str, prompt: &str) {
        let idle = self.expect(session.into());
        self.call("session.send", json!({ "sessionId": session, "prompt": prompt })).await;
        idle.await;
    }
}

async fn send(input: &Input, id: u64, method: &str, params: Value) {
    let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
    let frame = format!("Content-Length: {}\r\n\r\n{body}", body.len());
    input.lock().await.write_all(frame.as_bytes()).await.unwrap();
}

/// Answers at once, with about as much text as Hangar's `session_status` gives.
async fn answer_tool(input: &Input, frame: &[u8]) {
    let [session, request] = [&br#""sessionId":""#[..], br#""requestId":""#].map(|name| field(frame, name, b'"'));
    let result = json!({ "resultType": "success", "textResultForLlm": r#""status":"idle","#.repeat(36) });
    send(
        input,
        0,
        "session.tools.handlePendingToolCall",
        json!({ "sessionId": session, "requestId": request, "result": result }),
    )
    .await;
}

/// Looks only at the head of each frame, where the runtime puts the ids and the event's type.
async fn read_frames(output: ChildStdout, input: Input, waiting: Waiting) -> std::io::Result<()> {
    let mut output = BufReader::with_capacity(1 << 16, output);
    let (mut header, mut frame) = (String::new(), Vec::new());
    while output.read_line(&mut header).await? > 0 {
        let length: usize = header["Content-Length:".len()..].trim().parse().expect("a length");
        header.clear();
        frame.resize(length + "\r\n".len(), 0);
        output.read_exact(&mut frame).await?;
        let head = &frame[..frame.len().min(200)];
        let event = field(head, br#""event":{"type":""#, b'"');
        assert!(
            event != Some("session.error") && memmem::find(head, br#","error":{"#).is_none(),
            "{}",
            String::from_utf8_lossy(&frame)
        );
        if event == Some("external_tool.requested") {
            answer_tool(&input, &frame).await;
        }
        let key = match event {
            Some("session.idle") => field(head, br#""sessionId":""#, b'"'),
            Some(_) => None,
            None => field(head, br#""2.0","id":"#, b','),
        };
        if let Some(waiter) = key.and_then(|key| waiting.lock().unwrap().remove(key)) {
            waiter.send(()).ok();
        }
    }
    Ok(())
}

fn field<'a>(head: &'a [u8], opening: &[u8], closing: u8) -> Option<&'a str> {
    let rest = &head[memmem::find(head, opening)? + opening.len()..];
    str::from_utf8(&rest[..memchr::memchr(closing, rest)?]).ok()
}

/// Hangar's own options, so that the runtime does the same work on both sides, but with no proxy before the model.
fn session_config(model_url: &str, like: &Request, home: &TempDir) -> Value {
    let bridged = |tool: &Value| {
        let [name, description] = ["name", "description"].map(|key| tool["function"][key].as_str().unwrap());
        options::bridged_tool(name, description, &tool["function"]["parameters"])
    };
    let tools: Vec<_> = like.json()["tools"].as_array().into_iter().flatten().map(bridged).collect();
    let process = ProcessSpec { home: home.path().into(), auth: Auth::Offline, only_for: None };
    std::fs::create_dir(empty_folder(home.path())).unwrap();
    let config = Config::parse(&crate::service::settings(model_url).to_string(), &|_| None).unwrap();
    let options = SessionOptions {
        process: &process,
        model: &config.models.choose("instant/model").unwrap(),
        system_prompt: &like.said_by("system").concat(),
        hooks: false,
        provider_url: Some(model_url),
    };
    let mut params = options.to_params();
    params["tools"] = tools.into();
    params
}
