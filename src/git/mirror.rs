//! The one store of a repository's objects, which its sessions borrow from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::command::Git;
use super::{Remote, borrowing, locks, parse};
use crate::error::{Code, OrProblem, Result};
use crate::files::{self, off_thread};
use crate::records::ObjectId;
use crate::secret::digest;

#[derive(Clone)]
pub struct Mirror(pub PathBuf);

pub struct Branches {
    tips: BTreeMap<String, ObjectId>,
    /// The branch that the remote's `HEAD` names.
    pub default: Option<String>,
}

impl Branches {
    pub fn tip(&self, branch: &str) -> Option<&ObjectId> {
        self.tips.get(&format!("refs/heads/{branch}"))
    }

    pub fn base(&self, base: &str, remote: &Remote) -> Result<ObjectId> {
        let missing = || match self.tips.is_empty() {
            true => Code::RepositoryEmpty.because(format!("{} has no commits", remote.name)),
            false => Code::BaseMissing.because(format!("{} has no branch {base:?}", remote.name)),
        };
        self.tip(base).cloned().ok_or_else(missing)
    }
}

impl Mirror {
    pub async fn ensure(&self) -> Result<()> {
        let (_held, folder) = (locks::hold(&self.0).await, self.0.clone());
        off_thread(move || match folder.join("HEAD").exists() {
            true => borrowing::note_use(&folder).or_problem(Code::StorageFailed, "cannot use the mirror"),
            false => make_bare(&folder),
        })
        .await
    }

    pub async fn branches(&self, remote: &Remote) -> Result<Branches> {
        // Without `--heads`, GitHub would also list every pull request.
        let which = if remote.url.starts_with('/') { "--symref" } else { "--heads" };
        let output = remote.run(Git::new(&self.0, ["ls-remote", which, "--", &remote.url])).await?;
        let head = |line: &str| Some(line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD")?.to_owned());
        Ok(Branches { default: String::from_utf8_lossy(&output).lines().find_map(head), tips: parse::refs(&output) })
    }

    /// Makes sure that the mirror has a branch's commit, with its history.
    pub async fn fetch(&self, remote: &Remote, branch: &str, tip: &ObjectId) -> Result<()> {
        // Named by a digest, the branches `a` and `a/b` cannot collide.
        let name = format!("refs/{}", digest([&remote.url, branch]));
        let is_here =
            async || tokio::fs::read(self.0.join(&name)).await.is_ok_and(|text| parse::id(&text).as_ref() == Ok(tip));
        if is_here().await {
            return Ok(());
        }
        let _held = locks::hold(&self.0).await;
        if is_here().await {
            return Ok(());
        }
        for left_by_a_crash in [&name, "shallow"] {
            tokio::fs::remove_file(self.0.join(format!("{left_by_a_crash}.lock"))).await.ok();
        }
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow"];
        let fetch = Git::new(&self.0, ["fetch"]).args(options).args(["--", &remote.url, &format!("+{tip}:{name}")]);
        // A pack arrives whole or not at all, so no commit is ever here without its files.
        remote.run(fetch.set("fetch.unpackLimit", "1")).await.map(drop)
    }

    /// Where history is cut off, if the source was a shallow clone.
    pub fn shallow(&self) -> Option<Vec<u8>> {
        fs::read(self.0.join("shallow")).ok()
    }

    pub fn as_alternate(&self) -> String {
        format!("{}\n", self.0.join("objects").display())
    }
}

/// `HEAD` comes last, and marks the folder as complete.
pub fn make_bare(folder: &Path) -> Result<()> {
    files::create_private_dir(folder)?;
    let fill = || -> io::Result<()> {
        for name in ["objects/info", "objects/pack", "refs", "info"] {
            fs::create_dir_all(folder.join(name))?;
        }
        Ok(())
    };
    fill().or_problem(Code::StorageFailed, format_args!("cannot create {}", folder.display()))?;
    files::replace_private_file(&folder.join("config"), b"[core]\n\tbare = true\n")?;
    files::replace_private_file(&folder.join("HEAD"), b"ref: refs/heads/none\n")
}
