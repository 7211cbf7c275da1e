//! A worker's copy of a session's repository.
//!
//! Here git does use the agent's `.git`, so it is fenced in as the agent's own commands are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

use super::command::Git;
use super::create::{quoted, settings_for_agent};
use super::mirror::make_bare;
use super::untrusted::DotGit;
use super::{Handover, Remote, parse};
use crate::config::GithubHost;
use crate::error::{Code, OrProblem, Result};
use crate::files::off_thread;
use crate::records::{Checkout, ObjectId};

/// The GitHub that a worker with a credential fetches from and pushes to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upstream {
    pub web: Url,
    pub host: String,
}

pub struct Replica {
    work: PathBuf,
    /// The turn's `gh` profile.
    profile: PathBuf,
    handover: Handover,
    /// Where this turn has fetched from it.
    upstream: Option<Upstream>,
    /// The gateway's head when its files were last taken.
    last_head: Option<ObjectId>,
}

impl Upstream {
    /// Asks by the host's own name, since `gh` knows no proxy's. It reads the profile, which outlasts a launch's token.
    fn helper(&self) -> Result<(String, String)> {
        let host = GithubHost::try_from(self.host.clone()).map_err(|why| Code::ConfigInvalid.because(why))?;
        let helper = format!(
            "!f() {{ test \"$1\" = get && test -f \"$GH_CONFIG_DIR/hosts.yml\" && \
             printf 'protocol=https\\nhost={}\\n' | GH_TOKEN= GH_ENTERPRISE_TOKEN= gh auth git-credential get | \
             grep -E '^(username|password)='; }}; f",
            host.as_str()
        );
        Ok((self.web.origin().ascii_serialization(), helper))
    }

    fn remote(&self, repository: Option<&String>) -> Remote {
        Remote::new(&self.web, repository.map_or("", String::as_str), None)
    }
}

impl Replica {
    pub async fn create(work: &Path, profile: &Path, handover: Handover, upstream: Option<&Upstream>) -> Result<Self> {
        let Checkout { repository, branch, .. } = &handover.checkout;
        let mut config = settings_for_agent(&upstream.map(|it| it.remote(repository.as_ref()).url).unwrap_or_default());
        if let Some((origin, helper)) = upstream.map(Upstream::helper).transpose()? {
            let (origin, helper, merge) = (quoted(&origin), quoted(&helper), quoted(&format!("refs/heads/{branch}")));
            config += &format!("[credential]\n\thelper =\n[credential {origin}]\n\thelper = {helper}\n");
            config += &format!("[branch {}]\n\tremote = origin\n\tmerge = {merge}\n", quoted(branch));
        }
        let (folder, head, shallow) =
            (work.to_owned(), format!("ref: refs/heads/{branch}\n"), handover.shallow.clone());
        off_thread(move || {
            make_bare(&folder.join(".git"))?;
            let files = [("config", Some(config)), ("HEAD", Some(head)), ("shallow", shallow)];
            let write = |(name, text): (_, Option<String>)| {
                text.map_or(Ok(()), |text| DotGit::open(&folder)?.write(name, text.as_bytes()))
            };
            files.into_iter().try_for_each(write).or_problem(Code::StorageFailed, "cannot create the checkout")
        })
        .await?;
        Ok(Self { work: work.into(), profile: profile.into(), handover, upstream: None, last_head: None })
    }

    fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Git {
        let git = Git::new(&self.work.join(".git"), arguments).work_tree(&self.work).env("GIT_LFS_SKIP_SMUDGE", "1");
        let readable = which::which("gh").into_iter().flat_map(|gh| gh.canonicalize()).chain([self.profile.clone()]);
        let git = git.set("core.fsmonitor", "false").set("core.fsync", "none");
        git.fenced(readable.collect(), vec![self.work.clone()])
    }

