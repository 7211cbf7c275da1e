//! A session's private checkout, and what git finds in it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, Problem};

/// The id of a commit, tree or blob. It is always 40 hex digits, so git cannot take it for an option or a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ObjectId {
    type Error = Problem;

    fn try_from(id: String) -> Result<Self, Problem> {
        match id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            true => Ok(Self(id.to_ascii_lowercase())),
            false => Err(Code::InvalidRequest.because("a commit's id has 40 hex digits")),
        }
    }
}

impl FromStr for ObjectId {
    type Err = Problem;

    fn from_str(id: &str) -> Result<Self, Problem> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    /// `owner/name`, where the branch is pushed. Absent for a local repository with no origin on GitHub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// What `repository` is a fork of. The base is there, and so is the pull request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub branch: String,
    pub base: String,
    /// Where the session started.
    pub base_commit: ObjectId,
    /// Names the shared store of the repository's objects.
    pub mirror: String,
    /// The local repository that stands in for `repository`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// A checkout at one moment: its last commit, and its files with every uncommitted change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    pub head: ObjectId,
    pub tree: ObjectId,
    /// A commit that the files descend from, by their worker's word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builds_on: Option<ObjectId>,
}

/// The remote's branches at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub base: ObjectId,
    /// None where the remote answered, and does not have the session's branch.
    pub branch: Option<ObjectId>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Synced {
    /// `origin/<base>`.
    pub base: ObjectId,
    /// `origin/<branch>`, once it has been published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<ObjectId>,
    pub head: ObjectId,
    pub fast_forwarded: bool,
    /// What is left to do in the checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// Everything that differs from the base, committed or not.
#[derive(Debug, Serialize, ToSchema)]
pub struct Changes {
    /// The last commit that the checkout shares with the base.
    pub since: ObjectId,
    pub head: ObjectId,
    /// Names this moment, for reading further pages and single files' diffs without looking at the checkout again.
    pub snapshot: String,
    /// The files in all pages.
    pub total: usize,
    pub files: Vec<ChangedFile>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ChangedFile {
    pub path: String,
    pub status: FileStatus,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Added,
    Modified,
    Deleted,
}
