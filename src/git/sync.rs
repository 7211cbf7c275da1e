//! Fetching for an agent that has no credential, and fast-forwarding where nothing can be lost.

use super::locks::Held;
use super::{Landmark, Remote, Repo};
use crate::error::Result;
use crate::records::{Checkout, ObjectId, Observed, Synced};

impl Repo {
    /// `may_change` is awaited after the fetch, with the checkout locked.
    pub async fn sync(
        &self,
        origin: &Remote,
        target: &Remote,
        may_change: impl Future<Output = Result<()>>,
    ) -> Result<Synced> {
        let Checkout { base, branch, .. } = &*self.checkout;
        let observed = self.observe(origin, target).await?;
        let held = self.lock().await;
        may_change.await?;
        if let Some(commit) = self.recall(Landmark::BuildsOn).await {
            self.follow(&commit, &observed, &held).await?;
        }
        let Observed { base: base_tip, branch: published } = observed;
        let head = self.take_head(&held).await?;
        self.remember(Landmark::LastBase, &base_tip).await?;
        self.lend(&base_tip, &head, base).await?;
        if let Some(tip) = &published {
            self.remember(Landmark::LastPublished, tip).await?;
            self.lend(tip, &head, branch).await?;
        } else {
            let gone = format!("refs/remotes/origin/{branch}");
            self.in_checkout(move |_, dot_git| {
                dot_git.remove(&gone);
                Ok(())
            })
            .await?;
        }

        let (name, tip, remote) = published.as_ref().map_or((base, &base_tip, target), |tip| (branch, tip, origin));
        let is_behind = !self.is_ancestor(tip, &head).await?;
        let advice = if !is_behind {
            None
        } else if self.recall(Landmark::LeftBehind).await.as_ref() == Some(tip) {
            Some(format!(
                "The checkout went on while origin/{name} was being published. Publish again, which joins them."
            ))
        } else {
            let obstacle = self.fast_forward(&head, tip, remote, &held).await?;
            obstacle.map(|why| format!("{why}. Commit the work, then run `git merge origin/{name}`."))
        };
        let fast_forwarded = is_behind && advice.is_none();
        Ok(Synced {
            head: if fast_forwarded { tip.clone() } else { head },
            fast_forwarded,
            advice,
            base: base_tip,
            branch: published,
        })
    }

    /// Gives the reason, where it cannot be done.
    async fn fast_forward(
        &self,
        head: &ObjectId,
        tip: &ObjectId,
        remote: &Remote,
        held: &Held,
    ) -> Result<Option<String>> {
        if !self.is_ancestor(head, tip).await? {
            return Ok(Some("The checkout and the remote each have commits that the other lacks".into()));
        }
        if let Err(unsettled) = self.require_settled().await {
            return Ok(Some(format!("Not now: {}", unsettled.detail)));
        }
        self.git_on_files(["update-index", "-q", "--ignore-submodules", "--refresh"]).answer().await?;
        // It changes nothing unless every file in its way is as it was committed.
        let merge = self.git_on_files(["read-tree", "-m", "-u", head.as_str(), tip.as_str()]);
        let output = remote.admit(merge).output().await?;
        if output.code != Some(0) {
            return Ok(Some(format!("The files could not be updated ({})", output.stderr)));
        }
        Ok((!self.move_head(head, tip, held).await?).then(|| "A commit was made meanwhile".into()))
    }
}
