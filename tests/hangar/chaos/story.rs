//! One person's work in one session, and their notes of what Hangar told them.

use std::cell::RefCell;
use std::path::PathBuf;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use super::Run;
use crate::support::publications::{APP, path_of};
use crate::support::{Event, text, until};

/// More failures in a row than faults can explain: the session is stuck.
const MOST_TRIES: usize = 12;

#[derive(Clone, Default)]
pub struct Story {
    pub name: String,
    pub id: String,
    pub workspace: PathBuf,
    pub branch: Option<String>,
    pub turns: Vec<Asked>,
    /// Each as it ended.
    pub publications: Vec<Value>,
    /// What a reader got live, through every break.
    pub events: Vec<Event>,
}

#[derive(Clone)]
pub struct Asked {
    pub key: String,
    pub prompt: String,
    pub errand: Errand,
    pub ended: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    Chat,
    Write,
    Command { allowed: bool },
}

impl Story {
    pub async fn tell(run: &Run, name: String, on_repository: bool, mut rng: Rng) -> Self {
        let body = if on_repository { json!({ "title": name, "repository": APP }) } else { json!({ "title": name }) };
        let session = run.client.post("/v1/sessions", &name, &body).await;
        let (id, workspace, seen) = (text(&session["id"]), &session["workspace"], RefCell::default());
        let branch = workspace["branch"].as_str().map(String::from);
        let mut story =
            Self { name, id: id.into(), workspace: text(&workspace["path"]).into(), branch, ..Self::default() };
        let reading = run.client.follow(id, &seen, rng.usize(3..30));
        let working = async {
            story.work(run, &mut rng).await;
            let last = story.turns.last().map(|asked| &asked.ended["id"]);
            let is_last = |event: &Event| event.name == "turn.finished" && Some(&event.data["turnId"]) == last;
            until(&format!("the stream of {id} to catch up"), async || seen.borrow().iter().any(is_last)).await;
        };
        tokio::select! {
            never = reading => never,
            () = working => {}
        }
        Self { events: seen.take(), ..story }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/v1/sessions/{}{rest}", self.id)
    }

    /// Whatever failed on the way, a command must run in the end, the work get published, and the agent answer.
    async fn work(&mut self, run: &Run, rng: &mut Rng) {
        let errands =
            [Errand::Chat, Errand::Write, Errand::Command { allowed: true }, Errand::Command { allowed: false }];
        let queued: Vec<_> = (0..rng.usize(1..=3)).map(|_| errands[rng.usize(..errands.len())]).collect();
        self.ask(run, &queued).await;
        if self.branch.is_some() && rng.bool() {
            self.publish(run).await;
        }
        self.persist("run a command", async |story| story.ask(run, &[Errand::Command { allowed: true }]).await).await;
        if self.branch.is_some() {
            self.persist("publish", async |story| story.publish(run).await).await;
        }
        self.persist("chat", async |story| story.ask(run, &[Errand::Chat]).await).await;
    }

    async fn persist(&mut self, what: &str, mut succeeds: impl AsyncFnMut(&mut Self) -> bool) {
        for _ in 0..MOST_TRIES {
            if succeeds(self).await {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        let (turn, publication) = (self.turns.last().map(|asked| &asked.ended["error"]), self.publications.last());
        panic!("{} can no longer {what}: {} {}", self.id, json!(turn), json!(publication));
    }

    /// Queues them all, and sees each to its end. Returns whether all completed.
    async fn ask(&mut self, run: &Run, errands: &[Errand]) -> bool {
        let first = self.turns.len();
        for &errand in errands {
            tokio::time::sleep(run.pause).await;
            let key = format!("{}t{}", self.name, self.turns.len());
            let prompt = match errand {
                Errand::Chat => format!("say {key}"),
                Errand::Write => format!("call {}", json!([["write", { "path": key, "content": key }]])),
                // An empty file for each run, which even a full disk has room for.
                Errand::Command { .. } => {
                    format!(
                        "call {}",
                        json!([["exec", { "command": format!("mktemp {key}.XXXXXX && env && sleep 0.1") }]])
                    )
                }
            };
            let ended = run.client.post(&self.path("/turns"), &key, &json!({ "prompt": prompt })).await;
            self.turns.push(Asked { key, prompt, errand, ended });
        }
        let turns = self.path("/turns");
        for asked in &mut self.turns[first..] {
            let path = format!("{turns}/{}?wait=true", text(&asked.ended["id"]));
            asked.ended = run.client.get(&path).await;
            if asked.ended["status"] == "waiting" {
                decide(run, text(&asked.ended["waitingOn"]["id"]), asked.errand).await;
                asked.ended = run.client.get(&path).await;
            }
            note(run, "turn", &asked.ended, &["completed", "failed", "interrupted"]);
        }
        self.turns[first..].iter().all(|asked| asked.ended["status"] == "completed")
    }

    async fn publish(&mut self, run: &Run) -> bool {
        let key = format!("{}p{}", self.name, self.publications.len());
        let request = run.client.post(&self.path("/publications"), &key, &json!({ "title": key })).await;
        let ended = run.client.get(&path_of(&request, "?wait=true")).await;
        note(run, "publication", &ended, &["published", "no_changes", "failed"]);
        self.publications.push(ended.clone());
        ended["status"] != "failed"
    }

    pub async fn delete(&self, run: &Run) {
        let answer = run.client.insist(Method::DELETE, &self.path("?force=true"), |request| request).await;
        // The reply to an earlier try may have been lost.
        assert!([204, 404].contains(&answer.status), "{}", answer.text);
        until(&format!("{:?} to go", self.workspace), async || !self.workspace.exists()).await;
        run.tally.count("session deleted");
    }
}

async fn decide(run: &Run, approval: &str, errand: Errand) {
    let decision = if errand == (Errand::Command { allowed: true }) { "allow-once" } else { "deny" };
    let (path, body) = (format!("/v1/approvals/{approval}/decision"), json!({ "decision": decision }));
    // Long enough for a fault to find the turn waiting.
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    run.client.insist(Method::POST, &path, |request| request.json(&body)).await.expect(200);
    run.tally.count(format!("approval {decision}"));
}

fn note(run: &Run, kind: &str, ended: &Value, endings: &[&str]) {
    let (status, code) = (text(&ended["status"]), ended["error"]["code"].as_str().unwrap_or_default());
    assert!(endings.contains(&status) && code != "INTERNAL", "{ended}");
    if status == "failed" {
        println!("a {kind} failed: {code}: {}", ended["error"]["detail"]);
    }
    run.tally.count(format!("{kind} {status} {code}"));
    run.progress.notify_waiters();
}
