//! A worker profile that starts the real `hangar worker` in a folder of its own, on a line that a story can cut.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::session::Turn;
use super::{Session, Site, eventually, until};

/// While the file `stall` is there, it keeps the envelope and starts nothing.
const LAUNCHER: &str = r#"#!/usr/bin/env bash
here=${0%/*}
read -r envelope
echo "$$ $envelope" >> "$here/launches"
while [[ -e $here/stall ]]; do sleep 0.05; done
exec "$1" worker --dir "$here/folders" <<< "$envelope"
"#;

/// One run of the launcher.
pub struct Launch {
    pub pid: u32,
    pub url: String,
    pub token: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Wire {
    Whole,
    Cut,
    /// Open, and carrying nothing.
    Dead,
}

/// Stands between the workers and the gateway.
pub struct Line {
    wire: watch::Sender<Wire>,
    /// What a new connection carries from its worker before it is cut.
    pub allowance: watch::Sender<u64>,
}

impl Site {
    /// Places every session on the profile `build`, and merges `profile` over that.
    pub fn with_workers(self, profile: Value) -> Self {
        let command = json!([self.program("machine/launch", LAUNCHER), env!("CARGO_BIN_EXE_hangar")]);
        let usual = json!({ "command": command, "caches": [self.folder("machine/shared")] });
        self.config(
            json!({ "agents": { "defaults": { "worker": "build" } }, "workers": { "profiles": { "build": usual } } }),
        )
        .config(json!({ "workers": { "profiles": { "build": profile } } }))
    }

    pub async fn on_a_line(self) -> (Self, Line) {
        let (listener, url_file) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), self.state().join("url"));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let line = Line { wire: watch::Sender::new(Wire::Whole), allowance: watch::Sender::new(u64::MAX) };
        let (wire, allowance) = (line.wire.clone(), line.allowance.clone());
        tokio::spawn(async move {
            while let Ok((worker, _)) = listener.accept().await {
                let gateway = fs::read_to_string(&url_file).unwrap().replace("http://", "");
                let gateway = TcpStream::connect(gateway.trim()).await.unwrap();
                tokio::spawn(relay(worker, gateway, wire.subscribe(), *allowance.borrow()));
            }
        });
        (self.config(json!({ "workers": { "gatewayUrl": url } })), line)
    }

    /// Waits for the launch at this index.
    pub async fn launch(&self, index: usize) -> Launch {
        eventually("a worker to be launched", async || self.launches().into_iter().nth(index)).await
    }

    pub fn launches(&self) -> Vec<Launch> {
        let read = |line: &str| {
            let (pid, envelope) = line.split_once(' ')?;
            let envelope: Value = serde_json::from_str(envelope).ok()?;
            let [url, token] = ["url", "token"].map(|key| super::text(&envelope[key]).to_owned());
            Some(Launch { pid: pid.parse().ok()?, url, token })
        };
        fs::read_to_string(self.path("machine/launches")).unwrap_or_default().lines().filter_map(read).collect()
    }

    pub fn worker_folders(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("machine/folders")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }

    pub async fn workers_have_left(&self) {
        until("the workers to clear their folders", async || self.worker_folders().is_empty()).await;
    }

    /// A command that notes that it ran, and then waits for [`Self::go_on`].
    pub fn pause(&self) -> String {
        let shared = self.path("machine/shared").display().to_string();
        format!("echo $$ >> {shared}/paused; until test -e {shared}/go; do sleep 0.02; done")
    }

    /// The process of each command that has reached [`Self::pause`], once there is one.
    pub async fn paused(&self) -> Vec<u32> {
        let read = async || fs::read_to_string(self.path("machine/shared/paused")).ok().filter(|it| it.ends_with('\n'));
        eventually("a command to pause", read).await.lines().map(|pid| pid.parse().unwrap()).collect()
    }

    pub fn go_on(&self) {
        self.write("machine/shared/go", "");
    }
}

impl Line {
    pub fn cut(&self) {
        self.wire.send_replace(Wire::Cut);
    }

    pub fn go_dead(&self) {
        self.wire.send_replace(Wire::Dead);
    }
}

async fn relay(mut worker: TcpStream, mut gateway: TcpStream, mut wire: watch::Receiver<Wire>, allowance: u64) {
    let ((from_worker, mut to_worker), (mut from_gateway, mut to_gateway)) = (worker.split(), gateway.split());
    let mut from_worker = from_worker.take(allowance);
    tokio::select! {
        _ = copy(&mut from_worker, &mut to_gateway) => return,
        _ = copy(&mut from_gateway, &mut to_worker) => return,
        _ = wire.changed() => {}
    }
    if *wire.borrow() == Wire::Dead {
        std::future::pending().await
    }
}

impl Session {
    /// Has the model run these commands in order, and does not wait.
    pub async fn submit_commands(&self, commands: &[&str]) -> Turn {
        let calls: Vec<_> = commands.iter().map(|command| json!(["exec", { "command": command }])).collect();
        self.submit(&format!("call {}", json!(calls))).await
    }

    /// The gateway's files, each as `name=content`.
    pub fn accepted(&self) -> String {
        let list = "find . -name .git -prune -o -type f -printf '%P\\n' | LC_ALL=C sort";
        super::project::shell(
            &self.workspace,
            &format!("for name in $({list}); do printf '%s ' \"$name=$(<$name)\"; done"),
        )
    }
}
