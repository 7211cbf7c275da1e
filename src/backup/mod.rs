//! Backing up a state folder while its service runs, and restoring it somewhere else.
//!
//! A backup is a gzipped tar file. Nothing is paused for it, so it is made to look like what a crash leaves, from which
//! every actor recovers anyway: the database at one commit, and each file no older than whatever points to it.

mod create;
mod pack;
mod restore;
mod unpack;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::create::{to_file, write};
pub use self::restore::restore;
use crate::records::SessionId;

const FORMAT: u32 = 1;
const DATABASE: &str = "hangar.db";
/// The last entry, so that an archive which has it is whole.
const MANIFEST: &str = "hangar-backup.json";

/// What is copied from the state folder, in order. A checkout borrows from its mirror, which therefore comes later.
/// The runtime's program and commands' scratch folders can be made again.
const CONTENTS: [&str; 9] =
    ["github", "agents", "token", "secret-key", "turn-homes", "extensions", "workspaces", "git", "mirrors"];

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    format: u32,
    pub created_at: Timestamp,
    /// What the paths in the database and in git's alternates start with.
    state_dir: PathBuf,
    pub sessions: usize,
    /// Deleted while the files were being copied.
    deleted: Vec<SessionId>,
    /// What the archive lacks, a sentence each.
    pub gaps: Vec<String>,
}

/// Whether a path lies among files that agents and extensions write. Hangar follows no link there, and has none of its
/// own anywhere else.
fn is_foreign(path: &Path) -> bool {
    let depth = path.components().count();
    (path.starts_with("workspaces") && depth > 2) || (path.starts_with("extensions") && depth > 1)
}
