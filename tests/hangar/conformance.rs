//! schemathesis against the OpenAPI document of a real server.

use std::path::Path;

use serde_json::json;

use crate::support::publications::APP;
use crate::support::{Reply, Site, TOKEN, python, text};

#[tokio::test]
async fn schemathesis_finds_no_fault() {
    let python = python::with("schemathesis==4.32.5");
    let site = Site::scripted(|request| match request.prompt() {
        "run it" if request.tool_results().is_empty() => Reply::tool("exec", json!({ "command": "touch x" })),
        _ => Reply::text("Done."),
    });
    let hangar = site.publishing().serve().await;
    // So that the lists, from which it takes ids, have one of each thing.
    hangar.publish(&hangar.changed(APP).await).await;
    hangar.session().await.ask("run it").await.is("waiting");

    let settings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hangar/conformance");
    let mut run = hangar.site.command_for(&python, &["-m", "schemathesis.cli", "--config-file"]);
    run.arg(settings.join("schemathesis.toml")).args(["run", &format!("{}/openapi.json", hangar.url())]);
    run.args(["--header", &format!("Authorization: Bearer {TOKEN}")]).env("PYTHONUTF8", "1");
    run.env("SCHEMATHESIS_HOOKS", settings.join("hooks.py"))
        .env("PYTHONPYCACHEPREFIX", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pycache"));
    let output = run.env("OWN_FOLDER", hangar.site.folder("own")).env("OWN_URL", hangar.model().base_url()).output();
    let output = output.await.unwrap();

    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
    for session in hangar.list("/v1/sessions?limit=1000").await {
        assert!(Path::new(text(&session["workspace"]["path"])).starts_with(hangar.site.path("")), "{session}");
    }
}
