//! What a session has changed, and whether any of it exists nowhere else.

use super::command::Git;
use super::{Landmark, Repo, parse};
use crate::error::Result;
use crate::records::{ChangedFile, Changes, FileStatus, Frozen, ObjectId};

const DIFF_LIMIT: u64 = 16 << 20;

impl Repo {
    pub async fn changes(&self) -> Result<Changes> {
        let (since, frozen) = self.span().await?;
        let listed = self.compare(&since, &frozen).args(["--raw", "-z", "--no-renames"]).run().await?;
        let files = parse::differences(&listed)?.into_iter().map(|difference| ChangedFile {
            path: difference.name.to_string(),
            status: match (difference.old.mode, difference.new.mode) {
                (0, _) => FileStatus::Added,
                (_, 0) => FileStatus::Deleted,
                _ => FileStatus::Modified,
            },
        });
        Ok(Changes { since, head: frozen.head, files: files.collect() })
    }

    pub async fn diff(&self) -> Result<String> {
        let (since, frozen) = self.span().await?;
        let patch = self.compare(&since, &frozen).args(["--patch", "--find-renames"]).set("core.quotePath", "false");
        Ok(String::from_utf8_lossy(&patch.output_limit(DIFF_LIMIT).run().await?).into_owned())
    }

    pub(super) fn compare(&self, since: &ObjectId, frozen: &Frozen) -> Git {
        self.git(["diff-tree", "-r", "--ignore-submodules=none", since.as_str(), frozen.tree.as_str()])
    }

    async fn span(&self) -> Result<(ObjectId, Frozen)> {
        let frozen = self.snapshot(&self.lock().await).await?;
        let base = self.recall(Landmark::LastBase).await.unwrap_or_else(|| self.checkout.base_commit.clone());
        Ok((self.merge_bases(&frozen.head, &base).await?.into_iter().next().unwrap_or(base), frozen))
    }

    /// Where git cannot tell, it does.
    pub async fn holds_work(&self) -> bool {
        !self.is_all_published().await.unwrap_or(false)
    }

    async fn is_all_published(&self) -> Result<bool> {
        let frozen = self.freeze().await?;
        // Hangar never looks inside a submodule.
        let (tips, has_submodules) = self.in_checkout(|_, git| Ok((git.local_tips()?, git.has("modules")))).await?;
        let public = [self.recall(Landmark::LastBase).await, self.recall(Landmark::LastPublished).await];
        let public = public.iter().flatten().chain([&self.checkout.base_commit]).map(|id| format!("^{id}\n"));
        let revisions: String = tips.iter().chain([&frozen.head]).map(|id| format!("{id}\n")).chain(public).collect();
        let unpublished = self.git(["rev-list", "--max-count=1", "--stdin"]).input(revisions).run().await?;
        let committed = self.git(["rev-parse", &format!("{}^{{tree}}", frozen.head)]).id().await?;
        Ok(unpublished.is_empty() && committed == frozen.tree && !has_submodules)
    }
}
