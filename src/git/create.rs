//! Making a session's checkout.

use std::path::Path;
use std::{fs, io};

use super::command::Git;
use super::mirror::{Mirror, make_bare};
use super::{ALTERNATES, Remote, Repo, lfs};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::files::{self, off_thread};
use crate::records::{Checkout, SessionId};
use crate::secret::digest;

/// What a checkout is made from.
pub struct Origin {
    pub remote: Remote,
    /// Where `remote` is a fork.
    pub parent: Option<Remote>,
    /// By default, the branch that a local repository is on.
    pub base: Option<String>,
}

impl Repo {
    /// Checks out the base on a new branch, which is called after `name`.
    pub async fn create(session: &SessionId, name: &str, origin: Origin, state: &StateDir) -> Result<Checkout> {
        let Origin { remote, parent, base } = origin;
        let (target, is_local) = (parent.as_ref().unwrap_or(&remote), remote.url.starts_with('/'));
        let key = digest([&remote.url]);
        let mirror = Mirror(state.mirror(&key));
        mirror.ensure().await?;

        let branches = mirror.branches(&remote).await?;
        // Git cannot hold both `hangar` and `hangar/…`.
        let separator = if branches.tip("hangar").is_some() || base.as_deref() == Some("hangar") { '-' } else { '/' };
        let targets = if parent.is_some() { mirror.branches(target).await? } else { branches };
        let base = base.or(targets.default.clone()).unwrap_or_else(|| "HEAD".into());
        let base_commit = targets.base(&base, target)?;
        mirror.fetch(target, &base, &base_commit).await?;

        let checkout = Checkout {
            repository: (!is_local).then(|| remote.name.clone()),
            source: is_local.then(|| remote.name.clone()),
            parent: parent.as_ref().map(|parent| parent.name.clone()),
            branch: format!("hangar{separator}{name}"),
            base,
            base_commit,
            mirror: key,
        };
        Self::at(session, checkout.clone(), state).populate(&remote, target).await.map(|()| checkout)
    }

    async fn populate(&self, origin: &Remote, target: &Remote) -> Result<()> {
        let repo = self.clone();
        off_thread(move || repo.make_folders()).await?;
        let read = self.git(["read-tree", "--reset", "-u", self.checkout.base_commit.as_str()]).work_tree(&self.work);
        let read = target.admit(lfs::filter(read)).set("lfs.storage", self.mirror.0.join("lfs"));
        read.failing_as(Code::GitFailed).run().await?;

        let config = settings_for_agent(&origin.url);
        self.in_checkout(move |repo, dot_git| {
            let Checkout { branch, base, base_commit, .. } = &*repo.checkout;
            dot_git.write("config", config.as_bytes())?;
            dot_git.write(ALTERNATES, repo.mirror.as_alternate().as_bytes())?;
            repo.mirror.shallow().map_or(Ok(()), |shallow| dot_git.write("shallow", &shallow))?;
            dot_git.set_ref(&format!("refs/heads/{branch}"), base_commit)?;
            dot_git.set_ref(&format!("refs/remotes/origin/{base}"), base_commit)?;
            dot_git.write("HEAD", format!("ref: refs/heads/{branch}\n").as_bytes())?;
            dot_git.receive("index", &repo.own.join("index"))
        })
        .await
    }

    fn make_folders(&self) -> Result<()> {
        make_bare(&self.own)?;
        files::replace_private_file(&self.own.join(ALTERNATES), self.mirror.as_alternate().as_bytes())?;
        files::create_private_dir(&self.work)?;
        let fill = || -> io::Result<()> {
            self.mirror.shallow().map_or(Ok(()), |shallow| fs::write(self.own.join("shallow"), shallow))?;
            ["hooks", "info", "objects/pack"]
                .iter()
                .try_for_each(|name| fs::create_dir_all(self.work.join(".git").join(name)))
        };
        fill().or_problem(Code::StorageFailed, "cannot create the checkout")
    }

    /// The address of `origin` in a person's own checkout, which is only read.
    pub async fn origin_of(folder: &Path) -> Result<Option<String>> {
        let ask = Git::new(&folder.join(".git"), ["config", "--get", "remote.origin.url"]).work_tree(folder);
        Ok(ask.answer().await?.map(|url| String::from_utf8_lossy(&url).trim().to_owned()))
    }
}

/// The `config` of the repository that an agent works in.
pub(super) fn settings_for_agent(origin: &str) -> String {
    format!(
        "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tlogallrefupdates = true\n\
         [remote \"origin\"]\n\turl = {}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n{}",
        quoted(origin),
        lfs::settings_for_agent()
    )
}

/// As a value in a `config`.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Git's rules for the name of a branch.
pub fn is_branch_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.split('/').all(is_part)
        && !name.contains(|letter: char| letter.is_ascii_control() || " ~^:?*[\\".contains(letter))
        && !(name.contains("..") || name.contains("@{") || name.ends_with('.') || name.len() > 255)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_branch_is_named_as_git_would_have_it(name in crate::mutated(["main", "release/1.2", "a.lock/b", "a@{1}", "é/-"])) {
            let verdict = Git::new("/".as_ref(), ["check-ref-format", &format!("refs/heads/{name}")]).output();
            let verdict = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(verdict);
            assert_eq!(is_branch_name(&name), verdict.is_ok_and(|output| output.code == Some(0)));
        }
    }
}
