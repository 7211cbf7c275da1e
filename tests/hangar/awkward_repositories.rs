//! Repositories that are not the tidy kind: each works, or gets an error of its own with the work kept.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::github::{Fault, git};
use crate::support::project::{APP, Project, shell};

const LFS_RULE: (&str, &str) = (".gitattributes", "*.bin filter=lfs -text\n");

async fn made_by(script: &str) -> Project {
    let site = Project::site();
    site.github.commit_with(APP, "main", |clone| drop(shell(clone, script)));
    Project(site.serve().await)
}

#[tokio::test]
async fn a_repository_that_cannot_be_opened_says_why() {
    let project = Project(Project::site().serve().await);
    let refusal = async |body, status, code| project.post("/v1/sessions", body).await.problem(status, code);

    refusal(json!({ "repository": APP }), 422, "REPOSITORY_EMPTY").await;
    refusal(json!({ "repository": "acme/absent" }), 422, "REPOSITORY_MISSING").await;
    project.github().commit(APP, "main", &[("a", "")]);
    refusal(json!({ "repository": APP, "base": "absent" }), 422, "BASE_MISSING").await;
    project.github().once("GET */repos/acme/app", Fault::Fail(403));
    refusal(json!({ "repository": APP }), 403, "REPOSITORY_FORBIDDEN").await;
    for (fault, status, code) in [(403, 403, "REPOSITORY_FORBIDDEN"), (503, 502, "GIT_UNREACHABLE")] {
        project.github().once("GET */info/refs", Fault::Fail(fault));
        refusal(json!({ "repository": APP }), status, code).await;
    }
    project.github().configure(APP, |repository| repository.archived = true);
    refusal(json!({ "repository": APP }), 422, "REPOSITORY_ARCHIVED").await;

    assert!(project.list("/v1/sessions").await.is_empty());
}

#[tokio::test]
async fn the_default_branch_need_not_be_main_and_one_may_be_called_hangar() {
    let site = Project::site();
    site.github.configure(APP, |repository| repository.default_branch = "trunk".into());
    site.github.commit(APP, "trunk", &[("a", "trunk")]);
    site.github.commit(APP, "hangar", &[("a", "other")]);
    let project = Project(site.serve().await);

    for (base, expected, content) in [(None, "trunk", "trunk"), (Some("hangar"), "hangar", "other")] {
        let session = project.session_with(json!({ "repository": APP, "base": base })).await;
        assert_eq!(shell(&session.workspace, "cat a; touch b"), content);
        assert!(session.branch_name().starts_with("hangar-"));
        project.published(&session).await;
        assert_eq!(project.github().pulls(APP).last().unwrap()["base"]["ref"], expected);
    }
}

#[tokio::test]
async fn unchanged_files_keep_their_line_endings_and_new_ones_are_converted() {
    let project = made_by(r"printf 'old\r\n' | tee old.txt >touched.txt").await;
    project.github().commit_with(APP, "main", |clone| {
        shell(clone, "echo '*.txt text' >.gitattributes; git update-index --assume-unchanged *.txt");
    });
    let session = project.open().await;
    shell(&session.workspace, r"touch -d tomorrow touched.txt; printf 'new\r\n' >new.txt");

    let head = project.published(&session).await;

    let content = |name| project.github().git(APP, &["cat-file", "blob", &format!("{head}:{name}.txt")]);
    assert_eq!(["old", "touched", "new"].map(content), ["old\r", "old\r", "new"]);
}

