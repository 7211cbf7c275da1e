//! What a command can and cannot reach, and that ordinary toolchains work within that.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use hangar::config::{Config, StateDir};
use hangar::exec::{Host, Job, Launch, Launcher, Standing};
use hangar::records::SessionId;
use hangar::secret::{Secret, Secrets};
use serde_json::json;

use crate::support::process::descendants;
use crate::support::{Site, TOKEN};

#[tokio::test]
async fn a_command_cannot_reach_hangar_or_another_session_even_inside_a_readable_folder() {
    let site = Site::for_commands().config(json!({ "tools": { "exec": { "readable": [".."] } } }));
    let (key, notes) = (site.write("home/.ssh/id_test", "key"), site.write("var/notes", "notes"));
    std::os::unix::fs::symlink(site.state(), site.path("var/link")).unwrap();
    let token = site.write("etc/token", TOKEN);
    let hangar = site.without_env("HANGAR_TOKEN").env("HANGAR_TOKEN_FILE", &token).serve().await;
    let (session, other) = (hangar.session().await, hangar.session().await);
    let others = other.output_of("touch work ~/file $TMPDIR/file; ls $PWD/work ~/file $TMPDIR/file").await;
    assert_eq!(session.output_of(&format!("cat {}", notes.display())).await, "notes");

    let own = ["var/state/hangar.db", "var/link/hangar.db", "etc/hangar.json5"].map(|name| hangar.site.path(name));
    let mut paths: Vec<_> = own.iter().chain([&key, &token]).map(|path| path.display().to_string()).collect();
    paths.extend(others.lines().map(String::from));
    let processes = [vec![hangar.pid()], descendants(hangar.pid())].concat();
    assert!(processes.len() > 1, "the runtime is among them");
    paths.extend(processes.iter().map(|pid| format!("/proc/{pid}/environ")));
    // The keeper is a copy of Hangar.
    paths.push("/proc/$PPID/environ".into());
    let mut attempts: Vec<_> = paths.iter().map(|path| format!("cat {path}")).collect();
    attempts.extend(["ls ..".into(), "ln -s ../../hangar.db db; cat db".into(), "truncate -s0 ../../url".into()]);
    attempts.push(format!("echo more >> {}", notes.display()));
    for attempt in attempts {
        let result = session.exec(&attempt).await;
        assert!(result.contains("Permission denied") && result.contains("are confined"), "{attempt}: {result}");
    }
    for target in [hangar.pid().to_string(), "$PPID".into()] {
        assert!(session.exec(&format!("kill -0 {target}")).await.contains("not permitted"), "needs Linux 6.12");
    }
}

#[tokio::test]
async fn a_turns_copilot_home_stays_closed_to_commands_and_workspaces() {
    let site = Site::for_commands();
    let (login, notes) = (site.write("open/ada/login", "token"), site.write("open/notes", "notes"));
    let agents = json!({ "entries": { "other": { "workspace": site.folder("work") } } });
    let tools = json!({ "exec": { "readable": [site.path("open")] } });
    let mut hangar = site.config(json!({ "agents": agents, "tools": tools })).serve().await;
    let session = hangar.session().await;
    let at_home = |home| json!({ "prompt": "hi", "copilotHome": hangar.site.folder(home) });
    hangar.post(&session.path("/turns"), at_home("work/ada")).await.problem(400, "INVALID_REQUEST");

    session.submit_with(at_home("open/ada")).await.ended().await.is("completed");
    hangar.restart().await;

    let other = hangar.session().await;
    assert_eq!(other.output_of(&format!("cat {}", notes.display())).await, "notes");
    assert!(other.exec(&format!("cat {}", login.display())).await.contains("Permission denied"));
    let around = hangar.post("/v1/sessions", json!({ "workspacePath": hangar.site.path("open") })).await;
    assert_eq!(around.json()["code"], "WORKSPACE_REFUSED");
}

#[tokio::test]
async fn the_environment_has_only_what_is_listed() {
    let site = Site::for_commands().env("OTHER_KEY", "unlisted").env("TZ", "UTC");
    let site = site.env("ALL_PROXY", "socks5://me:unlisted@127.0.0.1:1");
    let hangar = site.config(json!({ "tools": { "exec": { "env": { "COLOUR": "red" } } } })).serve().await;

    let variables = hangar.session().await.output_of("env").await;

    assert!(variables.contains("TZ=UTC") && variables.contains("COLOUR=red"), "{variables}");
    assert!(!["unlisted", "HANGAR_", TOKEN, "[secret]"].iter().any(|text| variables.contains(text)), "{variables}");
}

