//! The owner's bearer token: given through the environment, or made once and kept in the state folder.

use std::path::{Path, PathBuf};

use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::secret::Secret;

#[derive(Clone, Debug)]
pub struct OwnerToken(pub Secret);

impl OwnerToken {
    /// The token that this environment or file already has.
    pub fn find(file: &Path) -> Result<Option<Self>> {
        match Self::given()? {
            None if file.exists() => Self::read(file).map(Some),
            given => Ok(given),
        }
    }

    /// The token that this environment has.
    pub fn given() -> Result<Option<Self>> {
        let from_file = || Self::named_file().map(|path| Self::read(&path));
        Secret::from_env("HANGAR_TOKEN").map(|token| Ok(Self(token))).or_else(from_file).transpose()
    }

    pub fn named_file() -> Option<PathBuf> {
        std::env::var_os("HANGAR_TOKEN_FILE").filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    pub fn find_or_create(file: &Path) -> Result<Self> {
        if let Some(token) = Self::find(file)? {
            return Ok(token);
        }
        let token = Secret::generate("hangar_");
        files::replace_private_file(file, token.expose().as_bytes())?;
        tracing::info!(path = %file.display(), "made the owner's token");
        Ok(Self(token))
    }

    fn read(path: &Path) -> Result<Self> {
        let file = path.display();
        let text = files::read_text(path)
            .or_problem(Code::ConfigInvalid, format_args!("cannot read the token file {file}"))?;
        match text.trim() {
            "" => Err(Code::ConfigInvalid
                .because(format!("the token file {file} is empty"))
                .hint("Put a long random token in it.")),
            token => Ok(Self(Secret::new(token))),
        }
    }

    pub fn matches(&self, presented: &Secret) -> bool {
        self.0.matches(presented)
    }
}
