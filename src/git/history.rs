//! Questions about commits, and the making of one.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Repo;
use super::parse::{self, Entry, FileName};
use crate::error::{Code, Problem, Result};
use crate::records::{Frozen, GitAuthor, ObjectId, Observed};

pub struct NewCommit {
    pub author: GitAuthor,
    pub time: Timestamp,
    pub second_parent: Option<ObjectId>,
    pub message: String,
    pub trailers: Vec<(String, String)>,
}

pub struct Proposal {
    /// Whether a pull request would show anything.
    pub changes: bool,
    /// Of every commit that the base does not have.
    pub trailers: Vec<(String, String)>,
    pub uncommitted: bool,
}

impl Repo {
    pub(super) async fn has_commit(&self, id: &ObjectId) -> Result<bool> {
        if *id == self.checkout.base_commit {
            return Ok(true);
        }
        let kind = self.git(["cat-file", "--batch-check=%(objecttype)"]).input(format!("{id}\n")).run().await?;
        Ok(kind == b"commit\n")
    }

    /// A commit counts as its own ancestor.
    pub async fn is_ancestor(&self, older: &ObjectId, newer: &ObjectId) -> Result<bool> {
        let ask = self.git(["merge-base", "--is-ancestor", older.as_str(), newer.as_str()]);
        Ok(older == newer || ask.answer().await?.is_some())
    }

    /// The best common ancestors: none for unrelated commits, and several after merges that cross.
    pub async fn merge_bases(&self, one: &ObjectId, other: &ObjectId) -> Result<Vec<ObjectId>> {
        if one == other {
            return Ok(vec![one.clone()]);
        }
        parse::ids(&self.git(["merge-base", "--all", one.as_str(), other.as_str()]).answer().await?.unwrap_or_default())
    }

    pub async fn check_ancestry(&self, frozen: &Frozen, observed: &Observed) -> Result<()> {
        self.fork_point(frozen, observed).await?;
        match &observed.branch {
            Some(published) if !self.is_ancestor(published, &frozen.head).await? => Err(self.diverged()),
            _ => Ok(()),
        }
    }

    async fn fork_point(&self, frozen: &Frozen, observed: &Observed) -> Result<ObjectId> {
        let unrelated =
            || Code::HistoryUnrelated.because(format!("HEAD shares no history with {}", self.checkout.base));
        self.merge_bases(&frozen.head, &observed.base).await?.into_iter().next().ok_or_else(unrelated)
    }

    pub(super) fn diverged(&self) -> Problem {
        let branch = &self.checkout.branch;
        Code::BranchDiverged.because(format!("{branch} on GitHub has commits that the checkout does not")).hint(
            format!(
                "Run `sync`, put the edits on top of origin/{branch} (`git merge origin/{branch}`), and publish again. \
             Or use a new session, for a new pull request."
            ),
        )
    }

    pub async fn proposal(&self, frozen: &Frozen, observed: &Observed) -> Result<Proposal> {
        let commits = [&frozen.head, &self.fork_point(frozen, observed).await?, &observed.base];
        let trees = self.git(["rev-parse"]).args(commits.map(|commit| format!("{commit}^{{tree}}")));
        let range = format!("{}..{}", observed.base, frozen.head);
        let trailers = self.git(["rev-list", "--format=%(trailers:only,unfold)", &range, "--"]);
        let (trees, trailers) = tokio::try_join!(trees.run(), trailers.run())?;
        let (trees, trailers) = (parse::ids(&trees)?, String::from_utf8_lossy(&trailers));
        let trailers = trailers.lines().filter_map(|line| line.split_once(": "));
        Ok(Proposal {
            changes: !trees.iter().skip(1).any(|tree| *tree == frozen.tree),
            trailers: trailers.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            uncommitted: trees.first() != Some(&frozen.tree),
        })
    }

    /// The same input gives the same commit. No branch moves.
    pub async fn commit(&self, frozen: &Frozen, commit: &NewCommit) -> Result<ObjectId> {
        let line = |(key, value): &(String, String)| format!("{key}: {}\n", value.replace(char::is_control, " "));
        let trailers: String = commit.trailers.iter().map(line).collect();
        let message = format!("{}\n\n{trailers}", commit.message.replace('\0', "").trim());
        let parents = [&frozen.head].into_iter().chain(&commit.second_parent).flat_map(|id| ["-p", id.as_str()]);
        let mut git = self.git(["commit-tree", frozen.tree.as_str()]).args(parents).input(message);
        for role in ["AUTHOR", "COMMITTER"] {
            git = git
                .env(&format!("GIT_{role}_NAME"), &commit.author.name)
                .env(&format!("GIT_{role}_EMAIL"), &commit.author.email)
                .env(&format!("GIT_{role}_DATE"), format!("@{} +0000", commit.time.as_second()));
        }
        git.id().await
    }

    /// The files of a commit or tree that are at or under a path.
    pub async fn files(&self, of: &ObjectId, under: &str) -> Result<BTreeMap<FileName, Entry>> {
        parse::tree(&self.git(["ls-tree", "-r", "-z", of.as_str(), "--", under]).run().await?)
    }

    /// The files under a path that some unpublished commit wrote. A merge wrote what differs from all of its parents.
    pub async fn written(&self, head: &ObjectId, observed: &Observed, under: &str) -> Result<Vec<FileName>> {
        if self.is_public(head, observed) {
            return Ok(Vec::new());
        }
        let commits = self.git(["rev-list", "--stdin"]).input(self.unpublished(head, observed)).run().await?;
        let options = ["--stdin", "-r", "-c", "--root", "-z", "--name-only", "--no-commit-id", "--no-renames"];
        let names = self.git(["diff-tree"]).args(options).args(["--ignore-submodules=none", "--", under]);
        Ok(parse::names(&names.input(commits).run().await?).collect())
    }

    pub(super) fn is_public(&self, commit: &ObjectId, observed: &Observed) -> bool {
        *commit == self.checkout.base_commit || Some(commit) == observed.branch.as_ref()
    }

    /// For `rev-list --stdin`: what a push of the commit would add to GitHub.
    pub(super) fn unpublished(&self, commit: &ObjectId, observed: &Observed) -> String {
        let public = [&self.checkout.base_commit, &observed.base].into_iter().chain(&observed.branch);
        public.fold(format!("{commit}\n"), |revisions, id| format!("{revisions}^{id}\n"))
    }
}
