//! A Hangar whose account can push to one private repository, in the words that the stories about git use.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

pub use super::publications::APP;
use super::{Api, GitHub, Hangar, Session, Site, text};

pub struct Project(pub Hangar);

impl Deref for Project {
    type Target = Hangar;

    fn deref(&self) -> &Hangar {
        &self.0
    }
}

impl Project {
    /// The repository is still empty.
    pub fn site() -> Site {
        let site = Site::for_commands();
        site.github.private_repository(APP, &["alice"]);
        let token = site.github.token("alice");
        site.env("GH_TOKEN", token)
    }

    pub async fn with(files: &[(&str, &str)]) -> Self {
        let site = Self::site();
        site.github.commit(APP, "main", files);
        Self(site.serve().await)
    }

    pub fn github(&self) -> &GitHub {
        &self.site.github
    }

    pub async fn open(&self) -> Session {
        self.session_with(json!({ "repository": APP })).await
    }

    pub async fn sync(&self, session: &Session) -> Value {
        self.post(&session.path("/sync"), json!({})).await.expect(200)
    }

    /// The changed files, each as its status and path.
    pub async fn changes(&self, session: &Session) -> Vec<String> {
        let changes = self.get(&session.path("/changes")).await.expect(200);
        let files = changes["files"].as_array().unwrap().iter();
        files.map(|file| format!("{} {}", text(&file["status"]), text(&file["path"]))).collect()
    }

    /// Publishes, and returns the commit that GitHub then has.
    pub async fn published(&self, session: &Session) -> String {
        let publication = propose(self, session).await;
        assert_eq!(publication["status"], "published", "{publication}");
        let head = self.github().git(APP, &["rev-parse", &session.branch_name()]);
        assert_eq!(publication["headCommit"], head);
        head
    }

    /// Expects a publication to fail and to push nothing, and returns the detail.
    pub async fn refused(&self, session: &Session, code: &str) -> String {
        let before = self.github().git(APP, &["for-each-ref"]);
        let publication = propose(self, session).await;
        assert_eq!(publication["error"]["code"], code, "{publication}");
        assert_eq!(self.github().git(APP, &["for-each-ref"]), before);
        text(&publication["error"]["detail"]).into()
    }
}

pub async fn propose(api: &Api, session: &Session) -> Value {
    api.post(&session.path("/publications?wait=true"), json!({ "title": "A change" })).await.expect(200)
}

/// Runs a script in a folder with no confinement, as a person at the machine would.
#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        bash.env(format!("GIT_{role}_NAME"), "Agent").env(format!("GIT_{role}_EMAIL"), "agent@example.com");
    }
    let output = bash.args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
