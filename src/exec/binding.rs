//! The variables that make a command's `gh` and git act as one GitHub account, or as none, under any launcher.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Launch, Standing};
use crate::github::{Credential, TOKEN_VARIABLES};
use crate::secret::Secret;

impl Launch {
    /// The account that the command acts as. A read-only one has none, whatever it was given.
    pub fn binding(&self) -> Option<&Credential> {
        self.github.as_ref().filter(|_| self.standing == Standing::Permitted)
    }

    /// What to set over the launcher's own variables. `gh_config` is where the command will find the binding's
    /// profile, or else an empty folder.
    pub fn environment(&self, gh_config: &Path) -> BTreeMap<String, Secret> {
        let mut variables = if self.standing == Standing::Permitted { self.variables.clone() } else { BTreeMap::new() };
        variables.retain(|name, _| !TOKEN_VARIABLES.contains(&name.as_str()));
        let mut set = |name: &str, value: &str| drop(variables.insert(name.into(), Secret::new(value)));
        set("GH_CONFIG_DIR", &gh_config.to_string_lossy());
        if let Some(Credential { token, author, .. }) = self.binding() {
            set("GH_HOST", token.host.as_str());
            set(token.host.token_variables()[0], token.secret.expose());
            if let Some(author) = author {
                for role in ["AUTHOR", "COMMITTER"] {
                    set(&format!("GIT_{role}_NAME"), &author.name);
                    set(&format!("GIT_{role}_EMAIL"), &author.email);
                }
            }
        }
        variables
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::github::{Hold, Token};

    fn tokens(host: &str, standing: Standing) -> Vec<String> {
        let token = Token { host: host.to_owned().try_into().unwrap(), secret: Secret::new("bound") };
        let launch = Launch {
            mirror: None,
            script: String::new(),
            session: "session".into(),
            workspace: "/workspace".into(),
            standing,
            github: Some(Credential { token, profile: None, author: None, hold: Hold::default() }),
            variables: TOKEN_VARIABLES.map(|name| (name.into(), Secret::new("configured"))).into(),
            readable: vec![],
            writable: vec![],
        };
        let variables = launch.environment(Path::new("/empty")).into_iter();
        let tokens = variables.filter(|(name, _)| name.ends_with("_TOKEN"));
        tokens.map(|(name, value)| format!("{name}={}", value.expose())).collect()
    }

    #[test]
    fn a_token_is_only_where_gh_looks_for_its_own_host() {
        for host in ["github.com", "acme.ghe.com"] {
            assert_eq!(tokens(host, Standing::Permitted), ["GH_TOKEN=bound"]);
        }
        for host in ["git.acme.test", "notghe.com", "github.com.acme.test"] {
            assert_eq!(tokens(host, Standing::Permitted), ["GH_ENTERPRISE_TOKEN=bound"]);
        }
        assert!(tokens("github.com", Standing::ReadOnly).is_empty());
    }
}
