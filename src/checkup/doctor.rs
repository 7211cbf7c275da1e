//! The checks of `hangar doctor`: can this installation do its work?

use super::credentials::Credentials;
use super::{Finding, Repair, Report, bindings, modes, programs, sandboxes, storage};
use crate::config::{Config, StateDir};
use crate::error::Result;

/// What does not depend on the configuration is checked even if that cannot be read.
pub async fn doctor(config: Result<Config>, state: &StateDir, repair: Repair) -> Report {
    let mut report = Report::default();
    report.add("configuration", configuration(&config));
    report.add("state", storage::folder(state));
    report.add("modes", modes::check(config.as_ref().ok(), state, repair));
    let (database, finding) = storage::database(state);
    report.add("database", [finding]);
    report.add("workspaces", database.iter().flat_map(|database| or_error(storage::workspaces(database, state))));
    report.add("git", programs::git().await);
    report.add("gh", [programs::gh()]);
    let Ok(config) = &config else { return report };

    let (runtime, findings) = programs::runtime(config, state, repair).await;
    report.add("runtime", findings);
    report.add("confinement", programs::confinement(config));
    report.add("sandboxes", sandboxes::engines(config).await);
    // Without its database, every stored credential would seem to be missing.
    if database.is_none() && state.database().exists() {
        return report;
    }
    match Credentials::read(config, state, database.as_ref(), runtime) {
        Ok(credentials) => {
            report.add("credentials", credentials.check().await);
            if let Some(database) = &database {
                report.add("bindings", or_error(bindings::check(config, state, database, &credentials).await));
            }
        }
        Err(problem) => report.add("credentials", [problem.into()]),
    }
    report
}

fn configuration(config: &Result<Config>) -> Vec<Finding> {
    let config = match config {
        Ok(config) => config,
        Err(problem) => {
            let hint = format!("{} Then run this again: the checks that need it were left out.", problem.hint);
            return vec![Finding::error(&problem.detail, hint)];
        }
    };
    let valid = config.source.as_ref().map(|file| format!("{} is valid", file.display()));
    let valid = Finding::ok(valid.unwrap_or("there is no file, so the defaults apply".into()));
    let outdated = config.outdated.iter().map(|it| Finding::warning(format!("`{}` {}", it.key, it.fate), it.advice));
    [valid].into_iter().chain(outdated).collect()
}

fn or_error(findings: Result<Vec<Finding>>) -> Vec<Finding> {
    findings.unwrap_or_else(|problem| vec![problem.into()])
}
