//! People other than the owner.

use serde_json::json;

use super::{Api, text};

pub struct Person {
    pub id: String,
    pub token: String,
    pub api: Api,
}

impl Api {
    pub async fn person(&self, name: &str, role: &str) -> Person {
        let user = self.post("/v1/users", json!({ "name": name, "role": role })).await.expect(201);
        let token = text(&user["token"]);
        Person { id: text(&user["id"]).into(), token: token.into(), api: self.with_token(token) }
    }
}
