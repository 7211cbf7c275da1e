//! The calls that find, open, read and land a pull request. Each makes one attempt.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, Fault, Token};
use crate::error::{Code, Problem, Result};
use crate::records::{CheckResult, MergeMethod, PullRequest, PullRequestText, PullState, ReviewVerdict};

const PAGE: usize = 100;
const MOST_PAGES: usize = 30;

/// One repository's pull requests, as one account.
pub struct Pulls<'a> {
    pub api: &'a Api,
    pub token: &'a Token,
    pub repository: &'a str,
}

/// A branch of that repository or of a fork of it.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub repository: &'a str,
    pub branch: &'a str,
}

#[derive(Deserialize)]
pub struct Pull {
    number: u64,
    html_url: String,
    node_id: String,
    state: String,
    merged_at: Option<String>,
    #[serde(default)]
    pub draft: bool,
    pub mergeable: Option<bool>,
    pub head: Tip,
}

#[derive(Deserialize)]
pub struct Tip {
    pub sha: String,
}

impl Head<'_> {
    fn owner(&self) -> &str {
        self.repository.split('/').next().unwrap_or_default()
    }

    /// GitHub ignores a filter that has no owner, and lists every pull request.
    fn label(&self) -> String {
        format!("{}:{}", self.owner(), self.branch)
    }
}

impl Pull {
    pub fn record(&self) -> PullRequest {
        PullRequest { number: self.number, url: self.html_url.clone() }
    }

    pub fn state(&self) -> PullState {
        match (&self.merged_at, self.state.as_str()) {
            (Some(_), _) => PullState::Merged,
            (None, "open") => PullState::Open,
            (None, _) => PullState::Closed,
        }
    }
}

impl Pulls<'_> {
    /// The open and closed ones from this branch, newest first.
    pub async fn from(&self, head: Head<'_>) -> Result<Vec<Pull>> {
        let label: String = url::form_urlencoded::byte_serialize(head.label().as_bytes()).collect();
        let path = self.path(&format!("pulls?head={label}&state=all&per_page={PAGE}"));
        Ok(self.api.get(Some(self.token), &path).await?)
    }

    pub async fn get(&self, number: u64) -> Result<Pull> {
        Ok(self.api.get(Some(self.token), &self.path(&format!("pulls/{number}"))).await?)
    }

    /// Gives None where GitHub finds no commits to propose.
    pub async fn open_draft(&self, head: Head<'_>, base: &str, title: &str, body: &str) -> Result<Option<Pull>> {
        let mut request = json!({ "title": title, "body": body, "head": head.label(), "base": base, "draft": true });
        if head.repository != self.repository && self.repository.starts_with(&format!("{}/", head.owner())) {
            request["head_repo"] = head.repository.into();
        }
        let fault = match self.write(Method::POST, "pulls", &request).await {
            Ok(pull) => return Ok(Some(pull)),
            Err(fault) => fault,
        };
        match reasons(&fault) {
            why if why.contains("No commits between") => Ok(None),
            why if why.contains("Draft pull requests are not supported") => {
                Err(Code::DraftsUnsupported.because(format!("{} does not take draft pull requests", self.repository)))
            }
            // An earlier attempt's has only now arrived, and the next lookup finds it.
            why if why.contains("already exists") => Err(Code::GithubUnreachable.because(why)),
            _ => Err(refusal(Code::GithubRefused, fault)),
        }
    }

    pub async fn edit(&self, number: u64, text: &PullRequestText) -> Result<Pull> {
        let edited = self.write(Method::PATCH, &format!("pulls/{number}"), &json!(text)).await;
        edited.map_err(|fault| refusal(Code::GithubRefused, fault))
    }

    pub async fn close(&self, pull: &Pull) -> Result<()> {
        let closed = self.write(Method::PATCH, &format!("pulls/{}", pull.number), &json!({ "state": "closed" })).await;
        closed.map(drop::<Value>).map_err(|fault| refusal(Code::LandingRefused, fault))
    }

    /// GitHub itself refuses it where the head has moved since `pull` was read.
    pub async fn merge(&self, pull: &Pull, method: MergeMethod) -> Result<()> {
        let request = json!({ "sha": pull.head.sha, "merge_method": method });
        let merged = self.write(Method::PUT, &format!("pulls/{}/merge", pull.number), &request).await;
        merged.map(drop::<Value>).map_err(|fault| match fault {
            Fault::Refused { status: 409, .. } => refusal(Code::PublicationChanged, fault),
            fault => refusal(Code::LandingRefused, fault),
        })
    }

    /// The REST API has no call for this.
    pub async fn mark_ready(&self, pull: &Pull) -> Result<()> {
        let query = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";
        let request = json!({ "query": query, "variables": { "id": pull.node_id } });
        let reply: Value = self.api.graphql(self.token, &request).await?.json()?;
        match reply["errors"][0]["message"].as_str() {
            Some(message) => Err(Code::LandingRefused.because(format!("GitHub answered: {message:.300}"))),
            None => Ok(()),
        }
    }

    pub async fn checks(&self, pull: &Pull) -> Result<Option<Vec<CheckResult>>> {
        let commit = format!("commits/{}", pull.head.sha);
        let (runs, statuses) = (format!("{commit}/check-runs"), format!("{commit}/status"));
        let (runs, statuses) = tokio::try_join!(self.list(&runs, "/check_runs"), self.list(&statuses, "/statuses"))?;
        let result = |check: &Value| CheckResult {
            name: first_text(check, &["/name", "/context"]),
            state: first_text(check, &["/conclusion", "/status", "/state"]),
        };
        // Half of the checks would pass for all of them.
        Ok(runs.zip(statuses).map(|(runs, statuses)| runs.iter().chain(&statuses).map(result).collect()))
    }

    pub async fn reviews(&self, pull: &Pull) -> Result<Option<Vec<ReviewVerdict>>> {
        Ok(self.list(&format!("pulls/{}/reviews", pull.number), "").await?.as_deref().map(standing))
    }

    /// Every page's items, which lie at the pointer. None where the token may not read them, or they are too many.
    pub(super) async fn list(&self, path: &str, pointer: &str) -> Result<Option<Vec<Value>>> {
        let mut items = Vec::new();
        for page in 1..=MOST_PAGES {
            let path = self.path(&format!("{path}?per_page={PAGE}&page={page}"));
            let reply = match self.api.send(Some(self.token), Method::GET, &path, None).await {
                Err(Fault::NotFound | Fault::Refused { status: 403, .. }) => break,
                reply => reply?,
            };
            items.extend(
                reply.json::<Value>()?.pointer(pointer).and_then(Value::as_array).into_iter().flatten().cloned(),
            );
            if !reply.header("link").is_some_and(|link| link.contains("rel=\"next\"")) {
                return Ok(Some(items));
            }
        }
        Ok(None)
    }

    pub(super) async fn write<T: serde::de::DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T, Fault> {
        self.api.send(Some(self.token), method, &self.path(path), Some(body)).await?.json()
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("/repos/{}/{rest}", self.repository)
    }
}

