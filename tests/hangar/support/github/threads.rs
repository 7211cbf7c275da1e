//! Who may write in a repository, and what is said there: comments, a review's comments and a check's annotations.

use actix_web::HttpResponse;
use serde_json::json;

use super::accounts::Token;
use super::{GitHub, Request, World, wire};

impl World {
    /// None for any other path under `/repos/{owner}/{name}/`.
    pub fn serve_threads(
        &mut self,
        viewer: &Token,
        name: &str,
        rest: &[&str],
        request: &Request,
    ) -> Option<HttpResponse> {
        let repository = self.repositories.get_mut(name).unwrap();
        Some(match (request.method.as_str(), rest) {
            ("GET", ["collaborators", _, "permission"]) if !repository.has_member(viewer) => {
                wire::error(403, "Must have push access to view collaborator permission.")
            }
            ("GET", ["collaborators", login, "permission"]) => {
                let outsider = if repository.private { "none" } else { "read" };
                let permission = if repository.members.contains(&login.to_string()) { "write" } else { outsider };
                let user = json!({ "login": login, "id": self.account_id(login) });
                HttpResponse::Ok().json(json!({ "permission": permission, "role_name": permission, "user": user }))
            }
            ("POST", ["issues", number, "comments"])
                if number.parse().is_ok_and(|n: usize| n <= repository.issues.len()) =>
            {
                let comment = json!({ "body": request.json()["body"], "user": { "login": viewer.login } });
                HttpResponse::Created().json(repository.lists.entry(rest.join("/")).or_default().push_mut(comment))
            }
            (
                "GET",
                ["issues", _, "comments"] | ["pulls", _, "reviews", _, "comments"] | ["check-runs", _, "annotations"],
            ) => HttpResponse::Ok().json(repository.lists.entry(rest.join("/")).or_default()),
            _ => return None,
        })
    }
}

impl GitHub {
    /// The texts of the comments on an issue or a pull request.
    pub fn comments(&self, full_name: &str, number: usize) -> Vec<String> {
        let world = self.world();
        let comments = world.repositories[full_name].lists.get(&format!("issues/{number}/comments"));
        comments.into_iter().flatten().map(|comment| comment["body"].as_str().unwrap().into()).collect()
    }
}