#[tokio::test]
async fn any_name_mode_or_change_of_kind_is_staged_as_git_would() {
    let project =
        made_by(r#"mkdir folder gone; touch folder/a gone/a file tool $'line\nbreak' '"q"'; echo '*.log' >.gitignore"#)
            .await;
    let session = project.open().await;
    let expected = shell(
        &session.workspace,
        r#"echo x | tee -- -dash ':(top)*' 'sp ace ' 'naïve' $'\xff\xfe' $'line\nbreak' '"q"' x.log mine >/dev/null
           echo mine >>.git/info/exclude; chmod +x tool; rm -r folder file gone; ln -s /etc folder; mkdir file; touch file/b gone
           cp .git/index .git/trial; export GIT_INDEX_FILE=.git/trial; git add -A; git write-tree"#,
    );

    let head = project.published(&session).await;

    assert_eq!(project.github().git(APP, &["rev-parse", &format!("{head}^{{tree}}")]), expected);
    assert_eq!(shell(&session.workspace, "git status --short; git fsck --no-dangling; git rev-parse HEAD"), head);
}

#[tokio::test]
async fn submodules_are_kept_or_moved_and_a_stray_repository_is_refused() {
    let project = made_by(
        "for name in kept moved; do
             git init -q $name; git -C $name commit -q --allow-empty -m x
             git config -f .gitmodules submodule.$name.path $name; git config -f .gitmodules submodule.$name.ignore all
         done",
    )
    .await;
    let session = project.open().await;
    let script = "mkdir .git/modules; git init -q --separate-git-dir .git/modules/moved moved
                  echo 'gitdir: ../.git/modules/moved' >moved/.git
                  git -C moved commit -q --allow-empty -m y; git -C moved rev-parse HEAD; git init -q stray";
    let moved = shell(&session.workspace, script);
    assert!(project.refused(&session, "CHECKOUT_UNUSABLE").await.contains("stray"));

    shell(&session.workspace, "rm -rf stray");
    let head = project.published(&session).await;

    assert_eq!(project.github().git(APP, &["diff", "--ignore-submodules=none", "--name-only", "main", &head]), "moved");
    assert_eq!(project.github().git(APP, &["rev-parse", &format!("{head}:moved")]), moved);
}

#[tokio::test]
async fn large_files_come_from_and_go_to_the_repositorys_own_store() {
    let site = Project::site();
    let elsewhere = format!("[lfs]\nurl = {0}/elsewhere\npushurl = {0}/elsewhere\n", site.github.origin());
    let pointer = site.github.store_lfs(APP, b"old");
    site.github.commit(APP, "main", &[LFS_RULE, ("old.bin", &pointer), (".lfsconfig", &elsewhere)]);
    let project = Project(site.serve().await);
    let session = project.open().await;
    let script = "cat old.bin; printf one >one.bin; git add one.bin; git commit -qm one; printf two >two.bin";
    assert_eq!(session.output_of(script).await, "old");

    let head = project.published(&session).await;

    assert!(project.github().has_lfs(APP, b"one") && project.github().has_lfs(APP, b"two"));
    assert!(project.github().git(APP, &["show", &format!("{head}:two.bin")]).contains("oid sha256:"));
    assert!(project.github().requests("* /elsewhere*").is_empty());
    assert_eq!(session.output_of("git status --short").await, "");
}

#[tokio::test]
async fn without_git_lfs_only_a_change_to_a_large_file_is_refused() {
    let site = Project::site();
    site.github.commit(APP, "main", &[LFS_RULE, ("old.bin", &site.github.store_lfs(APP, b"old"))]);
    let programs = site.folder("bin");
    for name in ["git", "sh", "bash"] {
        symlink(which::which(name).unwrap(), programs.join(name)).unwrap();
    }
    let project = Project(site.env("PATH", programs).serve().await);
    let session = project.open().await;
    fs::write(session.workspace.join("notes.txt"), "small").unwrap();
    project.published(&session).await;

    fs::write(session.workspace.join("new.bin"), "large").unwrap();

    assert!(project.refused(&session, "LFS_MISSING").await.contains("new.bin"));
    assert_eq!(fs::read(session.workspace.join("new.bin")).unwrap(), b"large");
}

#[tokio::test]
async fn a_shallow_clone_serves_as_an_agents_workspace() {
    let site = Project::site();
    site.github.commit(APP, "main", &[("a", "1")]);
    site.github.commit(APP, "main", &[("a", "2")]);
    let clone = site.folder("clone");
    git(&clone, &["clone", "--depth=1", &format!("file://{}", site.github.bare(APP).display()), "."]);
    let project = Project(site.config(json!({ "agents": { "defaults": { "workspace": clone } } })).serve().await);

    let session = project.session().await;
    session.output_of("git log >/dev/null && echo 3 >a && git commit -qam three").await;
    assert_eq!(project.changes(&session).await, ["modified a"]);

    git(&clone, &["remote", "set-url", "origin", &format!("{}/{APP}", project.github().origin())]);
    let session = project.session().await;
    shell(&session.workspace, "echo 3 >a");
    let head = project.published(&session).await;
    assert_eq!(project.github().git(APP, &["rev-list", "--count", &head]), "3");
}

#[tokio::test]
async fn history_decides_and_reflogs_do_not() {
    let project = Project::with(&[("a", "1")]).await;
    let session = project.open().await;
    let forget = "git reflog expire --expire=now --all; git gc -q --prune=now";
    shell(&session.workspace, &format!("echo 2 >a; git commit -qam two; {forget}"));
    let first = project.published(&session).await;
    shell(&session.workspace, &format!("echo 3 >a; {forget}"));
    project.published(&session).await;

    shell(&session.workspace, &format!("git reset -q {first}; echo 4 >a"));
    project.refused(&session, "BRANCH_DIVERGED").await;
    shell(&session.workspace, "git checkout -q --orphan afresh; git commit -qam afresh");
    project.refused(&session, "HISTORY_UNRELATED").await;
    shell(&session.workspace, &format!("! git merge -q --allow-unrelated-histories {first}"));
    assert!(project.refused(&session, "CHECKOUT_UNUSABLE").await.contains("under way"));
}
