//! `hangar users`: people, their roles and their tokens.

use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{self, Client};
use super::output::Output;
use crate::error::{Code, Result};
use crate::records::{NewUser, TokenInfo, User};

#[derive(Subcommand)]
pub enum Users {
    /// List people
    List,
    /// Add a person, and print their token, which is shown only now
    Add {
        name: String,
        /// monitor, viewer, guest, maintainer, admin, or one from `gateway.roles`
        #[arg(long)]
        role: String,
    },
    /// Change a person's role
    Role { name: String, role: String },
    /// Print a new token for a person
    Token { name: String },
    /// Revoke all of a person's tokens, or one
    Revoke {
        name: String,
        #[arg(long, value_name = "ID", value_parser = client::id)]
        token: Option<String>,
    },
    /// Remove a person; their sessions stay
    Remove { name: String },
}

impl Users {
    pub(super) async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self {
            Self::List => {
                let users = client.list::<User>("/v1/users").await?;
                return output.list(&users, |user| format!("{}\t{}\t{}", user.id, user.role, user.name));
            }
            Self::Add { name, role } => {
                return show_token(&client.post("/v1/users", &NewUser { name, role }).await?, output);
            }
            Self::Role { name, role } => {
                client.call(Method::PATCH, &path_of(client, &name).await?, &json!({ "role": role })).await?
            }
            Self::Token { name } => {
                let tokens = format!("{}/tokens", path_of(client, &name).await?);
                return show_token(&client.post(&tokens, &json!({})).await?, output);
            }
            Self::Revoke { name, token } => {
                let tokens = format!("{}/tokens", path_of(client, &name).await?);
                let ids = match token {
                    Some(id) => vec![id.as_str().into()],
                    None => client.list::<TokenInfo>(&tokens).await?.into_iter().map(|token| token.id).collect(),
                };
                for id in ids {
                    client.call(Method::DELETE, &format!("{tokens}/{id}"), &json!({})).await?;
                    eprintln!("Revoked {id}");
                }
            }
            Self::Remove { name } => client.call(Method::DELETE, &path_of(client, &name).await?, &json!({})).await?,
        }
        output.done()
    }
}

async fn path_of(client: &Client, name: &str) -> Result<String> {
    let users = client.list::<User>("/v1/users").await?;
    let user = users.iter().find(|user| user.name.eq_ignore_ascii_case(name) || user.id.as_str() == name);
    let unknown =
        || Code::NotFound.because(format!("there is no user {name:?}")).hint("`hangar users list` shows them.");
    Ok(format!("/v1/users/{}", user.ok_or_else(unknown)?.id))
}

fn show_token(issued: &Value, output: Output) -> Result<()> {
    let [name, id, token] = ["name", "tokenId", "token"].map(|key| issued[key].as_str().unwrap_or_default());
    eprintln!("The token {id} for {name}, shown only now:");
    output.show(issued, |_| token.into())
}