fn first_text(value: &Value, pointers: &[&str]) -> String {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str()).unwrap_or_default().into()
}

/// GitHub lists every review ever made. A comment does not withdraw its author's earlier verdict.
fn standing(history: &[Value]) -> Vec<ReviewVerdict> {
    let mut verdicts = Vec::<ReviewVerdict>::new();
    for review in history.iter().filter(|review| review["state"] != "PENDING") {
        let (login, state) = (first_text(review, &["/user/login"]), first_text(review, &["/state"]).to_lowercase());
        match verdicts.iter_mut().find(|earlier| earlier.login == login) {
            Some(_) if state == "commented" => {}
            Some(earlier) => earlier.state = state,
            None => verdicts.push(ReviewVerdict { login, state }),
        }
    }
    verdicts
}

/// A refusal's message, with those of the fields that it finds fault with.
fn reasons(fault: &Fault) -> String {
    let Fault::Refused { body, .. } = fault else { return String::new() };
    let parts = [body].into_iter().chain(body["errors"].as_array().into_iter().flatten());
    parts.map(|part| first_text(part, &["/message", "/field"])).collect::<Vec<_>>().join(": ")
}

fn refusal(code: Code, fault: Fault) -> Problem {
    match fault {
        Fault::Refused { status, .. } => code.because(format!("GitHub answered {status}: {:.500}", reasons(&fault))),
        fault => fault.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reviewer_stands_by_their_last_verdict() {
        let history =
            [("a", "CHANGES_REQUESTED"), ("b", "COMMENTED"), ("a", "APPROVED"), ("a", "COMMENTED"), ("c", "PENDING")];
        let history = history.map(|(login, state)| json!({ "user": { "login": login }, "state": state }));
        let expected = json!([{ "login": "a", "state": "approved" }, { "login": "b", "state": "commented" }]);
        assert_eq!(json!(standing(&history)), expected);
    }
}
