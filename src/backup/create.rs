//! Making a backup.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::pack::Packer;
use super::{CONTENTS, DATABASE, FORMAT, MANIFEST, Manifest};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::records::SessionId;
use crate::store::offline;

/// The file is private, and gets its name only once it is whole. In a folder, it is named after the time.
pub fn to_file(state: &StateDir, target: &Path) -> Result<(PathBuf, Manifest)> {
    let dated = || target.join(format!("hangar-{}.tar.gz", Timestamp::now().strftime("%Y%m%dT%H%M%SZ")));
    let target = if target.is_dir() { dated() } else { target.to_owned() };
    let doing = format!("cannot write {}", target.display());
    if target.symlink_metadata().is_ok() {
        return Err(Code::TargetTaken.because(format!("{} exists", target.display())));
    }
    let folder = std::path::absolute(&target).and_then(|path| path.parent().unwrap_or(&path).canonicalize());
    let folder = folder.or_problem(Code::StorageFailed, &doing).map_err(|it| it.hint("Name a folder that exists."))?;
    if CONTENTS.iter().any(|name| folder.starts_with(state.root().join(name))) {
        let problem = Code::InvalidRequest.because(format!("{} is among the files to back up", target.display()));
        return Err(problem.hint("Write it outside the state folder."));
    }
    let draft = tempfile::Builder::new().prefix(".hangar-").suffix(".partial").tempfile_in(&folder);
    let draft = draft.or_problem(Code::StorageFailed, &doing)?;
    let manifest = write(state, draft.as_file())?;
    let named = draft.as_file().sync_all().and_then(|()| Ok(draft.persist_noclobber(&target)?));
    named.and_then(|_| File::open(folder)?.sync_all()).or_problem(Code::StorageFailed, &doing)?;
    Ok((target, manifest))
}

pub fn write(state: &StateDir, output: impl Write) -> Result<Manifest> {
    if !state.database().is_file() {
        let problem = Code::NotFound.because(format!("{} has no database", state.root().display()));
        return Err(problem.hint("Give the service's --state-dir."));
    }
    let (live, created_at) = (offline::open(&state.database())?, Timestamp::now());
    // The temporary folder may be small, or in memory.
    let scratch = tempfile::tempdir_in(state.root()).or_problem(Code::StorageFailed, "cannot make a folder")?;
    let copy = offline::snapshot(&live, &scratch.path().join(DATABASE))?;
    let (sessions, outside) = (offline::live_sessions(&copy)?, offline::folders_outside(&copy, state.root())?);
    let database = File::open(scratch.path().join(DATABASE)).or_problem(Code::StorageFailed, "cannot read the copy")?;
    // From here on, a backup that is killed leaves nothing in the state folder.
    drop((copy, scratch));

    let mut packer = Packer::new(BufWriter::new(output));
    for name in CONTENTS {
        match name {
            "workspaces" | "git" => {
                sessions.iter().try_for_each(|id| packer.add(state.root(), &Path::new(name).join(id.as_str())))?
            }
            _ => packer.add(state.root(), name.as_ref())?,
        }
    }
    packer.add_open(DATABASE.as_ref(), database)?;

    let remaining: HashSet<SessionId> = offline::live_sessions(&live)?.into_iter().collect();
    let (kept, deleted): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|id| remaining.contains(id));
    let mut gaps = std::mem::take(&mut packer.gaps);
    gaps.extend(outside.iter().map(|folder| format!("{folder} is outside the state folder, and is left out")));
    if !state.secret_key_file().exists() {
        gaps.push("HANGAR_SECRET_KEY is left out, and the stored credentials need it".into());
    }
    let manifest =
        Manifest { format: FORMAT, created_at, state_dir: state.root().into(), sessions: kept.len(), deleted, gaps };
    packer.finish_with(MANIFEST.as_ref(), &serde_json::to_vec_pretty(&manifest)?)?;
    Ok(manifest)
}
