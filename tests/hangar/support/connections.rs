//! GitHub connections, in the words that the stories use.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::github::CLIENT_ID;
use super::{Api, Hangar, Site, text};

pub const CONNECTIONS: &str = "/v1/github/connections";

impl Site {
    pub fn with_oauth_app(self) -> Self {
        self.config(json!({ "gateway": { "github": { "oauthClientId": CLIENT_ID } } }))
    }

    /// The folder of the connection that this sign-in made.
    pub fn profile_of(&self, sign_in: &Value) -> PathBuf {
        self.state().join("github/profiles").join(text(&sign_in["id"]))
    }
}

impl Api {
    pub async fn begin_sign_in(&self, body: Value) -> Value {
        self.post(CONNECTIONS, body).await.expect(201)
    }

    pub async fn end_of_sign_in(&self, sign_in: &Value) -> Value {
        self.get(&format!("{CONNECTIONS}/{}?wait=true", text(&sign_in["id"]))).await.expect(200)
    }

    pub async fn github_status(&self, agent: &str) -> Value {
        self.get(&format!("/v1/github/status?agent={agent}")).await.expect(200)
    }

    /// The agent's effective state, source and login, as in `connected system alice`.
    pub async fn acts_as(&self, agent: &str) -> String {
        let status = self.github_status(agent).await;
        let words = ["state", "source", "login"].map(|key| status["effective"][key].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

impl Hangar {
    /// Connects the system scope by the device flow.
    pub async fn sign_in_as(&self, login: &str) -> Value {
        let begun = self.begin_sign_in(json!({})).await;
        self.site.github.approve(text(&begun["userCode"]), login);
        let ended = self.end_of_sign_in(&begun).await;
        assert_eq!(ended["status"], "connected", "{ended}");
        ended
    }
}
