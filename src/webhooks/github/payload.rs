//! Reads GitHub's payloads, and keeps the little that an errand needs.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Unless;
use super::words::{clipped, is_hangars, mentions};
use crate::error::{Code, Result};
use crate::records::{Cause, GithubAccount, Issue, Remark};

pub const FAILURES: [&str; 4] = ["failure", "timed_out", "startup_failure", "error"];

#[derive(Deserialize)]
struct Envelope {
    action: Option<String>,
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct IssueEvent {
    issue: GivenIssue,
    comment: Option<Writing>,
    sender: User,
}

#[derive(Deserialize)]
struct GivenIssue {
    number: u64,
    title: String,
    body: Option<String>,
    user: Option<User>,
    pull_request: Option<IgnoredAny>,
}

/// A comment or a review.
#[derive(Deserialize)]
struct Writing {
    id: u64,
    body: Option<String>,
    state: Option<String>,
}

#[derive(Deserialize)]
struct ReviewEvent {
    review: Writing,
    pull_request: Numbered,
    sender: User,
}

#[derive(Deserialize)]
struct Numbered {
    number: u64,
}

#[derive(Deserialize)]
struct CheckRunEvent {
    check_run: CheckRun,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    head_sha: String,
    conclusion: Option<String>,
    #[serde(default)]
    output: Output,
}

#[derive(Default, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct StatusEvent {
    sha: String,
    state: String,
    context: String,
    description: Option<String>,
}

/// The repository, and what happened there. A webhook may be set to send JSON, or a form that holds it.
pub fn read(event: &str, body: &[u8], mention: &str) -> Result<Unless<(String, Cause)>> {
    let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    let json = form.as_ref().map_or(body, |(_, payload)| payload.as_bytes());
    let Envelope { action, repository } = parse(json)?;
    let cause = match (event, action.as_deref()) {
        ("issues", Some("opened")) | ("issue_comment", Some("created")) => parse::<IssueEvent>(json)?.cause(mention),
        ("pull_request_review", Some("submitted")) => parse::<ReviewEvent>(json)?.cause(),
        ("check_run", Some("completed")) => {
            let CheckRun { id, name, head_sha, conclusion, output } = parse::<CheckRunEvent>(json)?.check_run;
            let output: Vec<_> = [output.title, output.summary, output.text].into_iter().flatten().collect();
            check(&conclusion.unwrap_or_default(), head_sha, Some(id), &name, &output.join("\n\n"))
        }
        ("status", _) => {
            let StatusEvent { sha, state, context, description } = parse(json)?;
            check(&state, sha, None, &context, &description.unwrap_or_default())
        }
        ("ping", _) => Err("the webhook works"),
        _ => Err("Hangar does not act on this kind of event"),
    };
    Ok(cause.and_then(|cause| Ok((repository.ok_or("it names no repository")?.full_name, cause))))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Code::InvalidRequest.because(format!("the payload is not GitHub's: {error}")))
}

fn check(state: &str, commit: String, run: Option<u64>, name: &str, output: &str) -> Unless<Cause> {
    let failed = || Cause::FailedCheck { commit, run, name: clipped(name), output: clipped(output) };
    FAILURES.contains(&state).then(failed).ok_or("the check did not fail")
}

impl User {
    /// Hangar's own comments are told by their mark, since its shared account may be a person's as well.
    fn author_of(self, text: &str) -> Unless<GithubAccount> {
        match self.kind.as_deref() == Some("Bot") || is_hangars(text) {
            true => Err("a bot wrote it"),
            false => Ok(GithubAccount { id: self.id, login: self.login }),
        }
    }
}

impl IssueEvent {
    fn cause(self, mention: &str) -> Unless<Cause> {
        let GivenIssue { number, title, body, user, pull_request } = self.issue;
        let text = self.comment.as_ref().map_or(&body, |comment| &comment.body).as_deref().unwrap_or_default();
        let by = self.sender.author_of(text)?;
        if !mentions(text, mention) {
            return Err("it does not mention Hangar");
        }
        if pull_request.is_some() {
            return Err("on a pull request, Hangar acts on reviews and not on mentions");
        }
        let (body, author) = (clipped(&body.unwrap_or_default()), user.map(|user| user.login).unwrap_or_default());
        Ok(Cause::Mention {
            by,
            issue: Issue { number, title, body, author },
            comment: self.comment.map(Writing::kept),
        })
    }
}

impl ReviewEvent {
    fn cause(self) -> Unless<Cause> {
        let by = self.sender.author_of(self.review.body.as_deref().unwrap_or_default())?;
        let state = self.review.state.clone().unwrap_or_default();
        Ok(Cause::Review { by, pull_request: self.pull_request.number, state, review: self.review.kept() })
    }
}

impl Writing {
    fn kept(self) -> Remark {
        Remark { id: self.id, body: clipped(&self.body.unwrap_or_default()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_payload_reads_the_same_as_a_form_and_asks_for_nothing_that_it_does_not_say(
            event in "issue_comment|check_run|status|pull_request_review",
            json in crate::mutated([
                r#"{"action":"created","repository":{"full_name":"a/b"},"issue":{"number":1,"title":"t"},
                    "comment":{"id":2,"body":"@hangar a+b%20&c"},"sender":{"id":3,"login":"ada"}}"#,
                r#"{"action":"completed","repository":{"full_name":"a/b"},
                    "check_run":{"id":1,"name":"n","head_sha":"c","conclusion":"failure"}}"#,
            ]),
        ) {
            let outcome = |body: &str| read(&event, body.as_bytes(), "@hangar").map(|it| it.map(|it| serde_json::json!(it)));
            let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &json).finish();
            assert_eq!(outcome(&json), outcome(&form));
            match read(&event, json.as_bytes(), "@hangar") {
                Ok(Ok((_, Cause::Mention { .. }))) => assert!(json.to_lowercase().contains("@hangar")),
                Ok(Ok(_)) => assert!(json.contains("\"failure\"")),
                Ok(Err(_)) => {}
                Err(problem) => assert_eq!(problem.code, Code::InvalidRequest),
            }
        }
    }
}