#[tokio::test]
async fn a_cache_is_shared_and_the_rest_is_closed_unless_confinement_is_off() {
    let site = Site::for_commands().config(json!({
        "tools": { "exec": { "caches": ["../cache"] } },
        "agents": { "entries": { "free": { "tools": { "exec": { "confine": false } } } } },
    }));
    let (cached, notes) = (site.path("cache/item"), site.write("home/notes", "notes"));
    let hangar = site.serve().await;
    let (first, second) = (hangar.session().await, hangar.session().await);

    first.output_of(&format!("echo kept > {}", cached.display())).await;
    assert_eq!(second.output_of(&format!("cat {}", cached.display())).await, "kept");

    let read = format!("cat {}", notes.display());
    assert!(first.exec(&read).await.contains("Permission denied"));
    assert_eq!(hangar.session_with(json!({ "agent": "free" })).await.output_of(&read).await, "notes");
}

#[tokio::test]
async fn cargo_npm_pip_and_git_just_work() {
    let site = Site::for_commands();
    // Cargo reads this from any folder below it, as it does a user's own from under their home.
    site.write(".cargo/config.toml", "[net]\noffline = true\n");
    let hangar = site.serve().await;
    let session = hangar.session().await;
    let stories = [
        ("cargo new -q app; cd app; cargo run -q", "Hello, world!"),
        (
            r#"mkdir dep web; cd dep; echo '{"name":"dep","version":"1.0.0"}' > package.json
            echo 'console.log("from dep")' > index.js; npm pack --offline; cd ../web
            echo '{"scripts":{"test":"node -r dep -e 0"}}' > package.json
            npm install --offline --no-audit ../dep/dep-1.0.0.tgz; npm test --offline"#,
            "from dep",
        ),
        (
            r#"mkdir -p w/dep-1.dist-info; cd w; echo 'print("from wheel")' > dep.py; cd dep-1.dist-info; touch RECORD
            printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' > METADATA; echo 'Wheel-Version: 1.0' > WHEEL
            cd ..; python3 -m zipfile -c ../dep-1-py3-none-any.whl *; cd ..; python3 -m venv venv
            venv/bin/pip install --no-index --disable-pip-version-check dep-*.whl; venv/bin/python -c 'import dep'"#,
            "from wheel",
        ),
        ("cd app; git add .; git commit -qm one; git clone -q . ../copy; git -C ../copy log --format=%an", "Hangar"),
    ];
    for (script, ending) in stories {
        let output = session.output_of(&format!("set -e; {script}")).await;
        assert!(output.ends_with(ending), "{output}");
    }
}

#[tokio::test]
async fn a_toolchain_on_the_path_is_readable_and_the_home_around_it_is_not() {
    let site = Site::for_commands();
    site.write("home/kit/lib/greeting", "hello");
    let program =
        site.program("home/kit/bin/greet", "#!/bin/sh\ncat \"$(dirname \"$(realpath \"$0\")\")/../lib/greeting\"");
    std::os::unix::fs::symlink(program, site.folder("home/bin").join("greet")).unwrap();
    let notes = site.write("home/lib/notes", "notes");
    let path = format!("{}:{}", site.path("home/bin").display(), std::env::var("PATH").unwrap());
    let hangar = site.env("PATH", path).serve().await;
    let session = hangar.session().await;

    assert_eq!(session.output_of("greet").await, "hello");
    assert!(session.exec(&format!("cat {}", notes.display())).await.contains("Permission denied"));
}

/// No command that passes as read-only tries any of this, so the story goes straight to the launcher.
#[tokio::test]
async fn a_command_mistaken_for_read_only_can_neither_write_nor_connect() {
    let site = Site::new();
    let host = Host::new(&Config::default().into(), &StateDir::open(Some(site.state())).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "exec 2>/dev/null; cat file; touch new && echo wrote; : <>/dev/tcp/127.0.0.1/{} && echo connected; echo $KEY",
        listener.local_addr().unwrap().port()
    );
    fs::write(site.folder("work").join("file"), "read\n").unwrap();

    for (standing, output) in [(Standing::ReadOnly, "read\n\n"), (Standing::Permitted, "read\nwrote\nconnected\nk\n")] {
        let launch = Launch {
            mirror: None,
            script: script.clone(),
            session: SessionId::generate(),
            workspace: site.path("work"),
            standing,
            github: None,
            variables: [("KEY".into(), Secret::new("k"))].into(),
            readable: Vec::new(),
            writable: Vec::new(),
        };
        let job = Job::watch(host.launch(launch).await.unwrap(), Duration::from_secs(60), Secrets::default());
        job.ended().await;
        assert_eq!(job.take_output(), output);
    }
}
