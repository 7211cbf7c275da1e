//! Repositories, and who can see them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use actix_web::HttpResponse;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::accounts::Token;
use super::{GitHub, Request, World, wire};

/// By `owner/name`.
pub type Repositories = BTreeMap<String, Repository>;

#[derive(Default)]
pub struct Repository {
    pub full_name: String,
    pub id: usize,
    pub private: bool,
    pub archived: bool,
    pub refuses_drafts: bool,
    /// Set it before anything is committed.
    pub default_branch: String,
    /// What it is a fork of.
    pub parent: Option<String>,
    pub check_runs: Vec<Value>,
    /// Comments and annotations, by their path below the repository.
    pub lists: BTreeMap<String, Vec<Value>>,
    pub(super) storage: OnceLock<TempDir>,
    pub members: Vec<String>,
    /// Pull requests among them. An item's number is its place, from 1.
    pub issues: Vec<Value>,
}

impl Repository {
    pub(super) fn has_member(&self, viewer: &Token) -> bool {
        self.members.contains(&viewer.login)
    }

    fn is_visible_to(&self, viewer: Option<&Token>) -> bool {
        !self.private || viewer.is_some_and(|viewer| self.has_member(viewer))
    }
}

impl World {
    pub fn repository(&self, viewer: Option<&Token>, owner: &str, name: &str) -> Option<&Repository> {
        let asked = format!("{owner}/{name}");
        let wanted = self.renames.get(&asked).unwrap_or(&asked);
        self.repositories
            .values()
            .find(|repository| repository.full_name.eq_ignore_ascii_case(wanted) && repository.is_visible_to(viewer))
    }

    /// The path with a repository's id replaced by its name, or the redirect that a former name gets.
    pub fn follow_rename(
        &self,
        viewer: Option<&Token>,
        request: &Request,
        segments: &[&str],
    ) -> Result<String, Box<HttpResponse>> {
        let (repository, rest) = match segments {
            ["repositories", id, rest @ ..] => {
                (self.repositories.values().find(|repository| id.parse() == Ok(repository.id)), rest)
            }
            ["repos", owner, name, rest @ ..] if self.renames.contains_key(&format!("{owner}/{name}")) => {
                (self.repository(viewer, owner, name), rest)
            }
            _ => return Ok(segments.join("/")),
        };
        let repository = repository.ok_or_else(wire::not_found)?;
        if segments[0] == "repositories" {
            return Ok([&["repos", &repository.full_name], rest].concat().join("/"));
        }
        let path = [&["repositories", &repository.id.to_string()], rest].concat().join("/");
        let mut redirect =
            if request.method == "GET" { HttpResponse::MovedPermanently() } else { HttpResponse::TemporaryRedirect() };
        Err(redirect
            .insert_header(("location", format!("{}{}/{path}?{}", self.origin, wire::API, request.query)))
            .finish()
            .into())
    }

    fn describe_repository(&self, repository: &Repository) -> Value {
        json!({
            "full_name": repository.full_name,
            "html_url": format!("{}/{}", self.origin, repository.full_name),
            "description": null,
            "private": repository.private,
            "visibility": if repository.private { "private" } else { "public" },
            "id": repository.id,
            "archived": repository.archived,
            "default_branch": repository.default_branch,
            "fork": repository.parent.is_some(),
            "parent": repository.parent.as_ref().map(|parent| self.describe_repository(&self.repositories[parent])),
        })
    }

    pub fn show_repository(&self, viewer: Option<&Token>, owner: &str, name: &str) -> HttpResponse {
        let found = self.repository(viewer, owner, name);
        found.map_or_else(wire::not_found, |found| {
            let mut description = self.describe_repository(found);
            if let Some(viewer) = viewer {
                description["permissions"] = json!({ "pull": true, "push": found.has_member(viewer), "admin": false });
            }
            HttpResponse::Ok().json(description)
        })
    }

    fn first_page(&self, request: &Request, wanted: impl Fn(&Repository) -> bool) -> Vec<Value> {
        let size = request.parameter("per_page").and_then(|size| size.parse().ok()).unwrap_or(30).min(100);
        let found = self.repositories.values().filter(|repository| wanted(repository));
        found.take(size).map(|repository| self.describe_repository(repository)).collect()
    }

    pub fn list_repositories(&self, viewer: &Token, request: &Request) -> HttpResponse {
        HttpResponse::Ok().json(self.first_page(request, |repository| repository.has_member(viewer)))
    }

    /// Qualifiers, such as `in:name`, are ignored.
    pub fn search_repositories(&self, viewer: Option<&Token>, request: &Request) -> HttpResponse {
        let Some(query) = request.parameter("q") else { return wire::error(422, "Validation Failed") };
        let words = || query.split_whitespace().filter(|word| !word.contains(':'));
        let items = self.first_page(request, |repository| {
            repository.is_visible_to(viewer) && words().all(|word| repository.full_name.contains(word))
        });
        HttpResponse::Ok().json(json!({ "total_count": items.len(), "incomplete_results": false, "items": items }))
    }
}

impl GitHub {
    /// Makes the repository, or changes who can see it.
    pub fn public_repository(&self, full_name: &str, members: &[&str]) {
        self.put_repository(full_name, members, false);
    }

    pub fn private_repository(&self, full_name: &str, members: &[&str]) {
        self.put_repository(full_name, members, true);
    }

    pub fn configure(&self, full_name: &str, change: impl FnOnce(&mut Repository)) {
        change(self.world().repositories.get_mut(full_name).expect("a known repository"));
    }

    /// A public fork with the parent's branches as they are now.
    pub fn fork(&self, parent: &str, full_name: &str, members: &[&str]) {
        self.public_repository(full_name, members);
        let default_branch = self.world().repositories[parent].default_branch.clone();
        self.configure(full_name, |fork| (fork.parent, fork.default_branch) = (Some(parent.into()), default_branch));
        self.git(full_name, &["fetch", "--quiet", self.bare(parent).to_str().unwrap(), "refs/heads/*:refs/heads/*"]);
    }

    /// Git goes on working at the old name, and the API redirects.
    pub fn rename(&self, old: &str, new: &str) {
        let mut world = self.world();
        let repository = world.repositories.remove(old).expect("a known repository");
        world.repositories.insert(new.into(), Repository { full_name: new.into(), ..repository });
        world.renames.insert(old.into(), new.into());
    }

    fn put_repository(&self, full_name: &str, members: &[&str], private: bool) {
        let mut world = self.world();
        let new =
            Repository { id: world.repositories.len() + 1, default_branch: "main".into(), ..Repository::default() };
        let repository = world.repositories.entry(full_name.into()).or_insert(new);
        repository.full_name = full_name.into();
        repository.members = members.iter().map(ToString::to_string).collect();
        repository.private = private;
    }
}
