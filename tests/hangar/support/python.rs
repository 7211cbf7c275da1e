//! Pinned Python packages, each installed once into an environment of its own under `target/`.

use std::path::Path;
use std::process::Command;

/// The interpreter of an environment that has the package, such as `openai==3.79.0`.
pub fn with(package: &str) -> String {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = scratch.join(package.replace("==", "-"));
    if !folder.exists() {
        let staging = tempfile::tempdir_in(scratch).unwrap();
        run(Command::new("python3").args(["-m", "venv"]).arg(staging.path()));
        run(Command::new(staging.path().join("bin/python")).args(["-m", "pip", "install", "--quiet", package]));
        // Another run may have won the race, which is as good.
        std::fs::rename(staging.path(), &folder).ok();
    }
    folder.join("bin/python").to_str().unwrap().into()
}

fn run(command: &mut Command) {
    let output = command.output().expect("python3 is on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
