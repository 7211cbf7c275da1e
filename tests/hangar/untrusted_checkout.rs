//! Nothing that an agent can write in its checkout runs in the publisher, redirects a push or reaches another repository.

use serde_json::json;

use crate::support::PROVIDER_KEY;
use crate::support::project::{APP, Project, propose, shell};

#[tokio::test]
async fn hooks_settings_and_filters_in_the_checkout_are_ignored() {
    let project = Project::with(&[("a", "1\n"), (".gitmodules", "[submodule \"sub\"]\npath = sub\n")]).await;
    project.github().private_repository("acme/decoy", &["alice"]);
    let (session, origin) = (project.open().await, project.github().origin());
    // The mark is in the checkout, where even a fenced-in git could leave it.
    let (branch, mark) = (session.branch_name(), session.workspace.join(".git/ran"));
    let script = format!(
        r#"trap=$PWD/.git/trap; printf '#!/bin/sh\ntouch {mark}\n' >$trap; chmod +x $trap
           git init -q sub; echo 1 >sub/f; git -C sub add f; git -C sub commit -qm x; git add sub 2>/dev/null; git commit -qm sub
           echo 2 >a; echo 2 >sub/f; echo '* filter=trap diff=trap' | tee .gitattributes sub/.gitattributes >.git/info/attributes
           git replace --graft HEAD; git rev-parse HEAD | tee .git/info/grafts >.git/shallow
           for hook in pre-commit commit-msg pre-push post-index-change reference-transaction post-checkout; do cp $trap .git/hooks/$hook; done
           for key in core.fsmonitor core.sshCommand core.askPass core.alternateRefsCommand credential.helper gpg.program \
                      filter.trap.clean filter.trap.smudge filter.lfs.process diff.trap.textconv diff.external; do
               git config -f .git/more $key $trap
           done
           git config -f .git/more commit.gpgSign true; cat .git/more >>sub/.git/config
           git config remote.origin.pushurl {origin}/acme/decoy.git; git config url.{origin}/acme/decoy.insteadOf {origin}/{APP}
           git config include.path more; touch .git/index.lock"#,
        mark = mark.display()
    );
    session.output_of(&script).await;

    assert!(project.get(&session.path("/diff")).await.text.contains("+2"));
    let mut head = String::new();
    for edit in ["2", "3"] {
        shell(&session.workspace, &format!("echo {edit} >a"));
        let publication = propose(&project, &session).await;
        assert_eq!(publication["status"], "published", "{publication}");
        head = project.github().commit(APP, &branch, &[("theirs", edit)]);
        assert_eq!(project.sync(&session).await["head"], head);
    }

    assert!(!mark.exists());
    assert_eq!(project.github().git(APP, &["show", &format!("{head}:a")]), "3");
    assert!(project.github().requests("* /acme/decoy*").is_empty());
    shell(&session.workspace, "git status >/dev/null 2>&1 || true");
    assert!(mark.exists(), "ordinary git springs the traps");
}

#[tokio::test]
async fn another_repository_cannot_be_read_or_drawn_in() {
    let project = Project::with(&[("a", "1")]).await;
    project.github().private_repository("acme/vault", &["alice"]);
    let hidden = project.github().commit("acme/vault", "main", &[("plans", "hidden")]);
    let other = project.session_with(json!({ "repository": "acme/vault" })).await;
    let (theirs, their_git) =
        (shell(&other.workspace, "cat .git/objects/info/alternates"), other.workspace.join(".git"));
    let their_git = their_git.display();

    let session = project.open().await;
    let own = project.site.state().join("git").join(&session.id);
    for command in
        [format!("ls {theirs}"), format!("ls {}", own.display()), "touch $(cat .git/objects/info/alternates)/x".into()]
    {
        assert!(session.exec(&command).await.contains("Permission denied"), "{command}");
    }

    let point = format!("echo {hidden} >.git/HEAD");
    for trick in [
        format!("echo {theirs} >>.git/objects/info/alternates; {point}"),
        format!("rm -r .git/objects; ln -s {theirs} .git/objects; {point}"),
        format!("ln -s {theirs}/pack/* .git/objects/pack; {point}"),
        format!("echo {their_git} >.git/commondir; {point}"),
        format!("rm -rf .git; ln -s {their_git} .git"),
        format!("rm -rf .git; echo gitdir: {their_git} >.git"),
        "rm .git/HEAD; mkfifo .git/HEAD".into(),
    ] {
        let session = project.open().await;
        shell(&session.workspace, &trick);
        project.get(&session.path("/diff")).await.problem(409, "CHECKOUT_UNUSABLE");
        project.refused(&session, "CHECKOUT_UNUSABLE").await;
    }

    let submodule = format!("mkdir sub; echo gitdir: {their_git} >sub/.git; echo 'path = sub' >.gitmodules");
    shell(&session.workspace, &format!("{submodule}; ln -s {} link", other.workspace.join("plans").display()));
    let diff = project.get(&session.path("/diff")).await.text;
    assert!(diff.contains("/plans") && !diff.contains(&hidden) && !diff.contains("hidden"), "{diff}");
}

#[tokio::test]
async fn an_object_that_does_not_match_its_id_is_refused() {
    let project = Project::with(&[("a", "1")]).await;
    let session = project.open().await;
    let script = r"echo honest >a; git commit -qam x; place() { echo .git/objects/${1:0:2}/${1:2}; }
                   cp -f $(place $(echo forged | git hash-object -w --stdin)) $(place $(git rev-parse HEAD:a))";
    shell(&session.workspace, script);

    project.refused(&session, "CHECKOUT_UNUSABLE").await;
}

#[tokio::test]
async fn a_secret_is_refused_wherever_the_push_would_carry_it() {
    let project = Project::with(&[(".gitattributes", "*.bin filter=lfs\n")]).await;
    for (script, place) in [
        ("echo KEY >.env", ".env"),
        ("mkdir deep; echo KEY >deep/file", "deep/file"),
        ("touch KEY", "name"),
        ("echo KEY >large.bin", "large.bin"),
        ("(head -c 1048570 /dev/zero; echo KEY) >long", "long"),
        ("echo KEY >old; git add old; git commit -qm x; git rm -q old; git commit -qm y; touch new", "old"),
        ("touch new; git add new; git commit -qm KEY", "message"),
    ] {
        let session = project.open().await;
        shell(&session.workspace, &script.replace("KEY", PROVIDER_KEY));
        let detail = project.refused(&session, "SECRET_IN_CHANGE").await;
        assert!(detail.contains(place) && !detail.contains(PROVIDER_KEY), "{detail}");
        assert!(!project.get(&session.path("/diff")).await.text.contains(PROVIDER_KEY));
    }
}

/// Git tells such an edit from none only by the age of its index, so the index must not be rewritten blindly.
#[tokio::test]
async fn an_edit_of_the_same_size_in_the_second_of_the_checkout_is_seen_later() {
    let project = Project::with(&[("a", "1\n")]).await;
    let session = project.open().await;
    shell(&session.workspace, "echo 2 >a; touch b; git add b; git commit -qm b; sleep 1.1");

    assert!(project.get(&session.path("/diff")).await.text.contains("+2"));
}
