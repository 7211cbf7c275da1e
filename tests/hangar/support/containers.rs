//! A real container engine, podman, and a base image that needs no registry.
//!
//! They need root, so a story that uses them has `#[ignore = "needs root, for podman"]`. `.ci/run` runs those too.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// The value for `CONTAINERS_CONF`, wherever podman runs.
pub const CONTAINERS_CONF: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/containers/containers.conf");

/// The name of a bare Debian image, with bash and apt. The first call installs podman, and makes the image.
pub fn base_image() -> &'static str {
    static IMAGE: LazyLock<String> = LazyLock::new(|| {
        output_of(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/prepare-containers")))
    });
    &IMAGE
}

/// Runs podman, expects it to succeed, and returns its output. Give `run` and `build` `--pull=never`.
#[track_caller]
pub fn podman(arguments: &[&str]) -> String {
    output_of(podman_command().args(arguments))
}

pub fn podman_command() -> Command {
    base_image();
    let mut command = Command::new("podman");
    command.env("CONTAINERS_CONF", CONTAINERS_CONF).stdin(Stdio::null());
    command
}

/// Expects the command to succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.trim().into()
}
