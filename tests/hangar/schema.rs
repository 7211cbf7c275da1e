//! The configuration's JSON Schema, judged by Ajv and compared with the loader.

use std::fs;

use hangar::config::Config;
use serde_json::{Value, json};

use crate::support::{Site, npm};

const VALIDATE: &str = r#"
const [Ajv, { schema, examples }] = process.argv.slice(1).map(path => require(path));
const validate = new Ajv({ allowUnionTypes: true }).compile(schema);
console.log(JSON.stringify(examples.map(example => validate(example) ? null : JSON.stringify(validate.errors))));"#;

/// For each example, what the validator has against it.
async fn objections(examples: &[Value]) -> Vec<Option<String>> {
    let site = Site::new();
    let schema: Value = serde_json::from_str(&site.run(&["config", "schema"]).await.stdout).unwrap();
    let input = site.write("input.json", &json!({ "schema": schema, "examples": examples }).to_string());
    let mut node = site.command_for("node", &["-e", VALIDATE]);
    let output = node.arg(npm::package("ajv", "8.21.0")).arg(input).output().await.unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[tokio::test]
async fn the_schema_takes_every_documented_example() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([root.join("README.md")]);
    let mut examples = Vec::new();
    for page in pages.map(|path| fs::read_to_string(path).unwrap()) {
        let blocks = page.split("```json5\n").skip(1).map(|block| block.split("```").next().unwrap());
        examples
            .extend(blocks.map(|text| json5::from_str::<Value>(text).unwrap_or_else(|why| panic!("{why}: {text}"))));
    }
    assert!(examples.len() >= 14);
    for (example, objection) in examples.iter().zip(objections(&examples).await) {
        assert_eq!(objection, None, "{example}");
    }
}

#[tokio::test]
async fn the_schema_and_the_loader_agree() {
    let good = [
        json!({ "$schema": "./hangar.schema.json", "plugins": { "anything": 1 } }),
        json!({ "agents": { "defaults": { "model": { "primary": "github-copilot/auto" } } } }),
        json!({ "mcp": { "servers": { "a": { "command": "a", "workingDirectory": "/" } } } }),
        json!({ "tools": { "exec": { "mode": "${MODE}" } }, "limits": { "silenceSeconds": 0.5 } }),
    ];
    let bad = [
        json!({ "agent": {} }),
        json!({ "tools": { "exec": { "mdoe": "deny" } } }),
        json!({ "tools": { "exec": { "mode": "never" } } }),
        json!({ "agents": { "entries": { "a": { "hooks": { "before_tool": [] } } } } }),
        json!({ "gateway": { "roles": { "a": { "scopes": ["operator.all"] } } } }),
        json!({ "budgets": { "a": { "tokens": 1, "perod": "day" } } }),
        json!({ "limits": { "queuedTurns": 0 } }),
        json!({ "models": { "providers": { "a": { "api": "ollama" } } } }),
    ];
    let examples = [&good[..], &bad[..]].concat();
    for (example, objection) in examples.iter().zip(objections(&examples).await) {
        let loads = Config::parse(&example.to_string(), &|_| Some("deny".into())).is_ok();
        assert_eq!([objection.is_none(), loads], [good.contains(example); 2], "{example}: {objection:?}");
    }
}
