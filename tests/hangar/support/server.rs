//! A running `hangar serve`, which a story can kill, stop and start again.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::ExitStatus;

use serde_json::Value;
use tokio::process::Child;

use super::process::{self, Signal};
use super::{Api, Model, Site, TOKEN, eventually, in_time, until};

/// Dereferences to the owner's client.
pub struct Hangar {
    child: Child,
    api: Api,
    pub site: Site,
}

impl Hangar {
    pub async fn start() -> Self {
        Site::new().serve().await
    }

    pub async fn configured(patch: Value) -> Self {
        Site::new().config(patch).serve().await
    }

    pub(super) async fn launch(site: Site) -> Self {
        let (child, api) = (spawn(&site), Api::new(TOKEN));
        let mut hangar = Self { child, api, site };
        hangar.find_address().await;
        hangar
    }

    pub fn model(&self) -> &Model {
        &self.site.model
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("Hangar is running")
    }

    /// From now on, Hangar and each new child of it fail to allocate more than 512 MiB.
    pub fn capped(self) -> Self {
        let cap = rustix::process::Rlimit { current: Some(512 << 20), maximum: Some(512 << 20) };
        let pid = rustix::process::Pid::from_raw(self.pid().cast_signed());
        rustix::process::prlimit(pid, rustix::process::Resource::Data, cap).unwrap();
        self
    }

    pub fn log(&self) -> String {
        fs::read_to_string(log_path(&self.site)).unwrap_or_default()
    }

    pub async fn ready(&self) {
        until("readiness", async || self.get("/readyz").await.status == 200).await;
    }

    pub async fn kill(&mut self) {
        process::signal(self.pid(), Signal::KILL);
        self.exit().await;
    }

    /// Sends SIGTERM and does not wait.
    pub fn ask_to_stop(&self) {
        process::signal(self.pid(), Signal::TERM);
    }

    /// Sends SIGHUP, and waits until the configuration has been taken or refused.
    pub async fn hang_up(&self) {
        let before = self.metric("hangar_config_reloads_total").await;
        process::signal(self.pid(), Signal::HUP);
        self.metric_becomes("hangar_config_reloads_total", before + 1.0).await;
    }

    /// Merges `patch` over the configuration, and expects a reload to take it.
    pub async fn reload(&mut self, patch: Value) {
        self.site.reconfigure(patch);
        self.hang_up().await;
        assert_eq!(self.metric("hangar_config_refused").await, 0.0);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        in_time("Hangar to exit", self.child.wait()).await.unwrap()
    }

    /// Sends SIGTERM and expects a clean exit.
    pub async fn terminate(&mut self) {
        self.ask_to_stop();
        assert_eq!(self.exit().await.code(), Some(0));
    }

    /// Starts again on the same state. Clients and sessions follow to the new port.
    pub async fn start_again(&mut self) {
        assert!(self.child.id().is_none(), "Hangar is still running");
        self.child = spawn(&self.site);
        self.find_address().await;
        self.ready().await;
    }

    pub async fn restart(&mut self) {
        self.terminate().await;
        self.start_again().await;
    }

    async fn find_address(&mut self) {
        let url = eventually("Hangar to listen", async || {
            assert_eq!(self.child.try_wait().unwrap(), None, "Hangar exited");
            fs::read_to_string(self.site.state().join("url")).ok()
        });
        let url = url.await;
        self.api.move_to(url.trim());
    }
}

fn log_path(site: &Site) -> PathBuf {
    site.path("hangar.log")
}

fn spawn(site: &Site) -> Child {
    fs::remove_file(site.state().join("url")).ok();
    let log = fs::File::options().create(true).append(true).open(log_path(site)).unwrap();
    site.command(&["serve", "--listen", "127.0.0.1:0"])
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .expect("hangar starts")
}

impl Deref for Hangar {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Hangar {
    fn drop(&mut self) {
        self.child.id().inspect(|pid| println!("Hangar's peak memory: {} MiB", process::memory(*pid, "VmHWM") >> 10));
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of Hangar's log ---");
            for line in &lines[lines.len().saturating_sub(30)..] {
                eprintln!("{line:.500}");
            }
        }
    }
}
