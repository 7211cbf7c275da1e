//! Holds a person's notes against what Hangar, the workspace and GitHub have.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::Run;
use super::story::{Asked, Errand, Story};
use crate::support::publications::APP;
use crate::support::{GitHub, stored_ids, text, until};

pub async fn session(run: &Run, story: &Story) {
    let turns = run.client.list(&story.path("/turns")).await;
    let told = story.turns.iter().map(|asked| &asked.ended);
    assert_eq!(outcomes(&turns), outcomes(told), "the turns of {}", story.id);
    let publications = run.client.list(&story.path("/publications")).await;
    assert_eq!(outcomes(&publications), outcomes(&story.publications), "the publications of {}", story.id);
    stream(run, story).await;
    // After a full disk, the transcript trails the turns for a moment.
    let read = async || run.client.list(&story.path("/transcript")).await;
    let last = &story.turns.last().expect("a story ends with a chat").ended;
    let is_last_answer = |item: &Value| item["turnId"] == last["id"] && item["role"] == "assistant";
    until(&format!("the transcript of {}", story.id), async || read().await.iter().any(is_last_answer)).await;
    let transcript = read().await;
    for asked in &story.turns {
        messages(asked, &transcript);
        effects(story, asked);
    }
}

fn outcomes<'a>(all: impl IntoIterator<Item = &'a Value>) -> Vec<[&'a Value; 5]> {
    all.into_iter().map(|it| ["id", "status", "text", "error", "headCommit"].map(|field| &it[field])).collect()
}

/// The live reader missed nothing, and heard of each end once.
async fn stream(run: &Run, Story { id, events, turns, publications, .. }: &Story) {
    assert_eq!(stored_ids(events), Vec::from_iter(1..=events.len() as u64), "the stream of {id}");
    let replayed = RefCell::default();
    tokio::select! {
        never = run.client.follow(id, &replayed, usize::MAX) => never,
        () = until("a replay", async || replayed.borrow().len() >= events.len()) => {}
    }
    assert_eq!(replayed.take()[..events.len()], events[..], "the replay of {id}");

    let statuses = |name: &str, field: &str, of: &Value| -> Vec<_> {
        let about = events.iter().filter(|event| event.name == name && event.data[field] == of["id"]);
        about
            .map(|event| event.data["status"].clone())
            .filter(|status| status != "queued" && status != "running")
            .collect()
    };
    for Asked { ended, .. } in turns {
        assert_eq!(statuses("turn.started", "turnId", ended).len(), 1, "the starts of {ended}");
        assert_eq!(statuses("turn.finished", "turnId", ended), [ended["status"].clone()], "the ends of {ended}");
    }
    for ended in publications {
        assert_eq!(statuses("publication", "id", ended), [ended["status"].clone()], "the ends of {ended}");
    }
}

fn messages(Asked { prompt, ended, .. }: &Asked, transcript: &[Value]) {
    let own: Vec<_> = transcript.iter().filter(|item| item["turnId"] == ended["id"]).collect();
    let count =
        |role: &str, content: &str| own.iter().filter(|it| it["role"] == role && it["content"] == content).count();
    match ended["status"] == "completed" {
        true => {
            assert_eq!([count("user", prompt), count("assistant", text(&ended["text"]))], [1, 1], "{ended} {own:?}")
        }
        false => assert!(count("user", prompt) <= 1, "{ended} {own:?}"),
    }
}

/// The model answers with the tool's result, so a turn's text says what must have happened.
fn effects(story: &Story, Asked { key, errand, ended, .. }: &Asked) {
    let (answer, completed) = (ended["text"].as_str().unwrap_or_default(), ended["status"] == "completed");
    let runs = files(story).iter().filter(|name| name.starts_with(&format!("{key}."))).count();
    match errand {
        Errand::Chat => assert!(!completed || answer.ends_with(key), "{ended}"),
        Errand::Write if answer.starts_with("Created") => {
            assert_eq!(fs::read_to_string(story.workspace.join(key)).ok().as_ref(), Some(key), "{ended}");
        }
        Errand::Write => {}
        Errand::Command { allowed: false } => assert_eq!(runs, 0, "a denied command ran: {ended}"),
        Errand::Command { .. } if answer.contains("[Exit code 0]") => assert_eq!(runs, 1, "{ended}"),
        Errand::Command { .. } => assert!(runs <= 1, "a command ran {runs} times: {ended}"),
    }
}

fn files(story: &Story) -> Vec<String> {
    fs::read_dir(&story.workspace).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// For the stories that have ended since the last call.
pub async fn github(run: &Run, github: &GitHub) {
    for story in run.told.take() {
        let ran = |asked: &&Asked| asked.ended["text"].as_str().is_some_and(|text| text.contains("[Exit code 0]"));
        // A chat's echo of a rebuilt history can quote an earlier command's result.
        let commands = story.turns.iter().filter(|asked| matches!(asked.errand, Errand::Command { .. }));
        let ran: Vec<_> = commands.filter(ran).map(|asked| asked.key.as_str()).collect();
        ran.iter().for_each(|_| run.tally.count("command ran"));
        if let Some(branch) = story.branch.as_ref().filter(|_| !ran.is_empty()) {
            run.check(async { published(run, github, &story, branch, &ran) }).await;
        }
    }
}

fn published(run: &Run, github: &GitHub, Story { id, publications, .. }: &Story, branch: &str, ran: &[&str]) {
    let format = "--format=%H %(trailers:key=Hangar-Publication,valueonly,separator=%x2C)";
    let log = github.git(APP, &["log", format, &format!("main..{branch}")]);
    let commits: Vec<_> = log.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let makers: BTreeSet<_> = commits.iter().map(|(_, maker)| *maker).collect();
    assert_eq!(makers.len(), commits.len(), "a publication of {id} committed twice: {log}");
    assert!(makers.iter().all(|maker| publications.iter().any(|it| it["id"] == *maker)), "{id}: {log}");
    assert!(github.pushes(APP, branch) <= commits.len(), "{id} pushed a commit twice");
    let tree = github.git(APP, &["ls-tree", "--name-only", branch]);
    assert!(ran.iter().all(|key| tree.contains(&format!("{key}."))), "{id} ran {ran:?}, and published {tree}");

    let pulls = github.pulls(APP).into_iter().filter(|pull| pull["head"]["ref"] == branch);
    let numbers: Vec<_> = pulls.map(|pull| pull["number"].clone()).collect();
    assert_eq!(numbers.len(), 1, "the pull requests of {id}");
    for it in publications.iter().filter(|it| it["status"] == "published") {
        assert!(commits.iter().any(|(commit, _)| it["headCommit"] == *commit), "{it}: {log}");
        assert_eq!(it["pullRequest"]["number"], numbers[0]);
    }
    commits.iter().for_each(|_| run.tally.count("commit"));
    run.tally.count("pull request");
    // The fake does work for every open one at each request.
    github.edit_pull(APP, numbers[0].as_u64().unwrap() as usize, |pull| pull["state"] = "closed".into());
}
