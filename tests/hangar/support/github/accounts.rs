//! Accounts and their tokens. An account exists from its first mention.

use std::collections::BTreeMap;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::{HeaderMap, HeaderName};
use jiff::Timestamp;
use serde_json::json;

use super::{GitHub, World};

#[derive(Default)]
pub struct Accounts {
    ids: BTreeMap<String, u64>,
    /// Every one ever issued, oldest first.
    pub tokens: Vec<Token>,
}

#[derive(Clone)]
pub struct Token {
    pub value: String,
    pub login: String,
    pub scopes: Vec<String>,
    pub expires: Option<Timestamp>,
    pub revoked: bool,
    /// The access token that this one, a refresh token, replaces.
    pub refreshes: Option<String>,
}

impl Token {
    /// Adds the headers in which GitHub describes the token that it was given.
    pub fn describe(&self, headers: &mut HeaderMap) {
        let mut add = |name, value: String| headers.insert(HeaderName::from_static(name), value.parse().unwrap());
        if !self.value.starts_with("github_pat_") {
            add("x-oauth-scopes", self.scopes.join(", "));
        }
        if let Some(expires) = self.expires {
            add("github-authentication-token-expiration", expires.strftime("%F %T UTC").to_string());
        }
    }
}

impl World {
    pub fn account_id(&mut self, login: &str) -> u64 {
        let next = 1001 + self.accounts.ids.len() as u64;
        *self.accounts.ids.entry(login.into()).or_insert(next)
    }

    pub fn issue_token(&mut self, prefix: &str, login: &str, scopes: &[String], life: Option<Duration>) -> &mut Token {
        self.account_id(login);
        let value = format!("{prefix}{}", uuid::Uuid::new_v4().simple());
        let (login, scopes, expires) = (login.into(), scopes.into(), life.map(|life| self.now() + life));
        self.accounts.tokens.push_mut(Token { value, login, scopes, expires, revoked: false, refreshes: None })
    }

    pub fn live_token(&self, value: &str) -> Option<Token> {
        let token = self.accounts.tokens.iter().find(|token| token.value == value)?;
        (!token.revoked && token.expires.is_none_or(|expires| self.now() < expires)).then(|| token.clone())
    }

    pub fn authenticate(&self, value: &str) -> Option<Token> {
        self.live_token(value).filter(|token| token.refreshes.is_none())
    }

    pub fn revoke(&mut self, which: impl Fn(&Token) -> bool) {
        self.accounts.tokens.iter_mut().filter(|token| which(token)).for_each(|token| token.revoked = true);
    }

    pub fn show_user(&mut self, viewer: &Token) -> HttpResponse {
        let (login, id) = (&viewer.login, self.account_id(&viewer.login));
        HttpResponse::Ok().json(json!({ "login": login, "id": id, "type": "User", "name": null, "email": null }))
    }
}

impl GitHub {
    /// A classic personal access token with every scope that Hangar asks for, and no expiry.
    pub fn token(&self, login: &str) -> String {
        self.token_with("ghp_", login, &["gist", "read:org", "repo", "workflow"], None)
    }

    pub fn token_with(&self, prefix: &str, login: &str, scopes: &[&str], life: Option<Duration>) -> String {
        let scopes: Vec<_> = scopes.iter().map(ToString::to_string).collect();
        self.world().issue_token(prefix, login, &scopes, life).value.clone()
    }

    pub fn account_id(&self, login: &str) -> u64 {
        self.world().account_id(login)
    }

    /// As if the login had passed to somebody else.
    pub fn set_account_id(&self, login: &str, id: u64) {
        self.world().accounts.ids.insert(login.into(), id);
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.world().authenticate(token).is_some()
    }

    /// The account's newest access token.
    pub fn latest_token(&self, login: &str) -> String {
        let world = self.world();
        let latest = world.accounts.tokens.iter().rfind(|token| token.login == login && token.refreshes.is_none());
        latest.expect("the account has a token").value.clone()
    }

    /// Access and refresh tokens, dead or alive.
    pub fn issued_tokens(&self) -> Vec<String> {
        self.world().accounts.tokens.iter().map(|token| token.value.clone()).collect()
    }

    pub fn revoke(&self, token: &str) {
        self.world().revoke(|known| known.value == token);
    }

    pub fn revoke_refresh_tokens(&self, login: &str) {
        self.world().revoke(|token| token.login == login && token.refreshes.is_some());
    }

    pub fn revoke_all(&self, login: &str) {
        self.world().revoke(|token| token.login == login);
    }
}
