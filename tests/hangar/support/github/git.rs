//! Real git over HTTP, through `git http-backend`, and the ways in which a story reads and changes a repository.

use std::fs;
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use tempfile::TempDir;

use super::repositories::Repository;
use super::{GitHub, Request, World, wire};

/// Refuses a new workflow file as GitHub does: unless the token has the scope, or a branch has that very file.
const PRE_RECEIVE: &str = r#"#!/bin/sh
[ "$WORKFLOW_SCOPE" = no ] || exit 0
while read -r _ new _; do
    path=$(git rev-list --objects "$new" --not --all | cut -d' ' -f2- | grep -m1 '^\.github/workflows/.*\.ya\{0,1\}ml$') || continue
    echo "refusing to allow an OAuth App to create or update workflow \`$path\` without \`workflow\` scope" >&2
    exit 1
done
"#;

fn command(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "user.name=Octocat", "-c", "user.email=octocat@example.com", "-c", "gc.auto=0"])
        .current_dir(folder);
    git
}

/// Runs git with no configuration but the repository's. None where it fails.
pub fn try_git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output = command(folder).args(arguments).output().expect("git runs");
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
}

#[track_caller]
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let output = command(folder).args(arguments).output().expect("git runs");
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()
}

impl Repository {
    /// Its bare repository, made when first needed.
    pub fn bare(&self) -> &Path {
        let folder = self.storage.get_or_init(|| {
            let folder = TempDir::with_prefix("github-repository-").unwrap();
            git(folder.path(), &["init", "--bare", "--initial-branch", &self.default_branch]);
            let hook = folder.path().join("hooks/pre-receive");
            fs::write(&hook, PRE_RECEIVE)
                .and_then(|()| fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)))
                .unwrap();
            git(folder.path(), &["config", "core.logAllRefUpdates", "true"]);
            folder
        });
        folder.path()
    }

    pub fn head_of(&self, branch: &str) -> Option<String> {
        try_git(self.bare(), &["rev-parse", "--verify", "--quiet", &format!("refs/heads/{branch}")])
    }
}

impl World {
    pub fn serve_git(&mut self, request: &Request, owner: &str, name: &str, rest: &str) -> HttpResponse {
        let challenge = || {
            HttpResponse::Unauthorized()
                .insert_header(("www-authenticate", "Basic realm=\"GitHub\""))
                .body("Invalid username or token.")
        };
        let viewer = match request.token().map(|token| self.authenticate(token)) {
            Some(None) => return challenge(),
            viewer => viewer.flatten(),
        };
        let writes = request.line().ends_with("git-receive-pack")
            || request.query.contains("git-receive-pack")
            || super::lfs::uploads(request);
        let repository = match (self.repository(viewer.as_ref(), owner, name.trim_end_matches(".git")), &viewer) {
            (Some(repository), _) if !writes => repository,
            (_, None) => return challenge(),
            (None, _) => return HttpResponse::NotFound().content_type("text/plain").body("Repository not found."),
            (Some(repository), _) if repository.archived => {
                return HttpResponse::Forbidden()
                    .content_type("text/plain")
                    .body("This repository was archived so it is read-only.");
            }
            (Some(repository), Some(viewer)) if !repository.has_member(viewer) => {
                return HttpResponse::Forbidden()
                    .content_type("text/plain")
                    .body(format!("Permission to {}.git denied to {}.", repository.full_name, viewer.login));
            }
            (Some(repository), _) => repository,
        };
        if let Some(rest) = rest.strip_prefix("info/lfs/") {
            return super::lfs::serve(repository, request, rest, &self.origin);
        }
        let has_scope = viewer.is_some_and(|viewer| viewer.scopes.iter().any(|scope| scope == "workflow"));
        http_backend(repository.bare(), request, rest, has_scope)
    }
}

fn http_backend(bare: &Path, request: &Request, rest: &str, workflow_scope: bool) -> HttpResponse {
    let mut body = tempfile::tempfile().unwrap();
    body.write_all(&request.body).and_then(|()| body.rewind()).unwrap();
    let mut backend = command(bare);
    backend.arg("http-backend").stdin(body).env("GIT_PROJECT_ROOT", bare).env("PATH_INFO", format!("/{rest}"));
    backend.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "member"),
        ("REQUEST_METHOD", &request.method),
        ("QUERY_STRING", &request.query),
    ]);
    backend.env("WORKFLOW_SCOPE", if workflow_scope { "yes" } else { "no" });
    for (variable, header) in [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ] {
        backend.envs(request.header(header).map(|value| (variable, value)));
    }
    let output = backend.output().expect("git runs").stdout;
    let Some(end) = memchr::memmem::find(&output, b"\r\n\r\n") else {
        return wire::error(500, "git http-backend failed");
    };
    let mut response = HttpResponse::Ok();
    for header in String::from_utf8_lossy(&output[..end]).lines().filter_map(|line| line.split_once(": ")) {
        match header {
            ("Status", status) => response.status(StatusCode::from_bytes(&status.as_bytes()[..3]).unwrap()),
            header => response.insert_header(header),
        };
    }
    response.body(output[end + 4..].to_vec())
}

impl GitHub {
    pub fn bare(&self, full_name: &str) -> PathBuf {
        self.world().repositories[full_name].bare().into()
    }

    /// Runs git in the bare repository.
    #[track_caller]
    pub fn git(&self, full_name: &str, arguments: &[&str]) -> String {
        git(&self.bare(full_name), arguments)
    }

    /// How many times a branch has been made or moved.
    pub fn pushes(&self, full_name: &str, branch: &str) -> usize {
        fs::read_to_string(self.bare(full_name).join("logs/refs/heads").join(branch))
            .unwrap_or_default()
            .lines()
            .count()
    }

    /// Somebody else commits these files to a branch, which starts from the default one if it is new. Returns the commit.
    pub fn commit(&self, full_name: &str, branch: &str, files: &[(&str, &str)]) -> String {
        self.commit_with(full_name, branch, |clone| {
            for (path, content) in files {
                let path = clone.join(path);
                fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
            }
        })
    }

    pub fn commit_with(&self, full_name: &str, branch: &str, change: impl FnOnce(&Path)) -> String {
        let (clone, bare) = (TempDir::new().unwrap(), self.bare(full_name));
        let clone = clone.path();
        git(clone, &["clone", "--quiet", bare.to_str().unwrap(), "."]);
        try_git(clone, &["checkout", "--quiet", branch, "--"]);
        change(clone);
        git(clone, &["add", "--all"]);
        git(clone, &["commit", "--quiet", "--allow-empty", "--message", "A change by somebody else"]);
        git(clone, &["push", "--quiet", "origin", &format!("HEAD:refs/heads/{branch}")]);
        git(clone, &["rev-parse", "HEAD"])
    }
}
