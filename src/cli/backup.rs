//! `hangar backup` and `hangar restore`. They speak on standard error, since the archive may be on standard output.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;

use super::Local;
use super::client::printable;
use crate::backup::{self, Manifest};
use crate::error::{Code, OrProblem, Result};

const STREAM: &str = "-";

#[derive(Args)]
pub struct Backup {
    /// A new file, a folder to put one in, or - for standard output
    target: PathBuf,
}

#[derive(Args)]
pub struct Restore {
    /// A file that `hangar backup` made, or - for standard input
    source: PathBuf,
}

impl Backup {
    pub(super) fn execute(self, local: &Local) -> Result<ExitCode> {
        let state = local.state_as_it_is()?;
        let manifest = if self.target != Path::new(STREAM) {
            let (file, manifest) = backup::to_file(&state, &self.target)?;
            println!("{}", file.display());
            manifest
        } else if io::stdout().is_terminal() {
            return Err(Code::InvalidRequest
                .because("standard output is a terminal")
                .hint("Redirect it, or name a file."));
        } else {
            backup::write(&state, io::stdout().lock())?
        };
        eprintln!("Backed up {}.", describe(&manifest));
        eprintln!(
            "The backup holds credentials, and is not encrypted: whoever reads it can act as Hangar and its GitHub accounts."
        );
        Ok(ExitCode::SUCCESS)
    }
}

impl Restore {
    pub(super) fn execute(self, local: &Local) -> Result<ExitCode> {
        let state = local.state_as_it_is()?;
        let manifest = if self.source == Path::new(STREAM) {
            backup::restore(io::stdin().lock(), &state)?
        } else {
            let doing = format!("cannot open {}", self.source.display());
            backup::restore(File::open(&self.source).or_problem(Code::BackupUnusable, doing)?, &state)?
        };
        eprintln!("Restored {} into {}.", describe(&manifest), state.root().display());
        eprintln!("Stop the Hangar that it came from before you start this one, and run `hangar doctor`.");
        Ok(ExitCode::SUCCESS)
    }
}

/// Warns of what the backup lacks, and says what it has.
fn describe(Manifest { sessions, created_at, gaps, .. }: &Manifest) -> String {
    gaps.iter().for_each(|gap| eprintln!("warning: {}", printable(gap)));
    format!("{sessions} session{} as of {}", if *sessions == 1 { "" } else { "s" }, created_at.strftime("%F %T UTC"))
}
