//! A Hangar whose shared account can push to one repository, and publications in the words that the stories use.

use std::fs;

use serde_json::{Value, json};

use super::github::git;
use super::{Api, GitHub, Hangar, Session, Site, text};

pub const APP: &str = "acme/app";

impl Site {
    /// The shared account is `bot`.
    pub fn publishing(self) -> Self {
        self.github.private_repository(APP, &["bot", "alice"]);
        self.github.commit(APP, "main", &[("README.md", "An app\n")]);
        let token = self.github.token("bot");
        self.env("GH_TOKEN", token).config(json!({ "agents": { "defaults": { "repositories": ["*"] } } }))
    }
}

impl Hangar {
    pub async fn publishing() -> Self {
        Site::new().publishing().serve().await
    }

    pub fn remote(&self) -> &GitHub {
        &self.site.github
    }
}

impl Api {
    /// A session on the repository, with one new file.
    pub async fn changed(&self, repository: &str) -> Session {
        let session = self.session_with(json!({ "repository": repository })).await;
        session.put("new.txt", &session.id);
        session
    }

    /// Asks for a publication, and does not wait.
    pub async fn request_publication(&self, session: &Session) -> Value {
        self.post(&session.path("/publications"), json!({ "title": "Add a file", "body": "Why" })).await.expect(202)
    }

    pub async fn publish(&self, session: &Session) -> Value {
        self.at_rest(&self.request_publication(session).await).await
    }

    pub async fn at_rest(&self, publication: &Value) -> Value {
        self.get(&path_of(publication, "?wait=true")).await.expect(200)
    }

    /// The session's newest publication, once it is at rest.
    pub async fn last_publication(&self, session: &Session) -> Value {
        self.at_rest(self.list(&session.path("/publications")).await.last().expect("a publication")).await
    }
}

impl Session {
    pub fn put(&self, file: &str, content: &str) {
        let path = self.workspace.join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    pub fn run_git(&self, arguments: &[&str]) -> String {
        git(&self.workspace, arguments)
    }

    pub fn branch_name(&self) -> String {
        self.run_git(&["branch", "--show-current"])
    }
}

pub fn path_of(publication: &Value, rest: &str) -> String {
    format!("/v1/publications/{}{rest}", text(&publication["id"]))
}

#[track_caller]
pub fn published(publication: Value) -> Value {
    assert_eq!(publication["status"], "published", "{publication}");
    publication
}

/// Expects a failure with this code, and returns its detail and hint.
#[track_caller]
pub fn failed(publication: &Value, code: &str) -> String {
    let error = &publication["error"];
    assert_eq!((&publication["status"], &error["code"]), (&json!("failed"), &json!(code)), "{publication}");
    format!("{} {}", text(&error["detail"]), text(&error["hint"]))
}
