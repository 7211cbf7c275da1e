//! Which mirror each checkout borrows its objects from: pointing it at another, and removing one that none needs.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::mirror::Mirror;
use super::untrusted::DotGit;
use super::{ALTERNATES, Repo, locks};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::files::{self, off_thread};

impl Repo {
    /// For a checkout that has moved out of the state folder `old`.
    pub fn borrow_from(&self, mirror: &Path, old: &Path) -> Result<()> {
        let alternate = Mirror(mirror.into()).as_alternate();
        if self.own.join(ALTERNATES).exists() {
            files::replace_private_file(&self.own.join(ALTERNATES), alternate.as_bytes())?;
        }
        // A `.git` that the agent has broken is restored as it was.
        let Ok(dot_git) = DotGit::open(&self.work) else { return Ok(()) };
        let Ok(Some(before)) = dot_git.text(ALTERNATES) else { return Ok(()) };
        let others = before.split_inclusive('\n').filter(|line| !Path::new(line).starts_with(old));
        let after = alternate + &String::from_iter(others);
        dot_git.write(ALTERNATES, after.as_bytes()).or_problem(Code::StorageFailed, "cannot move a checkout")
    }
}

/// Removes the mirrors that nothing has borrowed from for this long. A mirror's own time says when that was last seen.
pub async fn remove_unused_mirrors(state: &StateDir, unused_for: Duration) -> Result<()> {
    let failed = "cannot look for unused mirrors";
    let its_state = state.clone();
    for mirror in off_thread(move || unused(&its_state, unused_for).or_problem(Code::StorageFailed, failed)).await? {
        let (held, state) = (locks::hold(&mirror).await, state.clone());
        let remove = move || {
            // A checkout is marked as opening before it takes this lock, and borrows before its mark goes.
            let is_needed = || {
                let name = mirror.file_name().unwrap_or_default();
                io::Result::Ok(!state.openings()?.is_empty() || borrowed(&state)?.contains(name))
            };
            if is_needed().or_problem(Code::StorageFailed, failed)? {
                return Ok(());
            }
            // Half a mirror must never pass for a whole one.
            let doomed = mirror.with_extension("removed");
            if doomed != mirror {
                files::remove_tree(&doomed)?;
                fs::rename(&mirror, &doomed).or_problem(Code::StorageFailed, "cannot remove a mirror")?;
            }
            drop(held);
            files::remove_tree(&doomed)
                .inspect(|()| tracing::info!(path = %mirror.display(), "removed an unused mirror"))
        };
        off_thread(remove).await?;
    }
    Ok(())
}

fn unused(state: &StateDir, unused_for: Duration) -> io::Result<Vec<PathBuf>> {
    let (borrowed, mut unused) = (borrowed(state)?, Vec::new());
    for mirror in state.mirrors().read_dir().into_iter().flatten().flatten() {
        if borrowed.contains(&mirror.file_name()) {
            note_use(&mirror.path())?;
        } else if mirror.metadata()?.modified()?.elapsed().is_ok_and(|age| age >= unused_for) {
            unused.push(mirror.path());
        }
    }
    Ok(unused)
}

pub(super) fn note_use(mirror: &Path) -> io::Result<()> {
    File::open(mirror)?.set_modified(SystemTime::now())
}

/// Read from the git folders, so that it covers a checkout which the database has lost.
fn borrowed(state: &StateDir) -> io::Result<HashSet<OsString>> {
    let mut mirrors = HashSet::new();
    for session in state.sessions_with_folders()? {
        match fs::read_to_string(state.git(&session).join(ALTERNATES)) {
            Ok(line) => mirrors.extend(Path::new(&line).parent().and_then(Path::file_name).map(Into::into)),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(mirrors)
}
