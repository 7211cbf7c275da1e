//! Where a repository is, how git proves itself there, and what its refusals mean.

use std::path::Path;
use std::time::Duration;

use url::Url;

use super::command::{Git, Output};
use crate::error::{Code, Problem, Result};
use crate::secret::Secret;

/// A transfer that stalls ends much sooner.
const TRANSFER_LIMIT: Duration = Duration::from_secs(3600);
const STALL_SECONDS: &str = "60";

/// The token lives in the environment of this one command.
const HELPER: &str =
    r#"!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$HANGAR_GIT_TOKEN"; }; f"#;

#[derive(Clone)]
pub struct Remote {
    pub(super) url: String,
    pub(super) name: String,
    /// None for a folder on this machine.
    web: Option<Url>,
    token: Option<Secret>,
}

impl Remote {
    pub fn new(web: &Url, repository: &str, token: Option<Secret>) -> Self {
        let url = format!("{}/{repository}.git", web.as_str().trim_end_matches('/'));
        Self { url, name: repository.to_owned(), web: Some(web.clone()), token }
    }

    pub fn local(folder: &Path) -> Self {
        let path = folder.display().to_string();
        Self { url: path.clone(), name: path, web: None, token: None }
    }

    /// Lets a command reach this remote.
    pub(super) fn admit(&self, git: Git) -> Git {
        let git = git.time_limit(TRANSFER_LIMIT).failing_as(Code::GitUnreachable);
        let Some(web) = &self.web else {
            return git.set("protocol.file.allow", "always").env("GIT_LFS_SKIP_SMUDGE", "1");
        };
        // These outrank a `.lfsconfig` among the repository's files.
        let lfs = format!("{}/info/lfs", self.url);
        let git = git.set("lfs.url", &lfs).set("lfs.pushurl", &lfs).set(&format!("lfs.{lfs}.locksverify"), "false");
        let git = git.set("lfs.allowincompletepush", "false").set("lfs.transfer.maxretries", "2");
        let git = git.set(&format!("protocol.{}.allow", web.scheme()), "always");
        let git = git.set("http.lowSpeedLimit", "1").set("http.lowSpeedTime", STALL_SECONDS);
        let Some(token) = &self.token else { return git };
        git.set(&format!("credential.{}.helper", web.origin().ascii_serialization()), HELPER)
            .set(&format!("lfs.{lfs}.access"), "basic")
            // From git 2.46, this saves the request that would be refused.
            .set(&format!("http.{}.proactiveAuth", self.url), "basic")
            .env("HANGAR_GIT_TOKEN", token.expose())
    }

    pub(super) async fn run(&self, git: Git) -> Result<Vec<u8>> {
        let output = self.admit(git).output().await?;
        if output.code == Some(0) { Ok(output.stdout) } else { Err(self.explain(&output)) }
    }

    pub(super) fn explain(&self, output: &Output) -> Problem {
        let mut problem = output.problem(if self.web.is_some() { meaning(&output.stderr) } else { Code::GitFailed });
        // Git does not pass on how long GitHub asks for.
        problem.retry_after = (self.web.is_some() && output.stderr.contains(RATE_LIMIT)).then_some(60);
        problem.detail = format!("{}: {}", self.name, problem.detail);
        problem.detail = self.token.iter().fold(problem.detail, |detail, token| token.mask(detail));
        problem
    }
}

const RATE_LIMIT: &str = "rate limit";

/// What is not known to be a refusal may pass.
fn meaning(complaint: &str) -> Code {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    if says(&["was archived"]) {
        Code::RepositoryArchived
    } else if says(&[RATE_LIMIT]) {
        Code::GitUnreachable
    } else if says(&["Authentication failed", "could not read Username", "error: 403", "Authorization error"]) {
        Code::RepositoryForbidden
    } else if says(&["' not found", "Repository not found"]) {
        Code::RepositoryMissing
    } else {
        Code::GitUnreachable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_waited_out_and_another_refusal_is_not() {
        let remote = Remote::new(&"https://github.com/".parse().unwrap(), "acme/app", None);
        let meaning_of = |said: &str| {
            let stderr = format!("remote: {said}\nfatal: The requested URL returned error: 403");
            let problem = remote.explain(&Output { code: Some(128), stdout: Vec::new(), stderr });
            (problem.code, problem.retry_after)
        };
        assert_eq!(meaning_of("API rate limit exceeded"), (Code::GitUnreachable, Some(60)));
        assert_eq!(meaning_of("Permission denied"), (Code::RepositoryForbidden, None));
    }
}
