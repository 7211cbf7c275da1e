//! Packages from npm that a test runs, installed once under `target/tmp`.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The package's folder.
pub fn package(name: &str, version: &str) -> PathBuf {
    let (cache, wanted) = (Path::new(env!("CARGO_TARGET_TMPDIR")), format!("{name}@{version}"));
    let folder = cache.join(wanted.replace('/', "-"));
    if !folder.exists() {
        let staging = tempfile::tempdir_in(cache).unwrap();
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", &wanted, "--prefix"]);
        let output = npm.arg(staging.path()).output().expect("npm is on PATH");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // Another test may have got there first.
        assert!(std::fs::rename(staging.path(), &folder).is_ok() || folder.exists());
    }
    folder.join("node_modules").join(name)
}
