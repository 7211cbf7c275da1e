//! Where an MCP server or a hook is: a program to run, or a URL to call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::secret::Secret;

#[derive(Clone, Copy)]
pub enum Endpoint<'a> {
    Program(Program<'a>),
    Remote(Remote<'a>),
}

#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub command: &'a Path,
    pub args: &'a [String],
    pub env: &'a BTreeMap<String, Secret>,
    pub cwd: Option<&'a PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub url: &'a Url,
    pub headers: &'a BTreeMap<String, Secret>,
    pub allow_private_network: bool,
}

/// Declares settings that have an endpoint's keys beside their own. `serde(flatten)` would lose the paths in errors.
macro_rules! with_endpoint {
    (pub struct $name:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, default)]
        #[schemars(transform = super::schema::with_working_directory)]
        pub struct $name {
            /// A program to run, in place of `url`.
            command: Option<std::path::PathBuf>,
            /// The program's arguments.
            args: Vec<String>,
            /// Added to the program's otherwise scrubbed environment.
            env: std::collections::BTreeMap<String, Secret>,
            /// The program's working folder.
            #[serde(alias = "workingDirectory")]
            cwd: Option<std::path::PathBuf>,
            /// An address to call, in place of `command`.
            url: Option<url::Url>,
            /// Sent with each call to `url`.
            headers: std::collections::BTreeMap<String, Secret>,
            /// Lets `url` be a private address, or plain HTTP.
            allow_private_network: bool,
            $($own)*
        }

        impl $name {
            pub fn endpoint(&self) -> Result<super::Endpoint<'_>, &'static str> {
                let Self { args, env, headers, allow_private_network, .. } = self;
                match (&self.command, &self.url) {
                    (Some(command), None) => {
                        Ok(super::Endpoint::Program(super::Program { command, args, env, cwd: self.cwd.as_ref() }))
                    }
                    (None, Some(url)) => {
                        let allow_private_network = *allow_private_network;
                        Ok(super::Endpoint::Remote(super::Remote { url, headers, allow_private_network }))
                    }
                    _ => Err("expected either `command` or `url`"),
                }
            }

            /// A command with no `/` in it is a name to look up, not a path.
            pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut std::path::PathBuf> {
                self.command.iter_mut().filter(|command| command.components().count() > 1).chain(&mut self.cwd)
            }
        }
    };
}
pub(super) use with_endpoint;

impl<'a> Endpoint<'a> {
    pub(super) fn check(self) -> Result<(), String> {
        let Self::Remote(remote) = self else { return Ok(()) };
        if !matches!(remote.url.scheme(), "http" | "https") || !remote.url.username().is_empty() {
            return Err("expected an http:// or https:// URL with no credentials in it".into());
        }
        if remote.url.scheme() == "http" && !remote.allow_private_network {
            return Err("an http:// URL needs `allowPrivateNetwork: true`".into());
        }
        remote.header_map().map(drop)
    }

    /// The values that may be credentials.
    pub(super) fn values(self) -> impl Iterator<Item = &'a Secret> {
        match self {
            Self::Program(program) => program.env.values(),
            Self::Remote(remote) => remote.headers.values(),
        }
    }
}

impl Remote<'_> {
    pub fn header_map(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (&String, &Secret)| {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
            let (name, mut value) = parsed.ok_or_else(|| format!("{name:?} is not a valid HTTP header"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.headers.iter().map(header).collect()
    }
}
