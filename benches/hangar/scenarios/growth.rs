//! The API's calls, the console's and the commands, on a Hangar of the usual size and on one ten times that.
//!
//! The usual size is 20 sessions, one of them 20 turns long, 5 people, 4 pending waits, a repository of 500 files, and
//! a change to 10 of them.

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::grep::plant_some;
use crate::github::GitHub;
use crate::model::{Model, Reply};
use crate::report::{Row, Target};
use crate::rig::{ANSWER, Rig, Side, median, milliseconds};
use crate::service::Service;

const TIMES: usize = 10;
const ROUNDS: usize = 5;

/// A line is a call or a command. `<` gives its body, and `>` names parts of its reply for the lines below.
const STORY: &str = r#"
    GET /healthz
    GET /readyz
    GET /metrics
    GET /openapi.json
    GET /v1/actors
    GET /v1/audit
    GET /v1/models
    GET /v1/models/main
    GET /v1/providers
    GET /v1/sandboxes
    GET /v1/usage?by=session
    GET /v1/webhooks/deliveries
    GET /v1/webhooks/errands
    GET /v1/me
    GET /v1/me/credit
    PUT /v1/auth-profiles/github-copilot:spare < {"token": "gho_spare"}
    GET /v1/auth-profiles
    DELETE /v1/auth-profiles/github-copilot:spare
    POST /v1/github/connections < {"scope": "agent", "agent": "main", "token": "$token"}
    DELETE /v1/github/connections?scope=agent&agent=main
    GET /v1/github/status
    GET /v1/github/repositories?q=app
    GET /v1/github/repositories/acme/app/issues/1
    POST /v1/users < {"name": "new$round", "role": "guest"} > user=/id
    GET /v1/users
    PATCH /v1/users/$user < {"role": "viewer"}
    POST /v1/users/$user/tokens < {}
    GET /v1/users/$user/tokens > key=/items/0/id
    DELETE /v1/users/$user/tokens/$key
    PUT /v1/sessions/$long/members/$user
    GET /v1/sessions/$long/members
    DELETE /v1/sessions/$long/members/$user
    DELETE /v1/users/$user
    GET /v1/sessions
    GET /v1/search?q=hello
    GET /v1/sessions/$long
    GET /v1/sessions/$long/turns
    GET /v1/sessions/$long/transcript
    GET /v1/sessions/$long/export
    POST /v1/sessions/$long/btw < {"question": "Why?"}
    POST /v1/sessions/$long/turns?wait=true < {"prompt": "?Which?"} > question=/waitingOn/id
    GET /v1/questions?status=pending
    GET /v1/questions/$question
    POST /v1/questions/$question/answer < {"answer": "This."}
    POST /v1/sessions/$long/abort < {}
    POST /v1/chat/completions < {"model": "main", "messages": $messages}
    POST /v1/sessions < {"repository": "acme/app"} > new=/id
    POST /v1/sessions/$new/turns?wait=true < {"prompt": "!$edit"} > turn=/id approval=/waitingOn/id
    POST /v1/sessions/$new/turns < {"prompt": "Later."} > queued=/id
    POST /v1/sessions/$new/turns/$queued/cancel < {}
    GET /v1/approvals?status=pending
    GET /v1/approvals/$approval
    POST /v1/approvals/$approval/decision < {"decision": "allow-always"}
    GET /v1/sessions/$new/turns/$turn?wait=true
    GET /v1/approval-rules > rule=/items/0/id
    DELETE /v1/approval-rules/$rule
    GET /v1/sessions/$new/changes
    GET /v1/sessions/$new/diff
    GET /v1/sessions/$new/files/.gitignore
    hangar publish $new --title First
    POST /v1/sessions/$new/turns?wait=true < {"prompt": "!$edit"} > turn=/id approval=/waitingOn/id
    POST /v1/approvals/$approval/decision < {"decision": "allow-once"}
    GET /v1/sessions/$new/turns/$turn?wait=true
    POST /v1/sessions/$new/publications?wait=true < {"title": "Mark files"} > publication=/id head=/headCommit
    GET /v1/sessions/$new/publications
    GET /v1/publications/$publication
    GET /v1/publications/$publication/pull-request
    PATCH /v1/publications/$publication/pull-request < {"title": "Mark some files"}
    POST /v1/sessions/$new/sync < {}
    POST /v1/sessions/$new/compact < {}
    POST /v1/publications/$publication/ready < {"expectedHeadCommit": "$head"}
    POST /v1/publications/$publication/merge < {"expectedHeadCommit": "$head", "mergeMethod": "squash"}
    DELETE /v1/sessions/$new
    GET /
    GET /console/api/me
    GET /console/api/inbox
    GET /console/api/sessions
    GET /console/api/sessions/$long
    GET /console/api/sessions/$long/history
    hangar run --session $long Hello
    hangar sessions
    hangar sessions show $long
    hangar approvals
    hangar users list
    hangar github status
    hangar sandbox list
    hangar console
    hangar health
    hangar doctor
    hangar security audit
    hangar backup -
