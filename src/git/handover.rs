//! What a worker needs of a session's repository, and following what the worker has pushed or merged.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::freeze::SUBMODULES_BY_COMMIT;
use super::locks::Held;
use super::{Landmark, Repo, parse};
use crate::error::Result;
use crate::records::{Checkout, Frozen, ObjectId, Observed};

const LONGEST_PACKING: Duration = Duration::from_mins(60);

/// Where the gateway's checkout stands.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handover {
    pub(super) checkout: Checkout,
    pub(super) head: ObjectId,
    /// `origin/<base>` and `origin/<branch>`, as last seen.
    pub(super) seen: Observed,
    pub(super) builds_on: Option<ObjectId>,
    pub(super) shallow: Option<String>,
}

impl Handover {
    /// The commits that a worker must have.
    pub fn tips(&self) -> [ObjectId; 3] {
        [&self.head, &self.seen.base, self.seen.branch.as_ref().unwrap_or(&self.head)].map(Clone::clone)
    }
}

impl Repo {
    pub async fn handover(&self, held: &Held) -> Result<Handover> {
        let base = self.recall(Landmark::LastBase).await.unwrap_or_else(|| self.checkout.base_commit.clone());
        Ok(Handover {
            checkout: Checkout { source: None, ..(*self.checkout).clone() },
            head: self.take_head(held).await?,
            seen: Observed { base, branch: self.recall(Landmark::LastPublished).await },
            builds_on: self.recall(Landmark::BuildsOn).await,
            shallow: tokio::fs::read_to_string(self.own.join("shallow")).await.ok(),
        })
    }

    /// The files that a checkout of the handover's head would not get right: those that differ, and the large ones.
    pub async fn beyond_head(&self, _: &Held) -> Result<Vec<PathBuf>> {
        let large = self.git_on_files(["ls-files", "-z", "--", ":(attr:filter=lfs)"]).env("GIT_LITERAL_PATHSPECS", "0");
        let lists = tokio::try_join!(
            self.git_on_files(["diff-files", "--name-only", "-z", "--no-renames", SUBMODULES_BY_COMMIT]).run(),
            self.git_on_files(["ls-files", "-z", "--others"]).run(),
            large.run(),
        )?;
        let lists = <[_; 3]>::from(lists).concat();
        let files = parse::names(&lists).filter(|name| !name.0.ends_with(b"/"));
        let mut names: Vec<_> = files.map(|name| name.as_path().to_owned()).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub async fn pack_history(&self, wanted: &[ObjectId], known: &[ObjectId], file: &Path) -> Result<()> {
        let revisions = wanted.iter().map(|id| format!("{id}\n")).chain(known.iter().map(|id| format!("^{id}\n")));
        let pack = self.git(["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"]);
        pack.input(revisions.collect::<String>()).writing(file).time_limit(LONGEST_PACKING).run().await.map(drop)
    }

    /// Notes a worker's word that the files descend from a commit. It counts only once GitHub shows that commit.
    pub async fn note_builds_on(&self, commit: &ObjectId) -> Result<()> {
        self.remember(Landmark::BuildsOn, commit).await
    }

    /// Puts frozen work on top of what its worker had pushed.
    pub async fn on_top_of_worker(&self, mut frozen: Frozen, observed: &Observed) -> Result<Frozen> {
        if let Some(commit) = frozen.builds_on.clone()
            && self.follow(&commit, observed, &self.lock().await).await?
            && self.is_ancestor(&frozen.head, &commit).await?
        {
            frozen.head = commit;
        }
        Ok(frozen)
    }

    /// Says whether GitHub has the commit. If so, a branch that is behind moves up to it, and the files stay.
    pub(super) async fn follow(&self, commit: &ObjectId, observed: &Observed, held: &Held) -> Result<bool> {
        let tip = observed.branch.as_ref().unwrap_or(&observed.base);
        if !self.has_commit(commit).await? || !self.is_ancestor(commit, tip).await? {
            return Ok(false);
        }
        let head = self.take_head(held).await?;
        if head != *commit && self.is_ancestor(&head, commit).await? {
            if observed.branch.is_some() {
                self.lend(tip, &head, &self.checkout.branch).await?;
                self.remember(Landmark::LastPublished, tip).await?;
            }
            self.move_head(&head, commit, held).await?;
        }
        Ok(true)
    }
}
