//! The workflow guard: finding the changes to GitHub Actions workflows that a publication would bring.
//!
//! A workflow runs with the repository's secrets as soon as it is pushed, before anyone has reviewed it.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Code, Problem, Result};
use crate::git::{Entry, FileName, Repo};
use crate::records::{Frozen, ObjectId, Observed};

const FOLDER: &str = ".github";

type Files = BTreeMap<FileName, Entry>;

/// The target branch's workflows, where the head has merged it.
struct Inheritance {
    /// At the last commit that the target shares with the published branch.
    before: Files,
    /// At the last commit that it shares with the head.
    after: Files,
}

/// The refusal for a requester without full write, or None where no workflow changes.
pub async fn check_workflows(repo: &Repo, frozen: &Frozen, observed: &Observed) -> Result<Option<Problem>> {
    let reference = observed.branch.as_ref().unwrap_or(&repo.checkout().base_commit);
    let (published, proposed, written) = tokio::try_join!(
        repo.files(reference, FOLDER),
        repo.files(&frozen.tree, FOLDER),
        repo.written(&frozen.head, observed, FOLDER),
    )?;
    let names = published.keys().chain(proposed.keys()).filter(|name| is_workflow(name));
    let mut changed: BTreeSet<_> = names.filter(|name| published.get(name) != proposed.get(name)).collect();
    if !changed.is_empty()
        && let Some(Inheritance { before, after }) = inheritance(repo, reference, &frozen.head, &observed.base).await?
    {
        changed.retain(|name| published.get(name) != before.get(name) || proposed.get(name) != after.get(name));
    }
    let only_in_history = changed.is_empty();
    changed.extend(written.iter().filter(|name| is_workflow(name)));
    if changed.is_empty() {
        return Ok(None);
    }
    let list = changed.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if !only_in_history {
        return Ok(Some(Code::WorkflowChangeForbidden.because(format!("the change touches {list}"))));
    }
    // Going back past what came from the target would make that look newly written.
    let inherited = repo.merge_bases(&frozen.head, &observed.base).await?;
    let reference = observed.branch.as_ref().or(inherited.first()).unwrap_or(reference);
    let problem = Code::WorkflowChangeForbidden.because(format!("unpublished commits touch {list}"));
    Ok(Some(problem.hint(format!(
        "Run `git reset --soft {reference}`, which drops those commits and keeps the files, and publish again. \
         Or ask a maintainer to publish."
    ))))
}

/// None where the ancestry is ambiguous, or where the head has gone back to an older commit of the target.
async fn inheritance(
    repo: &Repo,
    published: &ObjectId,
    head: &ObjectId,
    target: &ObjectId,
) -> Result<Option<Inheritance>> {
    let (before, after) = tokio::try_join!(repo.merge_bases(published, target), repo.merge_bases(head, target))?;
    let ([before], [after]) = (&before[..], &after[..]) else { return Ok(None) };
    if !repo.is_ancestor(before, after).await? {
        return Ok(None);
    }
    Ok(Some(Inheritance { before: repo.files(before, FOLDER).await?, after: repo.files(after, FOLDER).await? }))
}

/// A link or a submodule in the place of either folder counts, since it could hold anything.
fn is_workflow(name: &FileName) -> bool {
    let name = name.to_string().to_ascii_lowercase();
    match name.strip_prefix(".github/workflows/") {
        Some(file) => !file.contains('/') && (file.ends_with(".yml") || file.ends_with(".yaml")),
        None => name == FOLDER || name == ".github/workflows",
    }
}
