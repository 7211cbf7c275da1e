//! The peer: OpenClaw's gateway on its built-in runtime, with its plugins and background work off.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::chat::{self, Chat, TOKEN};
use crate::rig::scratch_folder;

/// Its entry script, which `scripts/bench` installs and names.
pub fn installed() -> Option<PathBuf> {
    std::env::var_os("HANGAR_BENCH_PEER").map(PathBuf::from)
}

pub struct Peer {
    pub startup: Duration,
    pub chat: Chat,
    child: Child,
    home: TempDir,
}

fn settings(model_url: &str, port: u16) -> Value {
    json!({
        "gateway": {
            "mode": "local", "bind": "loopback", "port": port, "auth": { "mode": "token", "token": TOKEN },
            "http": { "endpoints": { "chatCompletions": { "enabled": true } } },
        },
        "models": { "catalogRefresh": { "enabled": false }, "providers": { "instant": {
            "baseUrl": model_url, "apiKey": "unused", "api": "openai-completions",
            "request": { "allowPrivateNetwork": true },
            "models": [{ "id": "model", "name": "Instant", "contextWindow": 128_000, "maxTokens": 8192 }],
        } } },
        "agents": { "defaults": { "model": "instant/model", "maxConcurrent": 16, "heartbeat": { "every": "0m" } } },
        "plugins": { "enabled": false },
        "update": { "checkOnStart": false },
        "telemetry": { "enabled": false },
        "memory": { "search": { "enabled": false } },
        "discovery": { "mdns": { "mode": "off" } },
    })
}

impl Peer {
    pub async fn start(script: &Path, model_url: &str) -> Self {
        Self::start_in(scratch_folder(), script, model_url).await
    }

    pub async fn start_in(home: TempDir, script: &Path, model_url: &str) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let [state, log] = [".openclaw", "log"].map(|name| home.path().join(name));
        fs::create_dir_all(&state).unwrap();
        fs::write(state.join("openclaw.json"), settings(model_url, port).to_string()).unwrap();
        let output = fs::File::create(&log).unwrap();
        let mut command = Command::new("node");
        command
            .arg(script)
            .args(["gateway", "run"])
            .env_clear()
            .env("HOME", home.path())
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .process_group(0)
            .kill_on_drop(true);

        let (client, origin) = (chat::client(), format!("http://127.0.0.1:{port}"));
        let began = Instant::now();
        let mut child = command.spawn().expect("node starts");
        while !client.get(format!("{origin}/readyz")).send().await.is_ok_and(|answer| answer.status() == 200) {
            let hopeful = began.elapsed() < Duration::from_secs(300) && child.try_wait().unwrap().is_none();
            assert!(hopeful, "the peer is not ready:\n{}", fs::read_to_string(&log).unwrap());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Self { startup: began.elapsed(), chat: Chat::new(&origin, "openclaw"), child, home }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("the peer is running")
    }

    pub async fn stop(mut self) -> TempDir {
        let group = rustix::process::Pid::from_raw(self.pid().cast_signed()).unwrap();
        rustix::process::kill_process_group(group, rustix::process::Signal::TERM).unwrap();
        self.child.wait().await.unwrap();
        self.home
    }
}
