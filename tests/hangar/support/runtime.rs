//! Finds the real Copilot runtime, installing it under `target/` the first time.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

pub fn runtime_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| match std::env::var_os("HANGAR_RUNTIME_PATH") {
        Some(path) => std::path::absolute(path).expect("HANGAR_RUNTIME_PATH is empty"),
        None => install(),
    })
}

fn install() -> PathBuf {
    let output = Command::new(env!("CARGO_BIN_EXE_hangar"))
        .args(["runtime", "install", "--state-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("runtime"))
        .stderr(Stdio::piped())
        .output()
        .expect("hangar starts");
    assert!(
        output.status.success(),
        "could not install the Copilot runtime; HANGAR_RUNTIME_PATH can name one\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}
