//! Restoring a backup: unpacked, checked and given its new paths aside, and only then moved into place.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::unpack::unpack;
use super::{CONTENTS, DATABASE, Manifest};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::git::Repo;
use crate::store::{self, offline, sessions};

/// Inside the state folder, which may be a volume that nothing can be renamed into.
const STAGING: &str = "restoring";

pub fn restore(source: impl Read, state: &StateDir) -> Result<Manifest> {
    require_unused(state)?;
    let made: Vec<PathBuf> = state.root().ancestors().take_while(|folder| !folder.exists()).map(Into::into).collect();
    let state = StateDir::open(Some(state.root().into()))?;
    let _lock = state.lock()?;
    require_unused(&state)?;

    let staging = state.root().join(STAGING);
    let restored = stage(source, &staging, &state).and_then(|manifest| {
        move_in(&staging, state.root()).or_problem(Code::StorageFailed, "cannot move the files into place")?;
        Ok(manifest)
    });
    files::remove_tree(&staging)?;
    if restored.is_err() {
        fs::remove_file(state.lock_file()).ok();
        made.iter().try_for_each(fs::remove_dir).ok();
    }
    restored
}

/// A new volume, an installed runtime and a restore that was killed hold nothing of anyone's.
fn require_unused(state: &StateDir) -> Result<()> {
    let root = state.root();
    let harmless = [root.join("lost+found"), root.join(STAGING), state.runtimes(), state.lock_file()];
    let mut entries = root.read_dir().into_iter().flatten().flatten();
    entries.find(|entry| !harmless.contains(&entry.path())).map_or(Ok(()), |entry| {
        let detail = format!("{} is in use: it holds {:?}", root.display(), entry.file_name());
        Err(Code::TargetTaken.because(detail).hint("Restore into a new --state-dir, or move this one away."))
    })
}

fn stage(source: impl Read, staging: &Path, state: &StateDir) -> Result<Manifest> {
    files::remove_tree(staging)?;
    let staged = StateDir::open(Some(staging.into()))?;
    let manifest = unpack(source, staging).or_problem(Code::BackupUnusable, "cannot restore the backup")?;
    offline::open_sound(&staged.database()).map_err(|problem| match problem.code {
        Code::DatabaseDamaged => Code::BackupUnusable.because(problem.detail),
        _ => problem,
    })?;
    let (writer, _) = store::open(&staged.database(), None)?;
    let database = writer.connection();
    // These names become paths.
    let is_plain =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let unusable = || Code::BackupUnusable.because("its database names a folder outside the state folder");
    if !sessions::ids(database)?.iter().all(|id| is_plain(id.as_str())) {
        return Err(unusable());
    }
    offline::relocate(database, &manifest.state_dir, state.root(), &manifest.deleted)?;
    for repo in sessions::all(database)?.iter().flat_map(|session| Repo::of(session, &staged)) {
        let mirror = &repo.checkout().mirror;
        is_plain(mirror).then_some(()).ok_or_else(unusable)?;
        repo.borrow_from(&state.mirror(mirror), &manifest.state_dir)?;
    }
    Ok(manifest)
}

/// The database goes last, and only once all that it points to is on the disk.
fn move_in(staging: &Path, root: &Path) -> io::Result<()> {
    let folder = File::open(root)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    for name in CONTENTS.into_iter().chain([DATABASE]).filter(|name| staging.join(name).exists()) {
        fs::rename(staging.join(name), root.join(name))?;
    }
    folder.sync_all()
}
