//! A scratch installation of Hangar: its folder, configuration, environment and fakes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::model::Request;
use super::{GitHub, Hangar, Model, Reply, in_time, runtime_path};

pub const TOKEN: &str = "owner-token-for-the-tests";
pub const PROVIDER_KEY: &str = "sk-provider-key-for-the-tests";

pub struct Site {
    pub model: Model,
    pub github: GitHub,
    root: PathBuf,
    config: Value,
    env: BTreeMap<String, OsString>,
    _folder: TempDir,
}

/// How a command that ran to its end went.
#[derive(Debug)]
pub struct Outcome {
    pub success: bool,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The one that Cargo built, unless `HANGAR_TEST_BINARY` names another, such as a release build.
pub fn binary() -> String {
    let named = std::env::var_os("HANGAR_TEST_BINARY").map(|path| fs::canonicalize(path).expect("HANGAR_TEST_BINARY"));
    named.map_or(env!("CARGO_BIN_EXE_hangar").into(), |path| path.display().to_string())
}

/// Answers `echo: <prompt>`, once released if the prompt starts with `hold`; or obeys `stream <n>`; or makes the
/// tool calls of `call [[name, arguments], …]` and answers with their results.
pub fn obliging(request: &Request) -> Reply {
    let prompt = request.prompt();
    let calls = prompt.rsplit_once("The new message:\n").map_or(prompt, |seeded| seeded.1).strip_prefix("call ");
    if let Some(calls) = calls.and_then(|calls| serde_json::from_str::<Vec<(String, Value)>>(calls).ok()) {
        return match request.tool_results() {
            results if results.is_empty() => {
                Reply::tools(calls.iter().map(|(name, arguments)| (name.as_str(), arguments.clone())))
            }
            results => Reply::text(results.join("\n")),
        };
    }
    let echo = Reply::text(format!("echo: {prompt}"));
    match prompt.strip_prefix("stream ") {
        Some(count) => Reply::numbered(count.parse().expect("a number of deltas")),
        None if prompt.starts_with("hold") => echo.held(),
        None => echo,
    }
}

impl Site {
    pub fn new() -> Self {
        Self::scripted(obliging)
    }

    pub fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let folder = TempDir::with_prefix("hangar-test-").unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (model, github) = (Model::start(script), GitHub::start());
        let config = json!({
            "agents": { "defaults": { "model": "fake/model" } },
            "models": { "providers": { "fake": {
                "baseUrl": model.base_url(),
                "apiKey": PROVIDER_KEY,
                "api": "openai-completions",
                "request": { "allowPrivateNetwork": true },
                // So wide that no story meets compaction by accident.
                "models": [{ "id": "model", "contextWindow": 100_000_000, "maxTokens": 8192 }],
            } } },
            "gateway": { "github": { "endpoints": github.endpoints() } },
            "runtime": {
                "path": runtime_path(),
                "autoInstall": false,
                "env": {
                    "COPILOT_API_URL": model.origin(),
                    "COPILOT_DEBUG_GITHUB_API_URL": model.origin(),
                },
            },
        });
        let env = BTreeMap::new();
        let site = Self { model, github, root, config, env, _folder: folder };
        let (home, state) = (site.folder("home"), site.state());
        site.config(json!({}))
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("XDG_CONFIG_HOME", home.join("config"))
            .env("XDG_DATA_HOME", home.join("data"))
            .env("HOME", home)
            .env("HANGAR_STATE_DIR", state)
            .env("HANGAR_TOKEN", TOKEN)
    }

    /// Merges `patch` over the configuration; a null removes a key.
    pub fn config(mut self, patch: Value) -> Self {
        self.reconfigure(patch);
        self
    }

    pub fn reconfigure(&mut self, patch: Value) {
        merge(&mut self.config, patch);
        let file = self.write("etc/hangar.json5", &self.config.to_string());
        self.env.insert("HANGAR_CONFIG".into(), file.into());
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn state(&self) -> PathBuf {
        self.env.get("HANGAR_STATE_DIR").map_or_else(|| self.path("var/state"), PathBuf::from)
    }

    /// For the commands and servers that start from now on.
    pub fn use_state(&mut self, relative: &str) {
        self.env.insert("HANGAR_STATE_DIR".into(), self.path(relative).into());
    }

    pub fn folder(&self, relative: &str) -> PathBuf {
        fs::create_dir_all(self.path(relative)).unwrap();
        self.path(relative)
    }

    pub fn write(&self, relative: &str, content: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn program(&self, relative: &str, script: &str) -> PathBuf {
        let path = self.write(relative, script);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Every file under `relative`, at any depth.
    pub fn files(&self, relative: &str) -> Vec<PathBuf> {
        files_under(&self.path(relative))
    }

    /// Looks in the state folder, the home folder and the log.
    #[track_caller]
    pub fn assert_in_no_file(&self, secret: &str) {
        for file in [self.files("var"), self.files("home"), self.files("hangar.log")].concat() {
            let content = fs::read(&file).unwrap_or_default();
            assert!(memchr::memmem::find(&content, secret.as_bytes()).is_none(), "in {file:?}");
        }
    }

    /// The runtime's event logs for an agent, one for each runtime session.
    pub fn event_logs(&self, agent: &str) -> Vec<PathBuf> {
        let mut files = self.files(&format!("var/state/agents/{agent}/copilot/session-state"));
        files.retain(|file| file.ends_with("events.jsonl"));
        files
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.state().join("hangar.db")).unwrap()
    }

    /// The binary, in the folder `project`, with nothing of the developer's environment but `PATH`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_for(&binary(), arguments)
    }

    pub fn command_for(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .envs(&self.env)
            .current_dir(self.folder("project"))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Outcome {
        let output = in_time("the command to end", self.command(arguments).output());
        let output = output.await.expect("hangar starts");
        Outcome {
            success: output.status.success(),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Expects `serve` to refuse to start with this code, and returns what it said.
    pub async fn refuses_to_serve(&self, code: &str) -> String {
        let outcome = self.run(&["serve", "--listen", "127.0.0.1:0"]).await;
        assert!(!outcome.success && outcome.stderr.contains(code), "{outcome:#?}");
        outcome.stderr
    }

    /// Starts the service and waits until it is ready.
    pub async fn serve(self) -> Hangar {
        let hangar = self.listen().await;
        hangar.ready().await;
        hangar
    }

    /// Starts the service and waits only until it listens.
    pub async fn listen(self) -> Hangar {
        Hangar::launch(self).await
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files_under(&entry.path())).collect(),
        Err(_) if path.is_file() => vec![path.into()],
        Err(_) => vec![],
    }
}
