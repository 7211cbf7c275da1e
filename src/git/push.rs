//! Looking at the remote's branches, and moving the session's own on condition that nobody else has.

use super::{Landmark, Remote, Repo};
use crate::error::{Code, Result};
use crate::records::{Checkout, ObjectId, Observed};

impl Repo {
    /// `target` has the base, and differs from `origin` for a fork. The commits that it names are fetched.
    pub async fn observe(&self, origin: &Remote, target: &Remote) -> Result<Observed> {
        let Checkout { base, branch, .. } = &*self.checkout;
        let branches = self.mirror.branches(origin).await?;
        let published = branches.tip(branch).cloned();
        let targets = if target.url == origin.url { branches } else { self.mirror.branches(target).await? };
        let observed = Observed { base: targets.base(base, target)?, branch: published };
        self.mirror.fetch(target, base, &observed.base).await?;
        if let Some(tip) = &observed.branch
            && !self.has_commit(tip).await?
        {
            self.mirror.fetch(origin, branch, tip).await?;
        }
        Ok(observed)
    }

    pub async fn push(&self, commit: &ObjectId, expected: Option<&ObjectId>, origin: &Remote) -> Result<()> {
        // A lease would also allow a rewrite.
        if let Some(expected) = expected
            && !self.is_ancestor(expected, commit).await?
        {
            return Err(self.diverged());
        }
        let reference = format!("refs/heads/{}", self.checkout.branch);
        let lease = format!("--force-with-lease={reference}:{}", expected.map_or("", ObjectId::as_str));
        let push = self.git(["push", "--porcelain", &lease, "--", &origin.url, &format!("{commit}:{reference}")]);
        let output = origin.admit(push).output().await?;
        let report = String::from_utf8_lossy(&output.stdout);
        let verdict = report.lines().find_map(|line| line.split_once('\t'));
        match verdict.map(|(flag, rest)| (flag, rest.rsplit('\t').next().unwrap_or(rest))) {
            Some(("=", _)) => {}
            Some((" " | "*", _)) if output.code == Some(0) => {}
            Some(("!", reason)) if reason.contains("rejected]") => {
                // A push that overtook ours is reported in many ways, so look.
                let now = self.mirror.branches(origin).await?.tip(&self.checkout.branch).cloned();
                let said = format!("{reason} {}", output.stderr);
                match now {
                    Some(tip) if tip == *commit => {}
                    tip if tip.as_ref() != expected => return Err(self.diverged()),
                    _ if said.contains("refusing to allow") => return Err(Code::WorkflowScopeMissing.because(said)),
                    _ => return Err(Code::PushRejected.because(said)),
                }
            }
            _ => return Err(origin.explain(&output)),
        }
        self.remember(Landmark::LastPublished, commit).await
    }
}
