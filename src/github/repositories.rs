//! Looks a repository up: its present name, its default branch, and what the account may do there.

use serde::Deserialize;

use super::{Api, Fault, Token};
use crate::error::{Code, Problem, Result};

#[derive(Clone, Debug, Deserialize)]
pub struct Repository {
    /// `owner/name`, after any rename.
    pub full_name: String,
    pub default_branch: String,
    #[serde(default)]
    pub archived: bool,
    /// Absent without a token.
    pub permissions: Option<Permissions>,
    /// What it is a fork of.
    pub parent: Option<Box<Repository>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Permissions {
    pub push: bool,
}

/// Whether this is `owner/name`, and so cannot lead a credential to another path.
pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !["", ".", ".."].contains(&part)
            && part.len() <= 100
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// The name must have passed [`is_name`].
pub async fn look_up(api: &Api, token: Option<&Token>, name: &str) -> Result<Repository> {
    api.get(token, &format!("/repos/{name}")).await.map_err(|fault| match fault {
        Fault::NotFound => {
            Code::RepositoryMissing.because(format!("{name} does not exist, or this account cannot see it"))
        }
        Fault::Refused { status: 403, .. } => {
            Code::RepositoryForbidden.because(format!("{name}: {}", Problem::from(fault).detail))
        }
        fault => fault.into(),
    })
}

impl Repository {
    pub fn require_open(&self) -> Result<()> {
        match self.archived {
            true => Err(Code::RepositoryArchived.because(format!("{} is archived", self.full_name))),
            false => Ok(()),
        }
    }

    pub fn require_push(&self) -> Result<()> {
        self.require_open()?;
        match self.permissions {
            Some(Permissions { push: false }) => Err(Code::RepositoryForbidden
                .because(format!("the GitHub account may not push to {}", self.full_name))
                .hint("Give the account write access, or open the session on a fork that it owns.")),
            _ => Ok(()),
        }
    }

    /// Where its pull requests are opened.
    pub fn target(&self) -> &Self {
        self.parent.as_deref().unwrap_or(self)
    }
}
