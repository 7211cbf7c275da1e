//! Looks an installation over, for `hangar doctor` and `hangar security audit`.
//!
//! A check is a function that returns findings. It only reads, takes no lock and refreshes no token, so it is safe
//! beside a running service.

mod audit;
mod bindings;
mod credentials;
mod doctor;
mod literals;
mod modes;
mod programs;
mod sandboxes;
mod storage;

use serde::Serialize;

pub use self::audit::audit;
pub use self::doctor::doctor;
use crate::error::Problem;

#[derive(Clone, Copy, PartialEq)]
pub enum Repair {
    Nothing,
    /// Only where nothing can be lost.
    WhatIsSafe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Ok,
    Fixed,
    /// It may be a choice.
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub detail: String,
    /// What to do. Every warning and error has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Self { check: "", severity: Severity::Ok, detail: detail.into(), hint: None }
    }

    fn fixed(detail: impl Into<String>) -> Self {
        Self { severity: Severity::Fixed, ..Self::ok(detail) }
    }

    fn warning(detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, hint: Some(hint.into()), ..Self::ok(detail) }
    }

    fn error(detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { severity: Severity::Error, ..Self::warning(detail, hint) }
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self::error(problem.detail, problem.hint)
    }
}

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Finding>,
}

impl Report {
    fn add(&mut self, check: &'static str, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().map(|finding| Finding { check, ..finding }));
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// The findings, or the good news if there are none.
fn or_ok(findings: impl IntoIterator<Item = Finding>, good_news: impl Into<String>) -> Vec<Finding> {
    let findings = Vec::from_iter(findings);
    if findings.is_empty() { vec![Finding::ok(good_news)] } else { findings }
}

/// The first few, and how many more there are.
fn some_of(names: &[impl ToString]) -> String {
    const SHOWN: usize = 3;
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(ToString::to_string)).join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}
