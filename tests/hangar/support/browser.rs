//! Headless Chromium, through Playwright. Any script error, policy violation or request to another site fails the story.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use super::{Hangar, TOKEN, text};

const PLAYWRIGHT: &str = "playwright-core@1.66.1";

static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PLAYWRIGHT);
    if !folder.exists() {
        let fresh = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut npm = std::process::Command::new("npm");
        let output =
            npm.args(["install", "--ignore-scripts", PLAYWRIGHT, "--prefix"]).arg(fresh.path()).output().unwrap();
        assert!(output.status.success(), "cannot install {PLAYWRIGHT}: {}", String::from_utf8_lossy(&output.stderr));
        // Another test process may have got there first.
        std::fs::rename(fresh.path(), &folder).ok();
    }
    folder
});

/// Selectors are Playwright's, and match only what is visible. The browser ends when its commands do.
pub struct Browser(Mutex<(ChildStdin, Lines<BufReader<ChildStdout>>)>);

impl Browser {
    pub fn start() -> Self {
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let chromium = std::env::var_os("CHROMIUM").map(PathBuf::from);
        let chromium = chromium.or_else(|| names.into_iter().find_map(|name| which::which(name).ok()));
        let mut driver =
            Command::new("node")
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hangar/support/browser.mjs"))
                .arg(&*PACKAGES)
                .arg(chromium.expect(
                    "the console's tests need Chromium: `apt-get install chromium`, or set CHROMIUM to its path",
                ))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("node starts");
        Self(Mutex::new((driver.stdin.take().unwrap(), BufReader::new(driver.stdout.take().unwrap()).lines())))
    }

    /// The owner's, at a page such as `/sessions`.
    pub async fn at(hangar: &Hangar, page: &str) -> Self {
        let browser = Self::start();
        browser.visit(hangar, page).await;
        browser.sign_in(TOKEN).await;
        browser
    }

    /// One of the commands in `browser.mjs`, with its parameters.
    pub async fn run(&self, command: Value) -> Value {
        let (commands, replies) = &mut *self.0.lock().await;
        commands.write_all(format!("{command}\n").as_bytes()).await.unwrap();
        let reply = replies.next_line().await.unwrap().expect("the browser is running");
        let mut reply: Value = serde_json::from_str(&reply).unwrap();
        let faults: Vec<_> = reply["faults"].as_array().unwrap().iter().map(text).collect();
        assert!(faults.is_empty(), "at {command}:\n{}", faults.join("\n"));
        reply["value"].take()
    }

    pub async fn visit(&self, hangar: &Hangar, page: &str) {
        self.run(json!(["open", format!("{}/#{page}", hangar.url())])).await;
    }

    pub async fn sign_in(&self, token: &str) {
        self.fill("Your Hangar token", token).await;
        self.key("Enter").await;
        self.sees("nav", "").await;
    }

    pub async fn click(&self, selector: &str) {
        self.run(json!(["click", selector])).await;
    }

    /// The button with this name, in the dialog if one is open.
    pub async fn press(&self, name: &str) {
        self.click(&format!("dialog, body:not(:has(dialog)) >> role=button[name={name:?}s]")).await;
    }

    pub async fn fill(&self, label: &str, text: &str) {
        self.run(json!(["fill", format!("internal:label={label:?}s >> :scope:is(input, textarea)"), text])).await;
    }

    pub async fn key(&self, key: &str) {
        self.run(json!(["press", key])).await;
    }

    pub async fn send(&self, prompt: &str) {
        self.fill("Prompt", prompt).await;
        self.key("Enter").await;
    }

    /// Waits until such an element contains the text.
    pub async fn sees(&self, selector: &str, text: &str) {
        self.run(json!(["sees", selector, text])).await;
    }

    pub async fn loses(&self, selector: &str) {
        self.run(json!(["gone", selector])).await;
    }

    pub async fn count(&self, selector: &str) -> u64 {
        self.run(json!(["count", selector])).await.as_u64().unwrap()
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.run(json!(["evaluate", expression])).await
    }

    pub async fn look(&self, name: &str) {
        self.run(json!(["look", name])).await;
    }
}
