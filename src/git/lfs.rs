//! Git LFS, with Hangar's own filter and address.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use super::command::Git;
use super::{Remote, Repo, parse};
use crate::error::{Code, Result};
use crate::records::{ObjectId, Observed};

const FILTER: &str = "git-lfs filter-process";
/// Few enough for one command line.
const UPLOADS_AT_ONCE: usize = 500;

static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| which::which("git-lfs").is_ok());

/// Git starts the filter only on meeting a file that needs it.
pub fn filter(git: Git) -> Git {
    if *IS_INSTALLED { git.set("filter.lfs.process", FILTER).set("filter.lfs.required", "true") } else { git }
}

pub fn settings_for_agent() -> String {
    if *IS_INSTALLED { format!("[filter \"lfs\"]\n\tprocess = {FILTER}\n\trequired = true\n") } else { String::new() }
}

pub fn stored(git_folder: &Path, digest: &str) -> PathBuf {
    git_folder.join("lfs/objects").join(&digest[..2]).join(&digest[2..4]).join(digest)
}

pub fn make_room(git_folder: &Path, digest: &str) -> io::Result<PathBuf> {
    let path = stored(git_folder, digest);
    path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
}

impl Repo {
    pub async fn upload_lfs(&self, commit: &ObjectId, observed: &Observed, origin: &Remote) -> Result<()> {
        if !*IS_INSTALLED {
            self.require_no_large_files(commit, observed).await?;
        }
        let (own, mirror) = (self.own.clone(), self.mirror.0.clone());
        let has_large_files = async |folder: &Path| tokio::fs::try_exists(folder.join("lfs")).await.unwrap_or(true);
        if !has_large_files(&own).await && !has_large_files(&mirror).await {
            return Ok(());
        }
        let pointers = self.read_each(self.outgoing(commit, observed).await?, move |object| {
            let Some(digest) = object.large_file else { return Ok(None) };
            let is_here =
                stored(&own, &digest).exists() || fs::copy(stored(&mirror, &digest), make_room(&own, &digest)?).is_ok();
            Ok(Some(if is_here { Ok(digest) } else { Err(object.name.to_owned()) }))
        });
        let digests = pointers.await?.into_iter().collect::<Result<Vec<_>, _>>().map_err(|name| {
            Code::CheckoutUnusable.because(format!("{name} points to a large file that the checkout does not have"))
        })?;
        for digests in digests.chunks(UPLOADS_AT_ONCE) {
            let upload = self.git(["lfs", "push", "--object-id", "origin"]).args(digests);
            origin.run(upload.set("remote.origin.url", &origin.url)).await?;
        }
        Ok(())
    }

    async fn require_no_large_files(&self, commit: &ObjectId, observed: &Observed) -> Result<()> {
        let since = self.merge_bases(commit, observed.branch.as_ref().unwrap_or(&observed.base)).await?;
        let since = since.first().unwrap_or(&self.checkout.base_commit).as_str();
        let changed = self.git(["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", since, commit.as_str()]);
        let (changed, held) = (changed.run().await?, self.lock().await);
        self.reset_index(commit, &held).await?;
        let filters = self.git(["check-attr", "--cached", "-z", "--stdin", "filter"]).input(changed).run().await?;
        let filters: Vec<_> = parse::names(&filters).collect();
        match filters.as_chunks().0.iter().find(|[_, _, filter]| filter.0 == b"lfs") {
            Some([path, ..]) => Err(Code::LfsMissing.because(format!("{path} belongs in Git LFS"))),
            None => Ok(()),
        }
    }
}
