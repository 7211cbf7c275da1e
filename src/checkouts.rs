//! Opening a session on a repository: who may, where it comes from, and with which credential.

use std::path::Path;

use url::Url;
use wildmatch::WildMatch;

use crate::access::{Caller, Scope};
use crate::config::{Agent, StateDir};
use crate::error::{Code, OrProblem, Result};
use crate::files::{self, off_thread};
use crate::git::{self, Origin, Remote, Repo};
use crate::github::{Github, Token, repositories};
use crate::records::{Checkout, Session, SessionId, Synced, Workspace, WorkspaceKind};
use crate::workspace;

const LONGEST_SLUG: usize = 40;

/// Where a checkout comes from.
pub enum Source {
    Github(String),
    Folder(String),
}

impl Source {
    /// A repository that the caller named.
    pub fn named(name: &str, caller: &Caller, agent: Agent) -> Result<Self> {
        Self::allowed(name, agent, caller.role_has(Scope::Write))
    }

    /// A repository that a model named. Whoever sent the turn, the operator must have listed it.
    pub fn listed(name: &str, agent: Agent) -> Result<Self> {
        Self::allowed(name, agent, false)
    }

    fn allowed(name: &str, agent: Agent, without_a_list: bool) -> Result<Self> {
        if !repositories::is_name(name) {
            return Err(Code::InvalidRequest.because("write `repository` as owner/name"));
        }
        let is_allowed = match agent.setting(|agent| &agent.repositories) {
            Some(patterns) => patterns.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(name)),
            None => without_a_list,
        };
        let refused =
            || Code::RepositoryNotAllowed.because(format!("the agent {} may not open {name} for you", agent.id));
        is_allowed.then(|| Self::Github(name.to_owned())).ok_or_else(refused)
    }

    /// A person's own checkout stands for its origin, where that is on GitHub.
    pub async fn behind(folder: &Path, github: &Github) -> Result<Self> {
        let (web, host) = (github.api().web_url("/"), github.api().host().as_str());
        let name = Repo::origin_of(folder).await?.and_then(|url| name_in(&url, &web, host));
        Ok(name.map_or_else(|| Self::Folder(folder.display().to_string()), Self::Github))
    }

    pub fn of(checkout: &Checkout) -> Self {
        let folder = || Self::Folder(checkout.source.clone().unwrap_or_default());
        checkout.repository.clone().map_or_else(folder, Self::Github)
    }
}

/// Makes a checkout for a session that is not stored yet. Unless [`keep`] follows, it is removed as an orphan.
pub async fn open(
    github: &Github,
    state: &StateDir,
    session: &Session,
    source: Source,
    base: Option<String>,
) -> Result<Workspace> {
    if base.as_deref().is_some_and(|base| !git::is_branch_name(base)) {
        return Err(Code::InvalidRequest.because("`base` is not the name of a branch"));
    }
    let pinned = github.pin(&session.agent);
    let origin = match source {
        Source::Folder(path) => Origin { remote: Remote::local(path.as_ref()), parent: None, base },
        Source::Github(name) => {
            let credential = pinned.credential().await?;
            let token = credential.as_ref().map(|it| &it.token);
            let found = repositories::look_up(github.api(), token, &name).await?;
            found.require_open()?;
            let remote = |name| remote(github, name, token);
            Origin {
                remote: remote(&found.full_name)?,
                parent: found.parent.as_ref().map(|parent| remote(&parent.full_name)).transpose()?,
                base: base.or_else(|| Some(found.target().default_branch.clone())),
            }
        }
    };
    let mark = state.opening(&session.id);
    off_thread(move || {
        mark.parent().map_or(Ok(()), files::create_private_dir)?;
        std::fs::write(&mark, "").or_problem(Code::StorageFailed, "cannot begin a checkout")
    })
    .await?;
    match Repo::create(&session.id, &branch_name(session), origin, state).await {
        Ok(checkout) => Ok(Workspace {
            kind: WorkspaceKind::Checkout,
            path: state.workspace(&session.id),
            checkout: Some(checkout.into()),
        }),
        Err(problem) => discard(&session.id, state).await.and(Err(problem)),
    }
}

/// For a session that is now stored.
pub async fn keep(session: &SessionId, state: &StateDir) {
    // A mark that stays is harmless: the database is asked before anything is removed.
    tokio::fs::remove_file(state.opening(session)).await.ok();
}

/// Removes what was made for a session that was never stored.
pub async fn discard(session: &SessionId, state: &StateDir) -> Result<()> {
    let (id, its_state) = (session.clone(), state.clone());
    off_thread(move || workspace::remove(&id, &its_state)).await?;
    tokio::fs::remove_file(state.opening(session)).await.ok();
    Ok(())
}

