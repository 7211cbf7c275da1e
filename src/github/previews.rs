//! What Hangar reads from GitHub to show to people: public issues and pull requests, and repositories to choose from.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::form_urlencoded::byte_serialize;
use utoipa::ToSchema;

use super::{Api, Fault, Github, Token, repositories};
use crate::error::{Code, Problem, Result};
use crate::records::AgentId;

/// GitHub's own limit.
const LONGEST_SEARCH: usize = 256;

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    kind: PreviewKind,
    state: PreviewState,
    title: String,
    /// None for a deleted account.
    author: Option<String>,
    comments: u64,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Timestamp,
    url: String,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PreviewKind {
    Issue,
    PullRequest,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PreviewState {
    Open,
    Draft,
    Closed,
    Merged,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundRepository {
    #[serde(alias = "full_name")]
    full_name: String,
    description: Option<String>,
    /// Also true for an enterprise's internal one.
    private: bool,
    archived: bool,
    #[serde(alias = "default_branch")]
    default_branch: String,
}

/// GitHub describes a pull request as an issue too.
#[derive(Deserialize)]
struct Issue {
    title: String,
    state: PreviewState,
    draft: Option<bool>,
    pull_request: Option<Merge>,
    user: Option<User>,
    comments: u64,
    updated_at: Timestamp,
    repository_url: String,
}

#[derive(Deserialize)]
struct Merge {
    merged_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Search {
    items: Vec<FoundRepository>,
}

impl Github {
    pub async fn preview(&self, agent: &AgentId, owner: &str, name: &str, number: u64) -> Result<Preview> {
        let repository = format!("{owner}/{name}");
        if !repositories::is_name(&repository) {
            return Err(Code::InvalidRequest.because(format!("{repository:.200} is not a repository's name")));
        }
        let identity = self.pin(agent);
        let token = match identity.is_managed() {
            true => identity.credential().await?.map(|credential| credential.token),
            false => self.service_token(),
        };
        let credential = token.as_ref().map(|token| token.secret.fingerprint()).unwrap_or_default();
        let key = format!("{} {credential} {repository} {number}", self.api().host().as_str());
        let lookup = read_public(self.api().clone(), token, repository.clone(), number);
        self.0.previews.get(key, lookup).await.map_err(|fault| match fault {
            Fault::NotFound => Code::NotFound
                .because(format!("{repository}#{number} does not exist, or is not public"))
                .hint("Check the name and the number. Only public repositories have previews."),
            // A refresh may have replaced the token on the way.
            Fault::Unauthorized if identity.is_managed() => {
                Problem::from(fault).hint("Try again. If it lasts, GET /v1/github/status says why.")
            }
            fault => explain(fault),
        })
    }

    /// The first hundred whose names match, or else of the credential's own.
    pub async fn find_repositories(&self, words: &str) -> Result<Vec<FoundRepository>> {
        let (api, token, words) = (self.api(), self.service_token(), words.trim());
        if words.len() > LONGEST_SEARCH {
            return Err(Code::InvalidRequest.because(format!("`q` is over {LONGEST_SEARCH} bytes")));
        }
        if !words.is_empty() {
            let words: String = byte_serialize(words.as_bytes()).collect();
            let path = format!("/search/repositories?per_page=100&q={words}+in:name+fork:true");
            return Ok(api.get::<Search>(token.as_ref(), &path).await.map_err(explain)?.items);
        }
        let token = token.ok_or_else(|| {
            let hint = "Set `gateway.controlUi.github.token`, or search the public ones with `q`.";
            Code::GithubCredentialMissing.because("there is no account whose repositories to list").hint(hint)
        })?;
        api.get(Some(&token), "/user/repos?per_page=100&sort=pushed").await.map_err(explain)
    }

    fn service_token(&self) -> Option<Token> {
        let host = self.api().host();
        let config = self.0.setup.config.now();
        let own = config.gateway.control_ui.github.token_for(host);
        let own = own.map(|secret| Token { host: host.clone(), secret: secret.clone() });
        own.or_else(|| self.environment_token().filter(|_| host.is_dotcom()))
    }
}

fn explain(fault: Fault) -> Problem {
    match fault {
        Fault::Unauthorized => {
            Problem::from(fault).hint("Replace `gateway.controlUi.github.token`, or without one, GH_TOKEN.")
        }
        fault => fault.into(),
    }
}

async fn read_public(api: Api, token: Option<Token>, repository: String, number: u64) -> Result<Preview, Fault> {
    let repository: FoundRepository = api.get(token.as_ref(), &format!("/repos/{repository}")).await?;
    if repository.private {
        return Err(Fault::NotFound);
    }
    let name = repository.full_name;
    let issue: Issue = api.get(token.as_ref(), &format!("/repos/{name}/issues/{number}")).await?;
    // A transferred issue redirects to its new repository, which may be private.
    if !issue.repository_url.ends_with(&format!("/repos/{name}")) {
        return Err(Fault::NotFound);
    }
    let (kind, page) = match issue.pull_request {
        Some(_) => (PreviewKind::PullRequest, "pull"),
        None => (PreviewKind::Issue, "issues"),
    };
    let state = match issue.state {
        _ if issue.pull_request.is_some_and(|merge| merge.merged_at.is_some()) => PreviewState::Merged,
        PreviewState::Open if issue.draft == Some(true) => PreviewState::Draft,
        state => state,
    };
    Ok(Preview {
        kind,
        state,
        title: issue.title,
        author: issue.user.map(|user| user.login),
        comments: issue.comments,
        updated_at: issue.updated_at,
        url: api.web_url(&format!("/{name}/{page}/{number}")),
    })
}
