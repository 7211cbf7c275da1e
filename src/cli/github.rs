//! `hangar github`: connecting accounts, and seeing which one an agent acts as.

use std::io::{BufRead, Read};

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::client::{Client, printable};
use super::output::Output;
use super::signals::StopSignals;
use crate::error::{Code, OrProblem, Result};
use crate::records::{GithubStatus, Identity, SignIn};

const CONNECTIONS: &str = "/v1/github/connections";

#[derive(Subcommand)]
pub enum Github {
    /// Connect an account, by entering a code at GitHub or with a token
    Connect {
        #[command(flatten)]
        target: Target,
        /// Read a personal access token from standard input
        #[arg(long)]
        with_token: bool,
    },
    /// Show whom an agent acts as, and each connection
    Status {
        #[arg(long, value_name = "ID", default_value = "main")]
        agent: String,
    },
    /// Forget a connection; nothing is revoked at GitHub
    Disconnect {
        #[command(flatten)]
        target: Target,
        /// A profile that `tools.github.profileId` pins, or once did
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
    },
}

#[derive(Args)]
pub struct Target {
    /// Whom it serves [default: agent if one is named, else system for an administrator, else personal]
    #[arg(long, value_parser = ["system", "agent", "personal"])]
    scope: Option<String>,
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

impl Github {
    pub(super) async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self {
            Self::Connect { target, with_token } => connect(client, target, with_token, output).await,
            Self::Status { agent } => {
                let path = with_query("/v1/github/status", [("agent", Some(agent))]);
                let status: Value = client.get(&path).await?;
                let GithubStatus { effective, system, agent, personal } = serde_json::from_value(status.clone())?;
                let rows =
                    [("effective", Some(effective)), ("system", system), ("agent", agent), ("personal", personal)];
                let rows = rows.map(|(name, identity)| {
                    let lines = identity.map_or(vec!["none".into()], describe);
                    format!("{name:11}{}", lines.join(&format!("\n{:11}", "")))
                });
                output.show(&status, |_| rows.join("\n"))
            }
            Self::Disconnect { target: Target { scope, agent }, profile } => {
                let path = with_query(CONNECTIONS, [("scope", scope), ("agent", agent), ("profile", profile)]);
                client.call(Method::DELETE, &path, &json!({})).await.and_then(|()| output.done())
            }
        }
    }
}

async fn connect(client: &Client, Target { scope, agent }: Target, with_token: bool, output: Output) -> Result<()> {
    let token = with_token.then(read_token).transpose()?;
    let mut signals = StopSignals::catch()?;
    let mut sign_in: SignIn =
        client.post(CONNECTIONS, &json!({ "scope": scope, "agent": agent, "token": token })).await?;
    if let (Some(code), Some(page)) = (&sign_in.user_code, &sign_in.verification_uri) {
        eprintln!("{}", printable(&format!("Open {page} and enter the code {code}")));
        let [wait, cancel] = ["?wait=true", "/cancel"].map(|rest| format!("{CONNECTIONS}/{}{rest}", sign_in.id));
        sign_in = tokio::select! {
            ended = client.get(&wait) => ended?,
            () = signals.next() => client.post(&cancel, &json!({})).await?,
        };
    }
    let unfinished = || Code::GithubSignInFailed.because("the sign-in was stopped before it was complete");
    let login = sign_in.login.clone().ok_or_else(|| sign_in.error.take().unwrap_or_else(unfinished))?;
    output.show(&sign_in, |_| format!("Connected as {login}"))
}

/// Never an argument, which every user of the machine could see.
fn read_token() -> Result<String> {
    let mut line = String::new();
    let mut input = std::io::stdin().lock().take(64 << 10);
    input.read_line(&mut line).or_problem(Code::InvalidRequest, "cannot read the token")?;
    Ok(line.trim_start_matches('\u{feff}').trim().into())
}

fn with_query<const N: usize>(path: &str, fields: [(&str, Option<String>); N]) -> String {
    let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

fn describe(identity: Identity) -> Vec<String> {
    let Identity { state, source, host, kind, login, expires_at, refreshable, scopes, author, problem, .. } = identity;
    let [login, kind] = [login.map(|login| format!("{login} on ")), kind.map(|kind| format!(", {kind}"))];
    let renewal = if refreshable { "refreshes itself" } else { "cannot be refreshed" };
    let lines = [
        Some(format!("{state}: {}{host} ({source}{})", login.unwrap_or_default(), kind.unwrap_or_default())),
        expires_at.map(|at| format!("expires {at:.0}, and {renewal}")),
        (!scopes.is_empty()).then(|| format!("scopes: {}", scopes.join(", "))),
        author.map(|author| format!("author: {} <{}>", author.name, author.email)),
        problem.map(|problem| format!("{}. {}", problem.detail, problem.hint)),
    ];
    lines.into_iter().flatten().collect()
}
