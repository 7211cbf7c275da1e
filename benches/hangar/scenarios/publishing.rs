//! Checkouts and publications, with plain git as the floor.

use std::fs;
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::grep::plant;
use crate::github::{GitHub, git};
use crate::report::{Row, Target};
use crate::rig::{Rig, Side, median, milliseconds, scratch_folder};
use crate::service::Service;

const ROUNDS: usize = 5;
const AT_ONCE: usize = 50;

async fn start(rig: &Rig, github: &GitHub, token: &str) -> Service {
    let hangar = rig.hangar_with(json!({ "gateway": { "github": { "endpoints": github.endpoints() } } })).await;
    hangar.post("/v1/github/connections", json!({ "scope": "system", "token": token })).await;
    hangar
}

async fn open(hangar: &Service) -> Value {
    let session = hangar.post("/v1/sessions", json!({ "repository": "acme/app" })).await;
    assert!(session["id"].is_string(), "{session}");
    session
}

fn edit(checkout: &Path, round: usize) {
    fs::write(checkout.join("note.txt"), format!("{} {round}\n", checkout.display())).unwrap();
}

fn checkout_of(session: &Value) -> &Path {
    Path::new(session["workspace"]["path"].as_str().unwrap())
}

async fn publish(hangar: &Service, session: &Value) {
    let path = format!("/v1/sessions/{}/publications?wait=true", session["id"].as_str().unwrap());
    let publication = hangar.post(&path, json!({ "title": "Add a note" })).await;
    assert_eq!(publication["status"], "published", "{publication}");
}

/// Commits a checkout's change, pushes it and opens a pull request, as a script would.
struct PlainGit<'a> {
    github: &'a GitHub,
    token: &'a str,
    http: reqwest::Client,
}

impl PlainGit<'_> {
    fn clone_into(&self, folder: &Path) {
        git(folder, &["clone", "--quiet", "--shared", self.github.bare("acme/app").to_str().unwrap(), "."]);
    }

    async fn publish(&self, checkout: &Path) {
        let (origin, branch) = (self.github.origin(), format!("plain/{}", uuid::Uuid::new_v4()));
        let url = format!("{}/acme/app.git", origin.replace("://", &format!("://x:{}@", self.token)));
        let (checkout, refspec) = (checkout.to_owned(), format!("HEAD:refs/heads/{branch}"));
        let steps = move || {
            git(&checkout, &["add", "--all"]);
            git(&checkout, &["commit", "--quiet", "--message", "Add a note"]);
            git(&checkout, &["push", "--quiet", &url, &refspec]);
        };
        tokio::task::spawn_blocking(steps).await.unwrap();
        let request = self.http.post(format!("{origin}/api/v3/repos/acme/app/pulls")).bearer_auth(self.token);
        let pull = json!({ "title": "Add a note", "head": branch, "base": "main", "draft": true });
        assert_eq!(request.json(&pull).send().await.unwrap().status(), 201);
    }
}

fn plain<'a>(github: &'a GitHub, token: &'a str) -> PlainGit<'a> {
    PlainGit { github, token, http: reqwest::Client::builder().no_proxy().user_agent("benchmark").build().unwrap() }
}

/// On a repository of 50,000 files.
pub async fn large(rig: &Rig) -> Vec<Row> {
    let github = GitHub::start();
    github.private_repository("acme/app", &["alice"]);
    github.commit_with("acme/app", "main", plant);
    let token = github.token("alice");
    let (hangar, plain) = (start(rig, &github, &token).await, plain(&github, &token));
    open(&hangar).await;
    let fetches = || {
        github
            .requests(|request: &crate::github::Request| {
                memchr::memmem::find(&request.body, b"command=fetch").is_some()
            })
            .len()
    };
    let first_fetches = fetches();

    let (mut clones, mut opens, mut pushes, mut publications, mut folders) = (vec![], vec![], vec![], vec![], vec![]);
    for round in 0..ROUNDS {
        let folder = folders.push_mut(scratch_folder()).path();
        let mut session = Value::Null;
        rustix::fs::sync();
        clones.push(milliseconds(async { plain.clone_into(folder) }).await);
        rustix::fs::sync();
        opens.push(milliseconds(async { session = open(&hangar).await }).await);
        // An agent never publishes in the second of its checkout.
        tokio::time::sleep(Duration::from_millis(1100)).await;
        rustix::fs::sync();
        edit(folder, round);
        edit(checkout_of(&session), round);
        pushes.push(milliseconds(plain.publish(folder)).await);
        publications.push(milliseconds(publish(&hangar, &session)).await);
    }
    assert!(first_fetches > 0 && fetches() == first_fetches, "a later session fetched objects again");
    hangar.stop().await;
    let row = |measure, floor, hangar, most| Row {
        measure,
        floor: Some(median(floor)),
        hangar: median(hangar),
        target: Some(Target::RatioAtMost(most)),
    };
    vec![
        row("Second session, against `clone --shared` (ms)", clones, opens, 1.2),
        row("Publishing one file, against plain git (ms)", pushes, publications, 1.5),
    ]
}

/// Hangar's turns while fifty publications run: made by plain git for the floor, and by Hangar itself.
pub async fn crowd(rig: &Rig) -> Vec<Row> {
    let github = GitHub::start();
    github.private_repository("acme/app", &["alice"]);
    github.commit("acme/app", "main", &[("README.md", "An app\n")]);
    let token = github.token("alice");
    let (hangar, plain) = (start(rig, &github, &token).await, plain(&github, &token));
    let (mut folders, mut sessions) = (vec![], vec![]);
    for round in 0..AT_ONCE {
        let folder = folders.push_mut(scratch_folder()).path();
        plain.clone_into(folder);
        edit(folder, round);
        edit(checkout_of(sessions.push_mut(open(&hangar).await)), round);
    }

    let floor = turns_during(&hangar, join_all(folders.iter().map(|folder| plain.publish(folder.path())))).await;
    let own = turns_during(&hangar, join_all(sessions.iter().map(|session| publish(&hangar, session)))).await;
    hangar.stop().await;
    vec![Row {
        measure: "A turn during 50 publications, median (ms)",
        floor: Some(floor),
        hangar: own,
        target: Some(Target::RatioAtMost(1.0)),
    }]
}

async fn turns_during(hangar: &Service, load: impl Future) -> f64 {
    let mut samples = Vec::new();
    let turns = async {
        loop {
            let session = hangar.session().await;
            hangar.turn(&session).await;
            for _ in 0..10 {
                samples.push(milliseconds(hangar.turn(&session)).await);
            }
        }
    };
    tokio::select! {
        _ = load => {}
        () = turns => {}
    }
    median(samples)
}
