//! Hangar's own files: private to its user, replaced atomically, and touched off the actors' threads.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use crate::error::{Code, OrProblem, Result};

/// Runs blocking work on the blocking pool.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.or_problem(Code::Internal, "background work ended early")?
}

/// Makes the folder if need be, and leaves it with mode 0700.
pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o700)))
        .or_problem(Code::StorageFailed, format_args!("cannot create {}", path.display()))
}

/// Writes a file with mode 0600. A reader, or a crash, sees the old content or the new.
pub fn replace_private_file(path: &Path, content: &[u8]) -> Result<()> {
    let replace = || -> io::Result<()> {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        fs::File::open(folder)?.sync_all()
    };
    replace().or_problem(Code::StorageFailed, format_args!("cannot write {}", path.display()))
}

/// Removes a folder that may already be gone, or hold read-only folders, as Go's module cache does.
pub fn remove_tree(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path).or_else(|_| make_writable(path).and_then(|()| fs::remove_dir_all(path))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.or_problem(Code::StorageFailed, format_args!("cannot remove {}", path.display())),
    }
}

/// Does not follow links.
fn make_writable(root: &Path) -> io::Result<()> {
    let mut paths = vec![root.to_owned()];
    while let Some(path) = paths.pop() {
        if path.symlink_metadata()?.is_dir() {
            fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            paths.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
        }
    }
    Ok(())
}

/// Reads text that a person saved: editors on Windows put a byte-order mark first.
pub fn read_text(path: &Path) -> io::Result<String> {
    fs::read_to_string(path).map(|text| text.trim_start_matches('\u{feff}').to_owned())
}
