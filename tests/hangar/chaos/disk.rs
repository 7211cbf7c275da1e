//! A disk that can be filled: a tmpfs of the run's own where it may mount one, and otherwise `limits.databaseBytes`.

use std::path::PathBuf;
use std::process::Command;
use std::{fmt, fs, io};

use rusqlite::Connection;
use serde_json::json;

use crate::support::Site;

const TMPFS_BYTES: u64 = 64 << 20;
const DATABASE_BYTES: u32 = 16 << 20;

pub enum Disk {
    Tmpfs(PathBuf),
    Database(PathBuf),
}

impl Disk {
    pub fn under(site: &mut Site) -> Self {
        let (folder, options) = (site.folder("var"), format!("size={TMPFS_BYTES},mode=700"));
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(&folder);
        if rustix::process::geteuid().is_root() && mount.output().is_ok_and(|output| output.status.success()) {
            return Self::Tmpfs(folder);
        }
        site.reconfigure(json!({ "limits": { "databaseBytes": DATABASE_BYTES } }));
        Self::Database(site.state().join("hangar.db"))
    }

    pub fn fill(&self) {
        match self {
            Self::Tmpfs(folder) => {
                // Otherwise SQLite goes on writing in the room that its log already has.
                let database = Connection::open(folder.join("state/hangar.db")).unwrap();
                database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
                let full = io::copy(&mut io::repeat(0), &mut fs::File::create(folder.join("ballast")).unwrap());
                assert_eq!(full.unwrap_err().kind(), io::ErrorKind::StorageFull);
            }
            Self::Database(path) => {
                let database = Connection::open(path).unwrap();
                database.pragma_update(None, "max_page_count", DATABASE_BYTES / 4096).unwrap();
                database.execute_batch("CREATE TABLE ballast (bytes)").unwrap();
                for bytes in [1 << 20, 1 << 16, 1 << 12] {
                    while database.execute("INSERT INTO ballast VALUES (zeroblob(?))", [bytes]).is_ok() {}
                }
            }
        }
    }

    pub fn free(&self) {
        match self {
            Self::Tmpfs(folder) => drop(fs::remove_file(folder.join("ballast"))),
            Self::Database(path) => {
                Connection::open(path).unwrap().execute_batch("DROP TABLE IF EXISTS ballast").unwrap()
            }
        }
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if matches!(self, Self::Tmpfs(_)) { "a tmpfs" } else { "limits.databaseBytes" })
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if let Self::Tmpfs(folder) = self {
            // Lazily, since a run that failed still has Hangar on it.
            Command::new("umount").arg("--lazy").arg(folder).status().ok();
        }
    }
}
