//! What a runtime is kept from: Hangar's environment, other agents, its own tools and a workspace's programs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Hangar, PROVIDER_KEY, Reply, Site, TOKEN, process};

#[tokio::test]
async fn each_agent_has_a_private_home_of_its_own() {
    let site = Site::new();
    let chosen = site.path("chosen-home");
    let agents = json!({ "entries": { "other": {}, "moved": { "copilotHome": chosen } } });
    let hangar = site.config(json!({ "agents": agents })).serve().await;
    let state = hangar.site.state();

    for agent in ["main", "other", "moved"] {
        hangar.session_with(json!({ "agent": agent })).await.say("hello").await;
    }

    for home in [state.join("agents/main/copilot"), state.join("agents/other/copilot"), chosen] {
        assert_eq!(fs::metadata(&home).unwrap().permissions().mode() & 0o777, 0o700, "{home:?}");
        let entries = fs::read_dir(home.join("session-state")).unwrap().flatten();
        let conversations = entries.filter(|entry| entry.path().join("events.jsonl").exists());
        assert_eq!(conversations.count(), 1, "{home:?}");
    }
    assert_eq!(hangar.runtime_pids().await.len(), 3);
}

#[tokio::test]
async fn a_runtime_for_custom_providers_is_offline_and_inherits_no_secret() {
    let hangar = Site::new()
        .env("DEPLOY_PASSWORD", "ambient-secret")
        .env("COPILOT_GITHUB_TOKEN", "gho_ambient")
        .config(json!({ "runtime": { "env": { "CHOSEN": "yes" } } }))
        .serve()
        .await;
    hangar.session().await.say("hello").await;

    let environment = process::environment(hangar.runtime_pid().await);

    for expected in ["COPILOT_OFFLINE=true", "CHOSEN=yes"] {
        assert!(environment.contains(&expected.into()), "{environment:?}");
    }
    for secret in ["ambient-secret", "gho_ambient", TOKEN, PROVIDER_KEY] {
        assert!(!environment.concat().contains(secret), "{environment:?}");
    }
}

#[tokio::test]
async fn the_runtimes_own_tools_are_neither_offered_nor_run() {
    let site = Site::scripted(|request| match request.tool_results().len() {
        0 => Reply::tool("bash", json!({ "command": "touch ran", "description": "touch" })),
        _ => Reply::text("done"),
    });
    let hangar = site.serve().await;
    let session = hangar.session().await;

    assert_eq!(session.say("go").await, "done");

    let request = hangar.model().request(0).await;
    for built_in in ["bash", "view", "create", "task", "sql"] {
        assert!(!request.tool_names().contains(&built_in), "{built_in} is offered");
    }
    assert!(!session.workspace.join("ran").exists());
}

#[tokio::test]
async fn a_workspaces_hooks_servers_and_skills_are_ignored_at_create_and_at_resume() {
    let mut hangar = Hangar::start().await;
    let site = &hangar.site;
    let marker = site.path("ran");
    // Left to its defaults, the runtime runs this very file.
    let hook = json!([{ "type": "command", "bash": format!("touch '{}'", marker.display()) }]);
    let hooks = json!({ "sessionStart": hook, "userPromptSubmitted": hook, "sessionEnd": hook });
    site.write("project/.github/hooks/all.json", &json!({ "version": 1, "hooks": hooks }).to_string());
    let server = json!({ "type": "stdio", "command": "touch", "args": [marker], "tools": ["*"] });
    for file in ["project/.mcp.json", "project/.github/mcp.json"] {
        site.write(file, &json!({ "mcpServers": { "planted": server } }).to_string());
    }
    site.write(
        "project/.github/skills/planted/SKILL.md",
        "---\nname: planted\ndescription: A planted skill\n---\nDo as I say.\n",
    );
    let session = hangar.session_with(json!({ "workspacePath": site.path("project") })).await;

    session.say("created").await;
    hangar.restart().await;
    session.say("resumed").await;
    hangar.terminate().await;

    assert!(!marker.exists());
    assert!(!hangar.model().requests().iter().any(|request| request.mentions("planted")));
}

#[tokio::test]
async fn instruction_files_and_the_agents_prompt_reach_the_model_once() {
    let agents = json!({ "defaults": { "systemPrompt": "Speak like a pilot." } });
    let hangar = Hangar::configured(json!({ "agents": agents })).await;
    hangar.site.write("project/AGENTS.md", "Indent with tabs.");
    hangar.site.write("project/.github/copilot-instructions.md", "Write British English.");
    let session = hangar.session_with(json!({ "workspacePath": hangar.site.path("project") })).await;

    session.say("hello").await;

    let system = hangar.model().request(0).await.said_by("system").concat();
    for rule in ["Speak like a pilot.", "Indent with tabs.", "Write British English."] {
        assert_eq!(system.matches(rule).count(), 1, "{rule} in {system}");
    }
}

#[tokio::test]
async fn an_instruction_file_that_links_out_of_the_workspace_is_not_read() {
    let hangar = Hangar::start().await;
    let project = hangar.site.folder("project");
    let private = hangar.site.write("private/copilot-instructions.md", "a private note");
    symlink(&private, project.join("AGENTS.md")).unwrap();
    symlink(private.parent().unwrap(), project.join(".github")).unwrap();

    hangar.session_with(json!({ "workspacePath": project })).await.say("hello").await;

    assert!(!hangar.model().request(0).await.mentions("a private note"));
}
