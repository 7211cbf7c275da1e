//! Repositories, and who can see them.

use std::collections::BTreeMap;

use actix_web::HttpResponse;
use serde_json::{Value, json};

use super::accounts::Token;
use super::{GitHub, Request, World, wire};

/// By `owner/name`.
pub type Repositories = BTreeMap<String, Repository>;

#[derive(Default)]
pub struct Repository {
    pub full_name: String,
    pub private: bool,
    pub members: Vec<String>,
    /// Pull requests among them. An item's number is its place, from 1.
    pub issues: Vec<Value>,
}

impl Repository {
    fn has_member(&self, viewer: &Token) -> bool {
        self.members.contains(&viewer.login)
    }

    fn is_visible_to(&self, viewer: Option<&Token>) -> bool {
        !self.private || viewer.is_some_and(|viewer| self.has_member(viewer))
    }
}

impl World {
    pub fn repository(&self, viewer: Option<&Token>, owner: &str, name: &str) -> Option<&Repository> {
        self.repositories.get(&format!("{owner}/{name}")).filter(|repository| repository.is_visible_to(viewer))
    }

    fn describe_repository(&self, repository: &Repository) -> Value {
        json!({
            "full_name": repository.full_name,
            "html_url": format!("{}/{}", self.origin, repository.full_name),
            "description": null,
            "private": repository.private,
            "visibility": if repository.private { "private" } else { "public" },
            "archived": false,
            "default_branch": "main",
        })
    }

    pub fn show_repository(&self, viewer: Option<&Token>, owner: &str, name: &str) -> HttpResponse {
        let found = self.repository(viewer, owner, name);
        found.map_or_else(wire::not_found, |found| HttpResponse::Ok().json(self.describe_repository(found)))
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

    fn put_repository(&self, full_name: &str, members: &[&str], private: bool) {
        let mut world = self.world();
        let repository = world.repositories.entry(full_name.into()).or_default();
        repository.full_name = full_name.into();
        repository.members = members.iter().map(ToString::to_string).collect();
        repository.private = private;
    }
}