"#;

/// Runs a prompt that starts with `!`, and asks one that starts with `?`.
fn model() -> Model {
    let model = Model::start(|request| match request.prompt().split_at_checked(1) {
        _ if !request.tool_results().is_empty() => Reply::text(ANSWER),
        Some(("!", command)) => Reply::tool("exec", json!({ "command": command })),
        Some(("?", question)) => Reply::tool("ask_user", json!({ "question": question })),
        _ => Reply::text(ANSWER),
    });
    model.stop_recording();
    model
}

struct Installation {
    hangar: Service,
    names: HashMap<&'static str, String>,
    _github: GitHub,
}

impl Installation {
    async fn of_size(size: usize, model: &Model) -> Self {
        let github = GitHub::start();
        github.public_repository("acme/app", &["alice"]);
        github.commit_with("acme/app", "main", |root| plant_some(root, 500 * size));
        github.open_issue("acme/app", json!({ "title": "A fault" }));
        let sections = json!({ "gateway": { "github": { "endpoints": github.endpoints() } } });
        let (hangar, token) = (Service::start_with(model, sections).await, github.token("alice"));
        hangar.post("/v1/github/connections", json!({ "scope": "system", "token": token })).await;
        for person in 0..5 * size {
            hangar.post("/v1/users", json!({ "name": format!("person{person}"), "role": "guest" })).await;
        }
        let long = hangar.session().await;
        for index in 0..20 * size {
            let prompt = ["!touch file", "?Which?"].get(index % 10).unwrap_or(&"Hello");
            let turns = format!("/v1/sessions/{}/turns?wait=true", hangar.session().await);
            hangar.post(&turns, json!({ "prompt": prompt })).await;
            hangar.turn(&long).await;
        }
        let messages = ["user", "assistant"].iter().cycle().take(40 * size + 1);
        let messages: Value = messages.map(|role| json!({ "role": role, "content": ANSWER })).collect();
        let edit = format!("git ls-files crate_0 | head -{} | xargs sed -i 1i//", 10 * size);
        let names = [("token", token), ("long", long), ("messages", messages.to_string()), ("edit", edit)].into();
        Self { hangar, names, _github: github }
    }

    async fn time(&mut self, line: &'static str) -> f64 {
        let (request, kept) = line.split_once(" > ").unwrap_or((line, ""));
        let fill = |text: String, (name, value): (&&str, &String)| text.replace(&format!("${name}"), value);
        let request = self.names.iter().fold(request.to_owned(), fill);
        let (call, body) = request.split_once(" < ").unwrap_or((&request, ""));
        let mut reply = Value::Null;
        let elapsed = match call.split_once(' ').unwrap() {
            ("hangar", arguments) => milliseconds(self.hangar.command(arguments)).await,
            (method, path) => {
                let method = Method::from_bytes(method.as_bytes()).unwrap();
                milliseconds(async { reply = self.hangar.call(method, path, body).await }).await
            }
        };
        for (name, pointer) in kept.split(' ').filter_map(|part| part.split_once('=')) {
            let part = reply.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("{line}: {reply}"));
            self.names.insert(name, part.into());
        }
        elapsed
    }
}

pub async fn run(_: &Rig) -> Vec<Row> {
    let model = model();
    let mut sizes = [Installation::of_size(1, &model).await, Installation::of_size(TIMES, &model).await];
    let mut lines: Vec<_> = STORY.trim().lines().map(|line| (line.trim(), [vec![], vec![]])).collect();
    for round in 0..ROUNDS {
        for (side, installation) in sizes.iter_mut().enumerate() {
            installation.names.insert("round", round.to_string());
            for (line, samples) in &mut lines {
                samples[side].push(installation.time(line).await);
            }
        }
    }
    for installation in sizes {
        installation.hangar.stop().await;
    }
    let row = |(line, [usual, large]): (&'static str, [Vec<f64>; 2])| Row {
        measure: line.split(['<', '>']).next().unwrap().trim(),
        floor: Some(median(usual)),
        hangar: median(large),
        target: Some(Target::RatioAtMost(TIMES as f64)),
    };
    lines.into_iter().map(row).collect()
}
