//! The `gateway.controlUi` section: the service's own GitHub credential, for previews and repository discovery.

use std::cell::RefCell;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::GithubHost;
use super::load::substitute;
use crate::secret::Secret;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ControlUi {
    pub github: ServiceCredential,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ServiceCredential {
    /// Never given to an agent.
    pub token: Option<Secret>,
    /// The only host that gets the token.
    host: GithubHost,
    /// The environment variables that `token` names.
    #[serde(skip)]
    pub(super) variables: Vec<String>,
}

impl ServiceCredential {
    pub fn token_for(&self, host: &GithubHost) -> Option<&Secret> {
        self.token.as_ref().filter(|_| self.host == *host)
    }

    /// Whether this variable is the service's, and so nobody's identity.
    pub fn reserves(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name == variable)
    }

    /// By value, since the configuration can pass a variable on under any name.
    pub fn is_in(&self, value: &Secret) -> bool {
        self.token.as_ref().is_some_and(|token| token.mask(value.expose().into()) != value.expose())
    }

    /// Reads the names from a configuration whose variables are not yet expanded.
    pub(super) fn variables_in(tree: &Value) -> Vec<String> {
        let names = RefCell::new(vec![]);
        let token = tree["gateway"]["controlUi"]["github"]["token"].as_str().unwrap_or_default();
        substitute(token, &|name| Some(names.borrow_mut().push_mut(name.to_owned()).clone())).ok();
        names.into_inner()
    }
}
