//! Git LFS's batch API and basic transfers.

use std::fs;
use std::path::PathBuf;

use actix_web::HttpResponse;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::repositories::Repository;
use super::{GitHub, Request, wire};

pub fn uploads(request: &Request) -> bool {
    request.method == "PUT" || request.path.ends_with("/objects/batch") && request.json()["operation"] == "upload"
}

fn stored_at(repository: &Repository, oid: &str) -> PathBuf {
    repository.bare().join(format!("lfs-{oid}"))
}

pub fn serve(repository: &Repository, request: &Request, rest: &str, origin: &str) -> HttpResponse {
    match (request.method.as_str(), rest.strip_prefix("objects/")) {
        ("POST", Some("batch")) => {
            let header = request.header("authorization").map_or(json!({}), |value| json!({ "Authorization": value }));
            let answer = |mut object: Value| {
                let oid = object["oid"].as_str().unwrap_or_default().to_owned();
                let action = json!({ "href": format!("{origin}/{}.git/info/lfs/objects/{oid}", repository.full_name), "header": header });
                match (uploads(request), stored_at(repository, &oid).exists()) {
                    (true, true) => {}
                    (true, false) => object["actions"] = json!({ "upload": action }),
                    (false, true) => object["actions"] = json!({ "download": action }),
                    (false, false) => object["error"] = json!({ "code": 404, "message": "Object does not exist" }),
                }
                object
            };
            let objects = request.json()["objects"].as_array().cloned().unwrap_or_default().into_iter().map(answer);
            HttpResponse::Ok()
                .content_type("application/vnd.git-lfs+json")
                .json(json!({ "objects": Value::from_iter(objects) }))
        }
        ("PUT", Some(oid)) if hex::encode(Sha256::digest(&request.body)) == oid => {
            fs::write(stored_at(repository, oid), &request.body).unwrap();
            HttpResponse::Ok().finish()
        }
        ("GET", Some(oid)) => fs::read(stored_at(repository, oid))
            .map_or_else(|_| wire::not_found(), |content| HttpResponse::Ok().body(content)),
        _ => wire::not_found(),
    }
}

impl GitHub {
    /// Stores content, and returns the pointer file to commit for it.
    pub fn store_lfs(&self, full_name: &str, content: &[u8]) -> String {
        let oid = hex::encode(Sha256::digest(content));
        fs::write(stored_at(&self.world().repositories[full_name], &oid), content).unwrap();
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {}\n", content.len())
    }

    pub fn has_lfs(&self, full_name: &str, content: &[u8]) -> bool {
        stored_at(&self.world().repositories[full_name], &hex::encode(Sha256::digest(content))).exists()
    }
}
