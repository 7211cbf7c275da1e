//! Turns through `/v1/chat/completions`, which Hangar and the peer both serve.

use std::time::Duration;

use reqwest::Client;
use serde_json::{Value, json};

use crate::rig::{ANSWER, Side};

pub const TOKEN: &str = "owner-token-for-the-benchmark-0123456789";

pub fn client() -> Client {
    Client::builder().no_proxy().timeout(Duration::from_secs(300)).build().unwrap()
}

pub struct Chat {
    client: Client,
    url: String,
    model: &'static str,
}

impl Chat {
    pub fn new(origin: &str, model: &'static str) -> Self {
        Self { client: client(), url: format!("{origin}/v1/chat/completions"), model }
    }
}

impl Side for Chat {
    /// On both, a new `user` is a new session.
    async fn session(&self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    async fn turn_with(&self, session: &str, prompt: &str) {
        let body = json!({ "model": self.model, "user": session, "messages": [{ "role": "user", "content": prompt }] });
        let answer = self.client.post(&self.url).bearer_auth(TOKEN).json(&body).send().await.expect("an answer");
        let answer: Value = answer.json().await.expect("JSON");
        assert_eq!(answer["choices"][0]["message"]["content"], ANSWER, "{answer}");
    }
}