/// Runs on if the caller hangs up or the turn is aborted, so that the files are not left half updated.
pub async fn sync(
    github: &Github,
    state: &StateDir,
    session: &Session,
    may_change: impl Future<Output = Result<()>> + Send + 'static,
) -> Result<Synced> {
    let (github, state, session) = (github.clone(), state.clone(), session.clone());
    let synced = tokio::spawn(async move { catch_up(&github, &state, &session, may_change).await });
    synced.await.or_problem(Code::Internal, "the sync ended early")?
}

async fn catch_up(
    github: &Github,
    state: &StateDir,
    session: &Session,
    may_change: impl Future<Output = Result<()>>,
) -> Result<Synced> {
    let repo = Repo::of(session, state)?;
    match Source::of(repo.checkout()) {
        Source::Folder(path) => {
            repo.sync(&Remote::local(path.as_ref()), &Remote::local(path.as_ref()), may_change).await
        }
        Source::Github(name) => {
            let credential = github.pin(&session.agent).credential().await?;
            let remote = |name| remote(github, name, credential.as_ref().map(|it| &it.token));
            repo.sync(&remote(&name)?, &remote(repo.checkout().parent.as_ref().unwrap_or(&name))?, may_change).await
        }
    }
}

/// Whether deleting the session would discard files.
pub async fn holds_work(session: &Session, state: &StateDir) -> Result<bool> {
    let folder = session.workspace.clone();
    match Repo::of(session, state) {
        Ok(repo) => Ok(repo.holds_work().await),
        Err(_) => off_thread(move || Ok(workspace::holds_work(&folder))).await,
    }
}

pub fn remote(github: &Github, name: &str, token: Option<&Token>) -> Result<Remote> {
    let web = Url::parse(&github.api().web_url("")).or_problem(Code::ConfigInvalid, "GitHub's address")?;
    Ok(Remote::new(&web, name, token.map(|token| token.secret.clone())))
}

/// The title's words, then the random end of the session's id.
fn branch_name(session: &Session) -> String {
    let (title, id) = (session.title.as_deref().unwrap_or_default(), session.id.as_str());
    let words = title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = String::new();
    for word in words {
        if slug.len() + word.len() > LONGEST_SLUG {
            break;
        }
        slug += &(word.to_ascii_lowercase() + "-");
    }
    slug + &id[id.len() - 8..]
}

/// The `owner/name` in any of the ways that people write a remote on this host.
fn name_in(remote: &str, web: &str, host: &str) -> Option<String> {
    let is_host = |name: &str| name.eq_ignore_ascii_case(host);
    let as_for_scp =
        || remote.split_once(':').filter(|(at, _)| !at.contains('/') && at.rsplit('@').next().is_some_and(is_host));
    let url = Url::parse(remote).ok().filter(|url| url.host_str().is_some_and(is_host));
    let path = remote.strip_prefix(web).or(url.as_ref().map(Url::path));
    let path = path.or_else(|| Some(as_for_scp()?.1))?.trim_matches('/');
    Some(path.strip_suffix(".git").unwrap_or(path)).filter(|name| repositories::is_name(name)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_origin_is_recognised_on_the_configured_host_alone() {
        let name = |remote| super::name_in(remote, "https://github.com/", "github.com");
        for remote in
            ["https://me@github.com/acme/app/", "git@github.com:acme/app.git", "ssh://git@github.com/acme/app"]
        {
            assert_eq!(name(remote).as_deref(), Some("acme/app"), "{remote}");
        }
        for remote in ["https://github.com.example/acme/app", "git@gitlab.com:acme/app.git", "/srv/acme/app"] {
            assert_eq!(name(remote), None, "{remote}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_way_of_writing_an_origin_gives_its_name(
            start in "(https://|ssh://git@)(github|GitHub)\\.com/|(git@)?(github|GitHub)\\.com:",
            name in "[a-zA-Z0-9-]{1,9}/[a-z_][a-z_.]{0,2}",
            end in "(\\.git)?/?",
        ) {
            let origin = format!("{start}{name}{end}");
            assert_eq!(super::name_in(&origin, "https://github.com/", "github.com"), Some(name));
            for elsewhere in [origin.replacen(".com", ".com.test", 1), format!("/srv/{origin}"), format!("https://a.test/{origin}")] {
                assert_eq!(super::name_in(&elsewhere, "https://github.com/", "github.com"), None, "{elsewhere}");
            }
        }

        #[test]
        fn a_name_is_two_segments_of_any_url(text in crate::mutated(["acme/app", "a/..", "git@github.com:acme/app.git"])) {
            let name = super::name_in(&text, "https://github.com/", "github.com");
            for name in name.iter().chain(super::repositories::is_name(&text).then_some(&text)) {
                let url = url::Url::parse(&format!("https://api.test/{name}")).unwrap();
                assert_eq!((&url.path()[1..], name.matches('/').count()), (name.as_str(), 1));
            }
        }
    }
}
