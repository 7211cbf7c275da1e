//! Pull requests: opening, finding, editing and really merging them, and their checks and reviews.

use actix_web::HttpResponse;
use serde_json::{Value, json};

use super::accounts::Token;
use super::git::{git, try_git};
use super::{GitHub, Request, World, wire};

fn invalid(error: Value) -> HttpResponse {
    HttpResponse::UnprocessableEntity().json(json!({ "message": "Validation Failed", "errors": [error] }))
}

fn custom(resource: &str, message: String) -> HttpResponse {
    invalid(json!({ "resource": resource, "code": "custom", "message": message }))
}

fn too_long(fields: &Value) -> Option<HttpResponse> {
    let is_over =
        |(field, most): &(&str, usize)| fields[field].as_str().is_some_and(|text| text.chars().count() > *most);
    let (field, most) = [("title", 256), ("body", 65536)].into_iter().find(is_over)?;
    Some(custom("Issue", format!("{field} is too long (maximum is {most} characters)")))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl World {
    /// Everything under `/repos/{owner}/{name}/` that concerns pull requests.
    pub fn serve_pulls(&mut self, viewer: &Token, repository: &str, rest: &[&str], request: &Request) -> HttpResponse {
        self.follow_heads(repository);
        let may_write = self.repositories[repository].has_member(viewer);
        let index = rest.get(1).and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
        let index = index.filter(|index| {
            self.repositories[repository].issues.get(*index).is_some_and(|issue| issue["head"].is_object())
        });
        let checks = &self.repositories[repository].check_runs;
        match (request.method.as_str(), rest, index) {
            ("POST", ["pulls"], _) => self.open_pull(viewer, repository, &request.json()),
            ("GET", ["pulls"], _) => self.list_pulls(repository, request),
            ("GET", ["commits", sha, "check-runs"], _) => {
                let runs: Vec<_> = checks.iter().filter(|run| run["head_sha"] == *sha).collect();
                HttpResponse::Ok().json(json!({ "total_count": runs.len(), "check_runs": runs }))
            }
            ("GET", ["commits", _, "status"], _) => {
                HttpResponse::Ok().json(json!({ "state": "pending", "total_count": 0, "statuses": [] }))
            }
            ("GET", ["pulls", _], Some(index)) => HttpResponse::Ok().json(self.pull(repository, index)),
            ("GET", ["pulls", _, "reviews"], Some(index)) => {
                HttpResponse::Ok().json(&self.pull(repository, index)["reviews"])
            }
            ("PATCH", ["pulls", _], Some(index))
                if may_write || self.pull(repository, index)["user"]["login"] == viewer.login =>
            {
                let (fields, pull) = (request.json(), self.pull(repository, index));
                too_long(&fields).unwrap_or_else(|| {
                    ["title", "body", "state"]
                        .into_iter()
                        .filter(|field| !fields[field].is_null())
                        .for_each(|field| pull[field] = fields[field].clone());
                    HttpResponse::Ok().json(pull)
                })
            }
            ("PUT", ["pulls", _, "merge"], Some(index)) if may_write => {
                self.merge_pull(repository, index, &request.json())
            }
            _ => wire::not_found(),
        }
    }

    fn pull(&mut self, repository: &str, index: usize) -> &mut Value {
        &mut self.repositories.get_mut(repository).unwrap().issues[index]
    }

    /// The head of a branch in another repository, fetched into this one.
    fn bring_head(&self, repository: &str, source: &str, branch: &str) -> Option<String> {
        let source = self.repositories.get(self.renames.get(source).map_or(source, String::as_str))?;
        let head = source.head_of(branch)?;
        if source.full_name != repository {
            git(self.repositories[repository].bare(), &["fetch", "--quiet", source.bare().to_str().unwrap(), branch]);
        }
        Some(head)
    }

    fn follow_heads(&mut self, repository: &str) {
        for index in 0..self.repositories[repository].issues.len() {
            let pull = self.pull(repository, index).clone();
            if pull["state"] == "open"
                && pull["head"].is_object()
                && let Some(head) =
                    self.bring_head(repository, text(&pull["head"]["repo"]["full_name"]), text(&pull["head"]["ref"]))
            {
                self.pull(repository, index)["head"]["sha"] = head.into();
            }
        }
    }

    fn open_pull(&mut self, viewer: &Token, name: &str, fields: &Value) -> HttpResponse {
        let repository = &self.repositories[name];
        let (head, base) = (text(&fields["head"]), text(&fields["base"]));
        let (owner, branch) = head.split_once(':').unwrap_or((name.split('/').next().unwrap(), head));
        let owned = self.repositories.values().filter(|other| other.full_name.starts_with(&format!("{owner}/")));
        let mut network = owned.filter(|other| other.full_name == name || other.parent.as_deref() == Some(name));
        let source = match fields["head_repo"].as_str() {
            Some(wanted) => network.find(|other| other.full_name.ends_with(wanted)),
            None => network.min_by_key(|other| other.full_name != name),
        };
        let missing = |field| invalid(json!({ "resource": "PullRequest", "field": field, "code": "invalid" }));
        let Some((source, sha)) =
            source.and_then(|source| Some((&source.full_name, self.bring_head(name, &source.full_name, branch)?)))
        else {
            return missing("head");
        };
        let Some(base_sha) = repository.head_of(base) else { return missing("base") };
        let label = format!("{owner}:{branch}");
        if repository.archived {
            return wire::error(403, "Repository was archived so is read-only.");
        } else if fields["draft"] == true && repository.refuses_drafts {
            return wire::error(422, "Draft pull requests are not supported in this repository.");
        } else if let Some(refusal) = too_long(fields) {
            return refusal;
        } else if repository.issues.iter().any(|pull| pull["head"]["label"] == label && pull["state"] == "open") {
            return custom("PullRequest", format!("A pull request already exists for {label}."));
        } else if try_git(repository.bare(), &["merge-base", "--is-ancestor", &sha, &base_sha]).is_some() {
            return custom("PullRequest", format!("No commits between {base} and {branch}"));
        }
        let number = repository.issues.len() + 1;
        let pull = json!({
            "number": number, "node_id": format!("PR_{}_{number}", repository.id), "state": "open", "draft": fields["draft"] == true,
            "title": fields["title"], "body": fields["body"], "user": { "login": viewer.login }, "pull_request": {},
            "html_url": format!("{}/{name}/pull/{number}", self.origin),
            "head": { "label": label, "ref": branch, "sha": sha, "repo": { "full_name": source } },
            "base": { "ref": base, "sha": base_sha, "repo": { "full_name": name } },
            "merged": false, "merged_at": null, "mergeable": true, "mergeable_state": "clean", "reviews": [],
        });
        HttpResponse::Created().json(self.repositories.get_mut(name).unwrap().issues.push_mut(pull))
    }

    /// As on GitHub, a `head` with no owner is ignored, and an item says less than the pull request itself.
    fn list_pulls(&self, repository: &str, request: &Request) -> HttpResponse {
        let (state, head) = (
            request.parameter("state").unwrap_or("open".into()),
            request.parameter("head").filter(|head| head.contains(':')),
        );
        let pulls = self.repositories[repository].issues.iter().rev().filter(|pull| pull["head"].is_object());
        let wanted = pulls.filter(|pull| {
            (state == "all" || pull["state"] == state) && head.iter().all(|head| pull["head"]["label"] == *head)
        });
        let mut items: Vec<_> = wanted.cloned().collect();
        items
            .iter_mut()
            .flat_map(Value::as_object_mut)
            .for_each(|item| item.retain(|key, _| key == "merged_at" || !key.starts_with("merge")));
        HttpResponse::Ok().json(items)
    }

    /// Every method makes one new commit; only `merge` gives it the head as a parent.
    fn merge_pull(&mut self, name: &str, index: usize, fields: &Value) -> HttpResponse {
        let (pull, now) = (self.pull(name, index).clone(), self.now());
        let (bare, head, base) = (
            self.repositories[name].bare(),
            text(&pull["head"]["sha"]),
            format!("refs/heads/{}", text(&pull["base"]["ref"])),
        );
        if pull["draft"] == true {
            return wire::error(405, "Pull Request is still a draft");
        } else if fields["sha"].as_str().is_some_and(|sha| sha != head) {
            return wire::error(409, "Head branch was modified. Review and try the merge again.");
        }
        let tree = try_git(bare, &["merge-tree", "--write-tree", &base, head]).filter(|_| pull["state"] == "open");
        let Some(tree) = tree else { return wire::error(405, "Pull Request is not mergeable") };
        let method = fields["merge_method"].as_str().unwrap_or("merge");
        let second_parent = if method == "merge" { &["-p", head][..] } else { &[] };
        let commit =
            git(bare, &[&["commit-tree", &tree, "-m", text(&pull["title"]), "-p", &base], second_parent].concat());
        git(bare, &["update-ref", &base, &commit]);
        let merged = json!({ "state": "closed", "merged": true, "merged_at": now.strftime("%FT%TZ").to_string(), "merge_commit_sha": commit, "merge_method": method });
        self.pull(name, index).as_object_mut().unwrap().extend(merged.as_object().unwrap().clone());
        HttpResponse::Ok().json(json!({ "sha": commit, "merged": true, "message": "Pull Request successfully merged" }))
    }

    /// Only `markPullRequestReadyForReview`. An error comes with HTTP 200.
    pub fn serve_graphql(&mut self, viewer: &Token, request: &Request) -> HttpResponse {
        let body = String::from_utf8_lossy(&request.body);
        let names =
            |pull: &Value| pull["node_id"].is_string() && body.split(['"', '\\']).any(|word| pull["node_id"] == word);
        let mut pulls = self.repositories.values_mut().flat_map(|repository| {
            let member = repository.has_member(viewer);
            repository.issues.iter_mut().filter(move |pull| member || pull["user"]["login"] == viewer.login)
        });
        match pulls.find(|pull| names(pull)).filter(|_| body.contains("markPullRequestReadyForReview")) {
            Some(pull) => {
                pull["draft"] = false.into();
                HttpResponse::Ok().json(json!({ "data": { "markPullRequestReadyForReview": { "pullRequest": { "id": pull["node_id"], "isDraft": false } } } }))
            }
            None => HttpResponse::Ok().json(
                json!({ "data": null, "errors": [{ "type": "NOT_FOUND", "message": "Could not resolve to a node" }] }),
            ),
        }
    }
}

impl GitHub {
    /// Oldest first, in the form that the API gives.
    pub fn pulls(&self, full_name: &str) -> Vec<Value> {
        let mut world = self.world();
        world.follow_heads(full_name);
        world.repositories[full_name].issues.iter().filter(|issue| issue["head"].is_object()).cloned().collect()
    }

    pub fn edit_pull(&self, full_name: &str, number: usize, edit: impl FnOnce(&mut Value)) {
        edit(self.world().pull(full_name, number - 1));
    }

    pub fn review(&self, full_name: &str, number: usize, login: &str, state: &str) {
        let review = json!({ "user": { "login": login }, "state": state, "body": "" });
        self.edit_pull(full_name, number, |pull| pull["reviews"].as_array_mut().unwrap().push(review));
    }

    /// With no conclusion, it is still running.
    pub fn check(&self, full_name: &str, commit: &str, name: &str, conclusion: Option<&str>) {
        let status = if conclusion.is_some() { "completed" } else { "in_progress" };
        let run = json!({ "name": name, "head_sha": commit, "status": status, "conclusion": conclusion });
        self.configure(full_name, |repository| repository.check_runs.push(run));
    }
}