    /// With the turn's profile, and no helper or login of this machine's.
    fn signed_in(&self, git: Git, upstream: &Upstream) -> Result<Git> {
        let (origin, helper) = upstream.helper()?;
        let git = git.set("credential.helper", "").set(&format!("credential.{origin}.helper"), helper);
        let git = git.env("GH_TELEMETRY", "false").env("GH_NO_UPDATE_NOTIFIER", "1").env("GIT_LFS_SKIP_SMUDGE", "0");
        Ok(git.env("GH_CONFIG_DIR", &self.profile).env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null"))
    }

    /// Says whether it then has each of the handover's tips. Where GitHub fails it, the gateway's copy serves.
    pub async fn fetch(&mut self, handover: Handover, upstream: Option<Upstream>) -> Result<[bool; 3]> {
        (self.handover, self.upstream) = (handover, None);
        if let Some(upstream) = upstream {
            match self.fetch_from(&upstream).await {
                Ok(()) => self.upstream = Some(upstream),
                Err(problem) => tracing::warn!(%problem, "cannot fetch from GitHub"),
            }
        }
        let asked = self.handover.tips().map(|tip| format!("{tip}\n")).concat();
        let kinds = self.git(["cat-file", "--batch-check=%(objecttype)"]).input(asked).run().await?;
        let mut kinds = parse::fields(&kinds, b'\n');
        Ok([(); 3].map(|()| kinds.next() == Some(b"commit")))
    }

    async fn fetch_from(&self, upstream: &Upstream) -> Result<()> {
        let Checkout { repository, parent, base, branch, .. } = &self.handover.checkout;
        // A pattern may match nothing, as it does until the branch is first pushed.
        let [base, branch] =
            [base.clone(), format!("{branch}*")].map(|name| format!("+refs/heads/{name}:refs/remotes/origin/{name}"));
        let sources = match parent {
            Some(_) => vec![(parent, vec![base]), (repository, vec![branch])],
            None => vec![(repository, vec![base, branch])],
        };
        for (name, refs) in sources {
            let remote = upstream.remote(name.as_ref());
            let fetch = self.git(["fetch", "--quiet", "--no-tags", "--prune", "--no-recurse-submodules", "--"]);
            remote.run(self.signed_in(fetch.args([&remote.url]).args(refs), upstream)?).await?;
        }
        Ok(())
    }

    pub async fn take_history(&self, pack: &Path) -> Result<()> {
        self.git(["index-pack", "--stdin"]).reading(pack).run().await.map(drop)
    }

    /// Comes before the gateway's files. A new worker checks out the gateway's head, and another's branch follows it.
    pub async fn follow_gateway(&mut self) -> Result<()> {
        let Handover { checkout: Checkout { base, branch, .. }, head, seen, .. } = &self.handover;
        let tracked = [(base, Some(&seen.base)), (branch, seen.branch.as_ref())];
        for (name, tip) in tracked.into_iter().filter(|_| self.upstream.is_none()) {
            let (name, Some(tip)) = (format!("refs/remotes/origin/{name}"), tip) else { continue };
            // What the agent has pushed may be newer than what the gateway has seen.
            if !self.is_ancestor(tip.as_str(), &name).await {
                self.git(["update-ref", &name, tip.as_str()]).run().await?;
            }
        }
        match &self.last_head {
            None => {
                self.git(["update-ref", "HEAD", head.as_str()]).run().await?;
                self.git(["read-tree", "--reset", "-u", "HEAD"]).run().await?;
            }
            Some(last) if last == head || self.is_ancestor(head.as_str(), "HEAD").await => {}
            // Commits that can never be pushed give way to the published one, which has their content.
            Some(_) if self.upstream.is_none() || self.is_ancestor("HEAD", head.as_str()).await => {
                self.git(["reset", "--quiet", "--mixed", head.as_str(), "--"]).run().await?;
            }
            Some(_) => {}
        }
        if let Some(commit) = self.handover.builds_on.as_ref().filter(|_| self.last_head.is_none())
            && self.is_ancestor("HEAD", commit.as_str()).await
        {
            self.git(["reset", "--quiet", "--mixed", commit.as_str(), "--"]).run().await?;
        }
        self.last_head = Some(head.clone());
        Ok(())
    }

    /// Comes after the gateway's files. It leaves a diverged branch alone, and one whose edits are in the way.
    pub async fn fast_forward(&self) -> Result<()> {
        let Checkout { repository, branch, .. } = &self.handover.checkout;
        let (Some(upstream), tip) = (&self.upstream, format!("refs/remotes/origin/{branch}")) else { return Ok(()) };
        let is_on_branch = self.git(["symbolic-ref", "--quiet", "HEAD"]).run().await.unwrap_or_default()
            == format!("refs/heads/{branch}\n").as_bytes();
        if !is_on_branch || !self.is_ancestor("HEAD", &tip).await || self.is_ancestor(&tip, "HEAD").await {
            return Ok(());
        }
        // Once staged, an edit that the pushed commits also make is no longer in the way.
        self.git(["add", "--all"]).output().await?;
        let merge = self.signed_in(self.git(["read-tree", "-m", "-u", "HEAD", &tip]), upstream)?;
        let merged = upstream.remote(repository.as_ref()).run(merge).await;
        let head =
            merged.inspect_err(|problem| tracing::warn!(%problem, "cannot fast-forward")).map_or("HEAD", |_| &tip);
        self.git(["reset", "--quiet", "--mixed", head, "--"]).run().await.map(drop)
    }

    /// Empty where the agent has broken its repository, which must not cost it its files.
    pub async fn tracked(&self) -> HashSet<PathBuf> {
        let names = self.git(["ls-files", "-z"]).run().await.unwrap_or_default();
        parse::names(&names).map(|name| name.as_path().to_owned()).collect()
    }

    /// The newest commit in the checkout's history that GitHub has on the session's branch, or else on the base.
    pub async fn builds_on(&self) -> Option<ObjectId> {
        let Checkout { base, branch, .. } = &self.handover.checkout;
        let shared = async |name| self.git(["merge-base", "HEAD", &format!("refs/remotes/origin/{name}")]).id().await;
        match shared(branch).await {
            Ok(commit) => Some(commit),
            Err(_) => shared(base).await.ok(),
        }
    }

    /// False too where either is missing.
    async fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(["merge-base", "--is-ancestor", older, newer]).run().await.is_ok()
    }
}
