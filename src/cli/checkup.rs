//! `hangar doctor` and `hangar security audit`, which print their findings alike.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Local;
use super::client::printable;
use super::model_flags::ModelFlags;
use super::serve::DEFAULT_LISTEN;
use crate::checkup::{self, Finding, Repair, Report, Severity};
use crate::config::Config;
use crate::error::Result;

#[derive(Args)]
pub struct Doctor {
    /// Make files private and install a missing runtime; nothing is removed or rewritten
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
pub enum Security {
    /// Look for what this installation leaves open
    Audit {
        /// The address to judge if no server is running
        #[arg(long, env = "HANGAR_LISTEN", value_name = "ADDR", default_value = DEFAULT_LISTEN)]
        listen: String,
        #[command(flatten)]
        shared: Shared,
    },
}

#[derive(Args)]
pub struct Shared {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
}

impl Doctor {
    pub(super) async fn execute(self, local: &Local) -> Result<ExitCode> {
        let repair = if self.fix { Repair::WhatIsSafe } else { Repair::Nothing };
        Ok(self.shared.print(&checkup::doctor(self.shared.config(local), &local.state_as_it_is()?, repair).await))
    }
}

impl Security {
    pub(super) fn execute(self, local: &Local) -> Result<ExitCode> {
        let Self::Audit { listen, shared } = self;
        Ok(shared.print(&checkup::audit(shared.config(local), &local.state_as_it_is()?, &listen)))
    }
}

impl Shared {
    fn config(&self, local: &Local) -> Result<Config> {
        self.model.apply(local.config()?)
    }

    fn print(&self, report: &Report) -> ExitCode {
        let is_sound = report.count(Severity::Error) == 0;
        let text = match self.json {
            true => format!("{:#}", json!({ "ok": is_sound, "findings": report.findings })),
            false => printable(&table(report)),
        };
        // A reader such as `head` may have gone, which changes nothing about the findings.
        writeln!(io::stdout(), "{text}").ok();
        if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn table(report: &Report) -> String {
    let rows = report.findings.iter().map(|Finding { check, severity, detail, hint }| {
        let hint = hint.as_ref().map(|hint| format!("{:<23} → {hint}\n", "")).unwrap_or_default();
        let severity = severity.to_string().to_uppercase();
        format!("{severity:<8} {check:<14} {detail}\n{hint}")
    });
    let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| match report.count(severity) {
        1 => format!("1 {severity}"),
        count => format!("{count} {severity}s"),
    });
    format!("{}\n{errors}, {warnings}", String::from_iter(rows))
}
