//! Bringing the checkout's branch and index up to a commit that Hangar has.
//!
//! Objects go first, then the index, then the branch, each by one rename. The branch is the point of commitment:
//! until it has moved, the checkout only shows staged changes, and doing it all again is harmless.

use super::locks::Held;
use super::{Landmark, Repo};
use crate::error::Result;
use crate::records::{Frozen, ObjectId};

impl Repo {
    /// For a commit that has been pushed. It is false where the agent has committed since, and its branch stays.
    pub async fn adopt(&self, frozen: &Frozen, commit: &ObjectId) -> Result<bool> {
        let held = self.lock().await;
        self.remember(Landmark::LastPublished, commit).await?;
        self.lend(commit, &frozen.head, &self.checkout.branch).await?;
        let moved = self.move_head(&frozen.head, commit, &held).await?;
        if !moved {
            self.remember(Landmark::LeftBehind, commit).await?;
        }
        Ok(moved)
    }

    /// Makes a commit `origin/<branch>` in a checkout that has `known`, with the objects that the mirror lacks.
    pub(super) async fn lend(&self, commit: &ObjectId, known: &ObjectId, branch: &str) -> Result<()> {
        let scratch = self.scratch().await?;
        let pack = self.git(["pack-objects", "--quiet", "--revs", "--local", "--non-empty", "--window=0"]);
        // The copy is what must last.
        let pack = pack.set("core.fsync", "none").args([scratch.0.join("pack")]);
        let name = pack.input(format!("{commit}\n^{known}\n")).run().await?;
        let (name, folder) = (String::from_utf8_lossy(&name).trim().to_owned(), scratch.0.clone());
        let (commit, tracking) = (commit.clone(), format!("refs/remotes/origin/{branch}"));
        self.in_checkout(move |_, dot_git| {
            for file in ["pack", "idx"].iter().filter(|_| !name.is_empty()).map(|kind| format!("pack-{name}.{kind}")) {
                dot_git.receive(&format!("objects/pack/{file}"), &folder.join(&file))?;
            }
            dot_git.set_ref(&tracking, &commit)
        })
        .await
    }

    pub(super) async fn move_head(&self, from: &ObjectId, to: &ObjectId, held: &Held) -> Result<bool> {
        self.reset_index(to, held).await?;
        let (from, to) = (from.clone(), to.clone());
        self.in_checkout(move |repo, dot_git| {
            let head = dot_git.head()?;
            if head.commit == to || head.commit != from || dot_git.is_midway() {
                return Ok(head.commit == to);
            }
            dot_git.receive("index", &repo.own.join("index"))?;
            let is_unmoved = dot_git.head()? == head;
            if is_unmoved {
                dot_git.set_ref(&head.reference, &to)?;
            }
            Ok(is_unmoved)
        })
        .await
    }
}
