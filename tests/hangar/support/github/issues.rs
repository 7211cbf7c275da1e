//! Issues, among which GitHub also shows pull requests.

use actix_web::HttpResponse;
use serde_json::{Value, json};

use super::accounts::Token;
use super::{GitHub, World, wire};

impl World {
    pub fn show_issue(&self, viewer: Option<&Token>, owner: &str, name: &str, number: &str) -> HttpResponse {
        let issues = self.repository(viewer, owner, name).into_iter().flat_map(|repository| &repository.issues);
        let found = issues.zip(1..).find(|(_, place)| number.parse() == Ok(*place));
        found.map_or_else(wire::not_found, |(issue, _)| HttpResponse::Ok().json(issue))
    }
}

impl GitHub {
    /// Opens an issue with `fields` over the usual ones, and returns its number. `pull_request` makes it one.
    pub fn open_issue(&self, full_name: &str, fields: Value) -> usize {
        let mut world = self.world();
        let (origin, now) = (world.origin.clone(), world.now());
        let issues = &mut world.repositories.get_mut(full_name).expect("a known repository").issues;
        let number = issues.len() + 1;
        let kind = if fields["pull_request"].is_null() { "issues" } else { "pull" };
        let issue = issues.push_mut(json!({
            "number": number,
            "title": "Untitled",
            "state": "open",
            "user": { "login": "octocat" },
            "comments": 0,
            "updated_at": now.strftime("%FT%TZ").to_string(),
            "html_url": format!("{origin}/{full_name}/{kind}/{number}"),
            "repository_url": format!("{origin}{}/repos/{full_name}", wire::API),
        }));
        issue.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        number
    }
}
