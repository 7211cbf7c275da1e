//! The only place that runs git.
//!
//! A session has three stores. The *mirror* holds what came from the remote, and is shared. The *checkout* is the
//! agent's, and git is never pointed at its `.git`. Hangar's git has a folder of its *own*, into which the checkout's
//! commits are copied and verified. Nothing is ever pruned from the mirror or from that folder, so an id stays good.

mod adopt;
mod borrowing;
mod changes;
mod command;
mod create;
mod freeze;
mod handover;
mod history;
mod lfs;
mod locks;
mod mirror;
mod parse;
mod push;
mod remote;
mod replica;
mod scan;
mod sync;
mod untrusted;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::borrowing::remove_unused_mirrors;
pub use self::changes::Span;
use self::command::Git;
pub use self::handover::Handover;
pub use self::history::NewCommit;
use self::mirror::Mirror;
pub use self::parse::{Entry, FileName};
pub use self::remote::Remote;
pub use self::replica::{Replica, Upstream};
use self::untrusted::DotGit;
pub use self::{create::Origin, create::is_branch_name, untrusted::is_checkout};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::files::{self, off_thread};
use crate::records::{Checkout, ObjectId, Session, SessionId};

const ALTERNATES: &str = "objects/info/alternates";

/// One session's repository.
#[derive(Clone)]
pub struct Repo {
    checkout: Arc<Checkout>,
    mirror: Mirror,
    own: PathBuf,
    work: PathBuf,
}

/// A remote commit that Hangar remembers.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Landmark {
    LastBase,
    LastPublished,
    /// A commit that Hangar pushed, and that the checkout's branch did not move to.
    LeftBehind,
    /// A commit that a worker says the files descend from.
    BuildsOn,
}

impl Repo {
    pub fn of(session: &Session, state: &StateDir) -> Result<Self> {
        let missing = || Code::NoCheckout.because(format!("the session {} has no repository", session.id));
        Ok(Self::at(&session.id, *session.workspace.checkout.clone().ok_or_else(missing)?, state))
    }

    fn at(session: &SessionId, checkout: Checkout, state: &StateDir) -> Self {
        Self {
            mirror: Mirror(state.mirror(&checkout.mirror)),
            checkout: checkout.into(),
            own: state.git(session),
            work: state.workspace(session),
        }
    }

    pub fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    /// A command that sees no working files.
    fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Git {
        Git::new(&self.own, arguments)
    }

    /// A command on the agent's files. The agent may swap one for a link while it runs, so it is fenced in.
    fn git_on_files<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Git {
        let git = self.git(arguments).work_tree(&self.work).failing_as(Code::CheckoutUnusable);
        lfs::filter(git).fenced(vec![self.mirror.0.clone()], vec![self.own.clone(), self.work.clone()])
    }

    /// Gives one task the index. A lock file that is there by then was left by a crash.
    pub async fn lock(&self) -> locks::Held {
        let held = locks::hold(&self.own).await;
        tokio::fs::remove_file(self.own.join("index.lock")).await.ok();
        held
    }

    async fn in_checkout<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Self, &DotGit) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let repo = self.clone();
        let done = move || DotGit::open(&repo.work).and_then(|dot_git| act(&repo, &dot_git));
        off_thread(|| done().or_problem(Code::CheckoutUnusable, "cannot use the checkout's .git")).await
    }

    async fn scratch(&self) -> Result<Scratch> {
        let own = self.own.clone();
        let made = off_thread(|| tempfile::tempdir_in(own).or_problem(Code::StorageFailed, "cannot make a folder"));
        Ok(Scratch(made.await?.keep()))
    }

    async fn remember(&self, landmark: Landmark, commit: &ObjectId) -> Result<()> {
        if self.recall(landmark).await.as_ref() == Some(commit) {
            return Ok(());
        }
        let (path, commit) = (self.own.join(<&str>::from(landmark)), commit.clone());
        off_thread(move || files::replace_private_file(&path, commit.as_str().as_bytes())).await
    }

    async fn recall(&self, landmark: Landmark) -> Option<ObjectId> {
        tokio::fs::read_to_string(self.own.join(<&str>::from(landmark))).await.ok()?.parse().ok()
    }
}

/// Such as `2.43.0`.
pub async fn version() -> Result<String> {
    let printed = Git::new("/".as_ref(), ["--version"]).run().await?;
    Ok(String::from_utf8_lossy(&printed).trim().trim_start_matches("git version ").into())
}

/// A temporary folder, removed off the caller's thread.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        tokio::task::spawn_blocking(move || files::remove_tree(&path));
    }
}
