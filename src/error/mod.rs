//! The one error type: an RFC 9457 problem, as a reply, a failed turn and the terminal all show it.

mod catalogue;

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use catalogue::Code;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Stable across releases: branch on this.
    pub code: Code,
    pub status: u16,
    pub title: String,
    /// The cause, in this case.
    pub detail: String,
    /// What to do next.
    pub hint: String,
    /// The seconds that a rate limit asked to be waited out.
    #[serde(skip)]
    pub retry_after: Option<u16>,
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Problem {
        let entry = self.entry();
        Problem {
            code: self,
            status: entry.status,
            title: entry.title.into(),
            detail: detail.into(),
            hint: entry.hint.into(),
            retry_after: None,
        }
    }
}

impl Problem {
    /// Replaces the catalogue's general hint.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.detail)
    }
}

impl std::error::Error for Problem {}

/// Turns another library's error into a problem that says what was being done.
pub trait OrProblem<T> {
    fn or_problem(self, code: Code, doing: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> OrProblem<T> for Result<T, E> {
    fn or_problem(self, code: Code, doing: impl Display) -> Result<T> {
        self.map_err(|error| {
            let io_error = (&error as &dyn std::error::Error).downcast_ref::<io::Error>();
            let code = match io_error.map(io::Error::kind) {
                Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Code::StorageFull,
                _ => code,
            };
            code.because(format!("{doing}: {}", root_cause(&error)))
        })
    }
}

/// The innermost error: it names the cause, where the outer ones repeat URLs that may hold secrets.
pub fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Code::Internal.because(format!("unexpected JSON: {error}"))
    }
}
