//! The state folder, its database, and whether the two agree.

use std::collections::HashSet;

use rustix::fs::{Access, access};

use super::{Finding, or_ok, some_of};
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::records::WorkspaceKind;
use crate::store::{Connection, offline, sessions};

const LITTLE_ROOM_MIB: u64 = 512;

pub fn folder(state: &StateDir) -> Vec<Finding> {
    let (root, name) = (state.root(), state.root().display());
    let nearest = state.nearest_existing();
    if !nearest.is_dir() || access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_err() {
        let hint = "Run Hangar as the folder's owner, or choose another --state-dir.";
        return vec![Finding::error(format!("{} is not a folder that this user can write", nearest.display()), hint)];
    }
    let free = state.free_bytes().map(|bytes| bytes >> 20).ok();
    let cramped = free.filter(|free| *free < LITTLE_ROOM_MIB).map(|free| {
        Finding::warning(format!("the disk of {name} has {free} MiB free"), "Free space, or set `retention`.")
    });
    or_ok(cramped, format!("{name} {}", if nearest == root { "can be written" } else { "is made at the first start" }))
}

/// The connection comes only with a database whose tables can be trusted.
pub fn database(state: &StateDir) -> (Option<Connection>, Finding) {
    let path = state.database();
    if !path.exists() {
        return (None, Finding::ok("there is none yet"));
    }
    let checked = offline::open_sound(&path).and_then(|database| Ok((offline::is_current(&database)?, database)));
    match checked {
        Ok((true, database)) => (Some(database), Finding::ok("it passes SQLite's integrity check")),
        Ok((false, _)) => {
            let detail = "it is sound, and from an older Hangar, so what it holds was not checked";
            (None, Finding::warning(detail, "Take a backup, then start Hangar, which upgrades it."))
        }
        Err(problem) => (None, problem.into()),
    }
}

pub fn workspaces(database: &Connection, state: &StateDir) -> Result<Vec<Finding>> {
    // In this order, a session that is being opened meanwhile is in one of the later two.
    let listed = state.sessions_with_folders().and_then(|folders| Ok((folders, state.openings()?)));
    let (folders, opening) = listed.or_problem(Code::StorageFailed, "cannot list the workspaces")?;
    let mut known: HashSet<_> = sessions::ids(database)?.into_iter().chain(opening).collect();
    let strays = Vec::from_iter(folders.into_iter().filter(|id| known.insert(id.clone())));

    let (mut moved, mut missing) = (Vec::new(), Vec::new());
    for session in sessions::all(database)? {
        let workspace = session.workspace;
        let borrowed = workspace.checkout.iter().flat_map(|it| [state.git(&session.id), state.mirror(&it.mirror)]);
        let needed = (workspace.kind != WorkspaceKind::Private).then(|| workspace.path.clone());
        if workspace.kind != WorkspaceKind::InPlace && workspace.path != state.workspace(&session.id) {
            moved.push(session.id);
        } else if needed.into_iter().chain(borrowed).any(|folder| !folder.is_dir()) {
            missing.push(session.id);
        }
    }
    let moved = (!moved.is_empty()).then(|| {
        let hint = "Move the state folder back. `hangar backup` and `hangar restore` move it properly.";
        Finding::error(format!("the state folder was elsewhere when these were made: {}", some_of(&moved)), hint)
    });
    let missing = (!missing.is_empty()).then(|| {
        let hint = "Put the folders back, or delete those sessions with `?force=true`.";
        Finding::warning(format!("a workspace, git folder or mirror is missing for {}", some_of(&missing)), hint)
    });
    let strays = (!strays.is_empty()).then(|| {
        let hint = "They may hold work. Look in `workspaces` in the state folder, then remove them there and in `git`.";
        Finding::warning(format!("these folders belong to no session: {}", some_of(&strays)), hint)
    });
    Ok(or_ok([moved, missing, strays].into_iter().flatten(), "every session has its folders"))
}
