//! GitHub's calls about tokens: the device flow, refreshing, and whose token this is.

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Api, Fault, Token};
use crate::records::GithubAccount;
use crate::secret::Secret;

/// `offline_access` asks for a token that expires, and a refresh token with it.
const SCOPES: &str = "repo workflow read:org gist offline_access";
const TOKEN_PATH: &str = "/login/oauth/access_token";

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Answer<T> {
    Refusal { error: String, interval: Option<u32> },
    Given(T),
}

#[derive(Deserialize)]
pub struct DeviceCode {
    pub device_code: Secret,
    pub user_code: String,
    pub expires_in: u32,
    pub interval: Option<u32>,
}

#[derive(Deserialize)]
pub struct Grant {
    pub access_token: Secret,
    pub refresh_token: Option<Secret>,
    expires_in: Option<u32>,
}

impl Grant {
    pub fn expiry(&self, issued_at: Timestamp) -> Option<Timestamp> {
        issued_at.checked_add(SignedDuration::from_secs(self.expires_in?.max(1).into())).ok()
    }
}

/// What `/user` says of a token.
#[derive(Clone, PartialEq)]
pub struct Holder {
    pub account: GithubAccount,
    pub scopes: Vec<String>,
    pub expires_at: Option<Timestamp>,
}

impl Api {
    pub(super) async fn device_code(&self, client_id: &str) -> Result<Answer<DeviceCode>, Fault> {
        self.oauth("/login/device/code", &[("client_id", client_id), ("scope", SCOPES)]).await
    }

    pub(super) async fn redeem(&self, client_id: &str, code: &Secret) -> Result<Answer<Grant>, Fault> {
        let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:device_code");
        self.oauth(TOKEN_PATH, &[("client_id", client_id), grant, ("device_code", code.expose())]).await
    }

    /// Success kills both of the old tokens.
    pub(super) async fn refresh(&self, client_id: &str, token: &Secret) -> Result<Answer<Grant>, Fault> {
        let grant = ("grant_type", "refresh_token");
        self.oauth(TOKEN_PATH, &[("client_id", client_id), grant, ("refresh_token", token.expose())]).await
    }

    pub(super) async fn holder(&self, token: &Token) -> Result<Holder, Fault> {
        let reply = self.send(Some(token), Method::GET, "/user", None).await?;
        let scopes = reply.header("x-oauth-scopes").unwrap_or_default().split(',').map(str::trim);
        let expiry = reply.header("github-authentication-token-expiration");
        Ok(Holder {
            account: reply.json()?,
            scopes: scopes.filter(|scope| !scope.is_empty()).map(Into::into).collect(),
            expires_at: expiry
                .and_then(|text| Timestamp::strptime("%Y-%m-%d %H:%M:%S %z", text.replace("UTC", "+0000")).ok()),
        })
    }

    /// A refusal usually comes with status 200, and sometimes with 400.
    async fn oauth<T: DeserializeOwned>(&self, path: &str, fields: &[(&str, &str)]) -> Result<Answer<T>, Fault> {
        match self.post_form(path, fields).await {
            Err(Fault::Refused { status, body }) => Answer::deserialize(&body).or(Err(Fault::Refused { status, body })),
            reply => reply?.json(),
        }
    }
}
