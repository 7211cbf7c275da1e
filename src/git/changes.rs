//! What a session has changed, and whether any of it exists nowhere else.

use super::command::Git;
use super::{Landmark, Repo, parse};
use crate::error::{Code, Result};
use crate::records::{ChangedFile, FileStatus, Frozen, ObjectId};

const DIFF_LIMIT: u64 = 16 << 20;

/// The two ends of a session's changes, at one moment.
pub struct Span {
    pub since: ObjectId,
    pub frozen: Frozen,
}

impl Repo {
    pub async fn changes(&self, span: &Span) -> Result<Vec<ChangedFile>> {
        let listed = self.compare(&span.since, &span.frozen).args(["--raw", "-z", "--no-renames"]).run().await?;
        let files = parse::differences(&listed)?.into_iter().map(|difference| ChangedFile {
            path: difference.name.to_string(),
            status: match (difference.old.mode, difference.new.mode) {
                (0, _) => FileStatus::Added,
                (_, 0) => FileStatus::Deleted,
                _ => FileStatus::Modified,
            },
        });
        Ok(files.collect())
    }

    /// Of everything, or of one file or folder.
    pub async fn diff(&self, span: &Span, path: Option<&str>) -> Result<String> {
        if path.is_some_and(|path| path.contains('\0') || path.split('/').any(|part| matches!(part, "" | "." | ".."))) {
            return Err(Code::InvalidRequest.because("`path` is a path in the repository, such as src/main.rs"));
        }
        let patch = self.compare(&span.since, &span.frozen).args(["--patch", "--find-renames", "--"]).args(path);
        let patch = patch.set("core.quotePath", "false").output_limit(DIFF_LIMIT);
        Ok(String::from_utf8_lossy(&patch.run().await?).into_owned())
    }

    pub(super) fn compare(&self, since: &ObjectId, frozen: &Frozen) -> Git {
        self.git(["diff-tree", "-r", "--ignore-submodules=none", since.as_str(), frozen.tree.as_str()])
    }

    pub async fn span(&self) -> Result<Span> {
        let frozen = self.snapshot(&self.lock().await).await?;
        let base = self.recall(Landmark::LastBase).await.unwrap_or_else(|| self.checkout.base_commit.clone());
        Ok(Span { since: self.merge_bases(&frozen.head, &base).await?.into_iter().next().unwrap_or(base), frozen })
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
