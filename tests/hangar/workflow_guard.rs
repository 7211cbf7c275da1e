//! Which changes to workflow files a guest may publish.

use serde_json::json;

use crate::support::project::{APP, Project, propose, shell};
use crate::support::text;

/// What happens in a guest's checkout, and the file that the refusal names. `$W` is the workflows' folder, which has `ci.yml`.
///
/// Steps are parted by `|`. `upstream` changes `ci.yml` on the base and syncs, and `maintainer` publishes with full write.
const CASES: &[(&str, Option<&str>)] = &[
    ("mkdir $W/docs; touch $W/notes.md $W/docs/a.yml .github/dependabot.yml", None),
    ("touch $W/new.yaml", Some("new.yaml")),
    ("touch $W/NEW.YML", Some("NEW.YML")),
    ("echo x >>$W/ci.yml", Some("ci.yml")),
    ("echo x >>$W/ci.yml; git commit -qam x", Some("ci.yml")),
    ("rm $W/ci.yml", Some("ci.yml")),
    ("git mv $W/ci.yml ci.yml", Some("ci.yml")),
    ("chmod +x $W/ci.yml", Some("ci.yml")),
    ("mv $W elsewhere; ln -s ../elsewhere $W", Some("workflows, ")),
    // What a maintainer published may stay, and may not be undone.
    ("echo x >>$W/ci.yml | maintainer", None),
    ("echo x >>$W/ci.yml | maintainer | git checkout -q origin/main -- $W", Some("ci.yml")),
    // Inheritance.
    ("upstream", None),
    ("git commit -q --allow-empty -m x | upstream", None),
    ("touch a | maintainer | upstream | git merge -q origin/main", None),
    ("touch a | maintainer | upstream | git merge -q origin/main | upstream", None),
    ("touch a | maintainer | upstream | git checkout -q origin/main -- $W", Some("ci.yml")),
    ("touch a | maintainer | upstream | git merge -q origin/main; echo x >>$W/ci.yml", Some("ci.yml")),
    ("echo x >$W/ci.yml | maintainer | upstream | git merge -q -X theirs origin/main", Some("ci.yml")),
    ("git reset -q --hard HEAD~", Some("ci.yml")),
];

async fn project() -> Project {
    let site = Project::site().config(json!({ "agents": { "defaults": { "repositories": [APP] } } }));
    for version in ["older", "old"] {
        site.github.commit(APP, "main", &[(".github/workflows/ci.yml", version)]);
    }
    Project(site.serve().await)
}

#[tokio::test]
async fn a_guest_publishes_only_workflows_that_are_unchanged_or_inherited() {
    let project = project().await;
    let guest = project.person("gus", "guest").await.api;
    for (case, (steps, refused)) in CASES.iter().enumerate() {
        let session = guest.session_with(json!({ "repository": APP })).await;
        for (index, step) in steps.split(" | ").chain(["touch work"]).enumerate() {
            match step {
                "maintainer" => drop(project.published(&session).await),
                "upstream" => {
                    project.github().commit(APP, "main", &[(".github/workflows/ci.yml", &format!("{case}.{index}"))]);
                    project.sync(&session).await;
                }
                script => drop(shell(&session.workspace, &format!("W=.github/workflows; {script}"))),
            }
        }

        let publication = propose(&guest, &session).await;

        match refused {
            None => assert_eq!(publication["status"], "published", "{steps}: {publication}"),
            Some(file) => {
                assert_eq!(publication["error"]["code"], "WORKFLOW_CHANGE_FORBIDDEN", "{steps}: {publication}");
                assert!(text(&publication["error"]["detail"]).contains(file), "{steps}: {publication}");
            }
        }
    }
}

#[tokio::test]
async fn a_change_that_only_history_holds_is_refused_with_the_command_that_drops_it() {
    let project = project().await;
    let guest = project.person("gus", "guest").await.api;
    let session = guest.session_with(json!({ "repository": APP })).await;
    project.github().commit(APP, "main", &[(".github/workflows/ci.yml", "inherited")]);
    project.sync(&session).await;
    let script = "echo x >.github/workflows/ci.yml; git commit -qam x; git revert --no-edit HEAD; touch work";
    shell(&session.workspace, script);

    let refusal = &propose(&guest, &session).await["error"];
    assert_eq!(refusal["code"], "WORKFLOW_CHANGE_FORBIDDEN");
    shell(&session.workspace, text(&refusal["hint"]).split('`').nth(1).unwrap());

    assert_eq!(propose(&guest, &session).await["status"], "published");
}
