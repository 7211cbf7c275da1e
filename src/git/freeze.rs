//! Taking one head and one tree from the checkout into Hangar's own folder.
//!
//! `git add` is not used: it runs `git status` inside each submodule, under that submodule's own settings.

use std::{fs, io};

use super::parse::{self, Difference, FileName, SUBMODULE};
use super::untrusted::DotGit;
use super::{Landmark, Repo, locks::Held};
use crate::error::{Code, OrProblem, Result};
use crate::files::off_thread;
use crate::records::{Frozen, ObjectId};

/// Compares a submodule's commit, and never looks inside it.
pub const SUBMODULES_BY_COMMIT: &str = "--ignore-submodules=dirty";

impl Repo {
    pub async fn freeze(&self) -> Result<Frozen> {
        let held = self.lock().await;
        self.require_settled().await?;
        self.snapshot(&held).await
    }

    pub(super) async fn require_settled(&self) -> Result<()> {
        match self.in_checkout(|_, dot_git| Ok(dot_git.is_midway())).await? {
            true => Err(Code::CheckoutUnusable
                .because("a merge, rebase, revert or cherry-pick is under way in the checkout")
                .hint("Finish or abort it, then try again.")),
            false => Ok(()),
        }
    }

    pub(super) async fn snapshot(&self, held: &Held) -> Result<Frozen> {
        let head = self.take_head(held).await?;
        self.stage().await?;
        let tree = self.git_on_files(["write-tree"]).id().await?;
        Ok(Frozen { head, tree, builds_on: self.recall(Landmark::BuildsOn).await })
    }

    /// Leaves Hangar's index at the checkout's last commit.
    pub(super) async fn take_head(&self, held: &Held) -> Result<ObjectId> {
        let head = self.in_checkout(|repo, dot_git| {
            // What the agent's git shows as ignored must stay out. The list can do nothing but leave files out.
            let excluded = dot_git.text("info/exclude").ok().flatten().unwrap_or_default();
            fs::write(repo.own.join("info/exclude"), excluded)?;
            dot_git.copy_large_files(&repo.own)?;
            dot_git.head()
        });
        let head = head.await?.commit;
        if !self.has_commit(&head).await? {
            self.import(&head).await?;
        }
        self.reset_index(&head, held).await.map(|()| head)
    }

    /// Entries that do not change keep their file's size and time, so that only changed files are read.
    /// Whatever writes the index must see the files, or an edit made in the same second as its entry is never noticed.
    pub(super) async fn reset_index(&self, commit: &ObjectId, _: &Held) -> Result<()> {
        let compare = self.git(["diff-index", "--cached", "--quiet", SUBMODULES_BY_COMMIT, commit.as_str(), "--"]);
        if compare.answer().await?.is_none() {
            self.git_on_files(["read-tree", "--reset", commit.as_str()]).run().await?;
        }
        Ok(())
    }

    /// Packs the new objects from a copy, and has `index-pack` work out each id afresh and check every link.
    async fn import(&self, head: &ObjectId) -> Result<()> {
        let scratch = self.scratch().await?;
        let (quarantine, pack) = (scratch.0.join("objects"), scratch.0.join("pack"));
        let folder = quarantine.clone();
        self.in_checkout(move |repo, dot_git| {
            fs::create_dir_all(folder.join("info"))?;
            fs::write(folder.join("info/alternates"), format!("{}\n", repo.own.join("objects").display()))?;
            dot_git.copy_objects(&folder)
        })
        .await?;
        let gather = self.git(["pack-objects", "--quiet", "--revs", "--local", "--stdout", "--window=0"]);
        let gather = gather.env("GIT_OBJECT_DIRECTORY", &quarantine).failing_as(Code::CheckoutUnusable);
        gather.input(format!("{head}\n^{}\n", self.checkout.base_commit)).writing(&pack).run().await?;
        self.git(["index-pack", "--strict", "--stdin"]).reading(&pack).failing_as(Code::CheckoutUnusable).run().await?;
        match self.has_commit(head).await? {
            true => Ok(()),
            false => Err(Code::CheckoutUnusable.because(format!("HEAD names {head}, which is not a sound commit"))),
        }
    }

    async fn stage(&self) -> Result<()> {
        let (tracked, untracked) = tokio::try_join!(
            self.git_on_files(["diff-files", "--raw", "-z", "--no-renames", SUBMODULES_BY_COMMIT]).run(),
            self.git_on_files(["ls-files", "-z", "--others", "--exclude-standard"]).run(),
        )?;
        let (mut entries, mut submodules, mut touched, mut files) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for difference in parse::differences(&tracked)? {
            match difference.new.mode {
                0 => entries.extend(format!("0 {}\t", difference.old.id).bytes().chain(difference.name.terminated())),
                SUBMODULE => submodules.push(difference.name),
                mode @ (0o100_644 | 0o100_755) if mode == difference.old.mode => touched.push(difference),
                _ => files.push(difference.name),
            }
        }
        for name in parse::names(&untracked) {
            match name.0.strip_suffix(b"/") {
                Some(repository) => submodules.push(FileName(repository.to_vec())),
                None => files.push(name),
            }
        }
        entries.extend(self.submodule_entries(submodules).await?);
        files.extend(self.really_changed(touched).await?);

        if !entries.is_empty() {
            self.git_on_files(["update-index", "--add", "--replace", "-z", "--index-info"])
                .input(entries)
                .run()
                .await?;
        }
        if !files.is_empty() {
            let add = self.git_on_files(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            let output = add.input(files.iter().flat_map(FileName::terminated).collect::<Vec<_>>()).output().await?;
            // It passes over a name that git forbids, such as `.GIT`, and still succeeds.
            if output.code != Some(0) || output.stderr.contains("Ignoring path") {
                return Err(output.problem(Code::CheckoutUnusable));
            }
        }
        Ok(())
    }

    /// A file that still has its committed bytes is not staged, since conversion could change its line endings.
    async fn really_changed(&self, touched: Vec<Difference>) -> Result<Vec<FileName>> {
        if touched.is_empty() {
            return Ok(Vec::new());
        }
        let names: String = touched.iter().map(|file| file.name.quoted()).collect();
        let hashed = self.git_on_files(["hash-object", "--no-filters", "--stdin-paths"]).input(names).run().await?;
        let changed = touched.into_iter().zip(parse::ids(&hashed)?).filter(|(file, id)| file.old.id != *id);
        Ok(changed.map(|(file, _)| file.name).collect())
    }

    async fn submodule_entries(&self, submodules: Vec<FileName>) -> Result<Vec<u8>> {
        let work = self.work.clone();
        let entry = move |name: FileName| -> Result<Vec<u8>> {
            let head: io::Result<_> = DotGit::submodule_head(&work, name.as_path());
            let head = head.or_problem(Code::CheckoutUnusable, format_args!("cannot stage {name}"))?;
            Ok(format!("{SUBMODULE:o} {head}\t").bytes().chain(name.terminated()).collect())
        };
        off_thread(move || Ok(submodules.into_iter().map(entry).collect::<Result<Vec<_>>>()?.concat())).await
    }
}
