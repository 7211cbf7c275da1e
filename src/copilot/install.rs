//! Installs the pinned runtime from npm: checked against its SHA-512, and in place all at once or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::ProgressBar;
use sha2::{Digest, Sha512};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::child::OwnedChild;
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Result};
use crate::files::{self, off_thread};

pub const VERSION: &str = "1.0.34";
/// What the runtime in that package calls itself.
pub const RUNTIME_VERSION: &str = "1.0.112";
const PROGRAM: &str = "copilot-runtime";

/// This platform's name in the package, and the package's SHA-512.
fn pin() -> Result<(&'static str, &'static str)> {
    use std::env::consts::{ARCH, OS};
    Ok(match (OS, ARCH, cfg!(target_env = "musl")) {
        ("linux", "x86_64", false) => {
            ("linux-x64", "/3BS48gnx1mEfXXkCO/reFZudVdEb3+BOG+h7SdC/zg25wHg5FvDR0zesNYFfv47W9zOGo6SInVnKf9O1MhJ7g==")
        }
        ("linux", "aarch64", false) => {
            ("linux-arm64", "T1UWVZLQ/6yQIoXvLEepNqLi+15+BxBkkyQW4BbN1n+WJ6SMcUJFVBOVIXXbDFhG7e+xLL2ITzRBS/oRZH06Xw==")
        }
        ("linux", "x86_64", true) => (
            "linuxmusl-x64",
            "Ahe0w7JkW40cWtVd1BD2O4AsWzVB2yQw9dcgTuE5hHv1esLNHzun2BKr+kU+ueSFr/tRbJR8EF6UbtGcaYSbmA==",
        ),
        ("linux", "aarch64", true) => (
            "linuxmusl-arm64",
            "l5U3Z2/vzPXaKLbmiP0b2iX5Y29lfL+ZhCfHQyaZu/jW2otlF8TjhHedFiSDC2u1fQVfiIRM+L5vpcboLP0/yA==",
        ),
        ("macos", "aarch64", _) => {
            ("darwin-arm64", "zJDSa0Psmtvv2Sn394wqel1AMuzaM/Bm+8rFOw9mLO/bXzPmUIKUutNcn4RkRz3FTxnbeB/914VwL7KB4IFRZQ==")
        }
        ("macos", "x86_64", _) => {
            ("darwin-x64", "bRnCZBbSnkLpKfHEO3harCa1UXwUIDG/tCuwCLhAIUrC9A6vK4Dr7uMPGqPXN+47A3Zpzk/5JmadczY1S0UQdQ==")
        }
        _ => {
            return Err(Code::RuntimeInstallFailed
                .because(format!("there is no runtime for {OS} on {ARCH}"))
                .hint("Run Hangar on Linux or macOS."));
        }
    })
}

/// Where the pinned runtime is, once it has been installed.
pub fn pinned_path(state: &StateDir) -> PathBuf {
    state.runtimes().join(VERSION).join(PROGRAM)
}

pub async fn install(state: &StateDir) -> Result<PathBuf> {
    let (program, runtimes) = (pinned_path(state), state.runtimes());
    if program.is_file() {
        return Ok(program);
    }
    let (platform, sha512) = pin()?;
    let package = format!("@github/copilot-sdk-{platform}@{VERSION}");
    tracing::info!(package, "installing the Copilot runtime");
    // It draws only on a terminal.
    let progress = ProgressBar::new_spinner().with_message(format!("Downloading {package}"));
    progress.enable_steady_tick(Duration::from_millis(100));

    files::create_private_dir(&runtimes)?;
    let scratch = tempfile::tempdir_in(&runtimes).or_problem(Code::StorageFailed, "cannot make a download folder")?;
    download(&package, scratch.path()).await?;
    progress.set_message(format!("Checking and unpacking {package}"));
    off_thread(move || {
        let archive = scratch.path().join(format!("github-copilot-sdk-{platform}-{VERSION}.tgz"));
        let archive = fs::read(archive).or_problem(Code::RuntimeInstallFailed, "npm left no archive")?;
        if BASE64_STANDARD.encode(Sha512::digest(&archive)) != sha512 {
            let detail = format!("{package} does not have the pinned SHA-512");
            return Err(Code::RuntimeInstallFailed
                .because(detail)
                .hint("Check which registry npm uses, with `npm config get registry`."));
        }
        let (staging, target) = (scratch.path().join(VERSION), runtimes.join(VERSION));
        match unpack(&archive, platform, &staging).and_then(|()| fs::rename(&staging, &target)) {
            // Another installer has won the race.
            Err(_) if program.is_file() => Ok(program),
            result => result
                .map(|()| program)
                .or_problem(Code::RuntimeInstallFailed, format_args!("cannot unpack into {}", target.display())),
        }
    })
    .await
}

/// The user's own `npm` knows their registry, proxy and login.
async fn download(package: &str, folder: &Path) -> Result<()> {
    let mut npm = Command::new("npm");
    npm.args(["pack", "--ignore-scripts", "--loglevel=error", package]).current_dir(folder);
    npm.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let run = async {
        let (mut npm, mut complaint) = (OwnedChild::spawn(&mut npm)?, String::new());
        if let Some(mut stderr) = npm.child.stderr.take() {
            stderr.read_to_string(&mut complaint).await?;
        }
        io::Result::Ok((npm.child.wait().await?, complaint))
    };
    match run.await.or_problem(Code::RuntimeInstallFailed, "cannot run npm")? {
        (status, _) if status.success() => Ok(()),
        (_, complaint) => {
            Err(Code::RuntimeInstallFailed.because(format!("npm could not get {package}: {}", complaint.trim())))
        }
    }
}

/// Takes the program, its library and their licences. The rest of the package serves features that Hangar turns off.
fn unpack(archive: &[u8], platform: &str, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    let wanted = Path::new("package/prebuilds").join(platform);
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if let Ok(name) = entry.path()?.strip_prefix(&wanted).map(|name| folder.join(name)) {
            entry.unpack(&name)?;
            File::open(name)?.sync_all()?;
        }
    }
    Ok(())
}
