//! The rules of `docs/architecture.md` that a program can check, and the pages that are made from the code.

use std::fs;
use std::path::{Path, PathBuf};

use hangar::error::Code;
use strum::VariantArray;

/// A module may use only those before it, so no two can depend on each other.
const ORDER: &str = "
    error secret signature files beneath child vault records metrics traces
    access config
    net streams workspace
    store copilot github exec git checkouts workers checkup backup
    tools worker_process
    messages publish webhooks
    http actors
    service reload cli";

/// Text that only the listed paths may contain.
const DOORWAYS: &[(&str, &[&str])] = &[
    ("SELECT ", &["store/"]),
    ("INSERT INTO", &["store/"]),
    ("rusqlite", &["store/", "records/ids.rs"]),
    ("Command::new(\"git\")", &["git/command.rs", "github/native.rs"]),
    ("opentelemetry", &["traces/"]),
    ("secrecy", &["secret.rs"]),
    ("crate::http", &["service.rs", "http/"]),
    ("unsafe {", &["child.rs", "exec/"]),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn rust_files(folder: PathBuf) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// Each source file's path under `src`, and its text.
fn sources() -> Vec<(String, String)> {
    let name = |path: &Path| path.strip_prefix(root().join("src")).unwrap().display().to_string();
    let sources: Vec<_> =
        rust_files(root().join("src")).iter().map(|path| (name(path), fs::read_to_string(path).unwrap())).collect();
    assert!(!sources.is_empty());
    sources
}

fn layer(module: &str) -> Option<usize> {
    ORDER.split_whitespace().position(|name| name == module)
}

#[test]
fn arrows_point_one_way() {
    for (name, text) in sources().iter().filter(|(name, _)| name != "lib.rs" && name != "main.rs") {
        let own = layer(name.split(['/', '.']).next().unwrap()).unwrap_or_else(|| panic!("{name} has no layer"));
        for path in text.split("crate::").skip(1) {
            let group = path.strip_prefix('{').map(|group| group.split('}').next().unwrap());
            for used in group.map_or(vec![path], |group| group.split(',').collect()) {
                let used = used.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                assert!(layer(used) <= Some(own), "{name} uses {used}, which is above it");
            }
        }
    }
}

#[test]
fn each_outside_thing_has_one_doorway() {
    for (name, text) in sources() {
        for (needle, allowed) in DOORWAYS {
            assert!(
                !text.contains(needle) || allowed.iter().any(|path| name.starts_with(path)),
                "{name} has {needle:?}"
            );
        }
    }
}

#[test]
fn each_file_opens_by_saying_its_job() {
    for (name, text) in sources() {
        assert!(text.starts_with("//! "), "{name}");
    }
}

#[test]
fn the_errors_page_matches_the_catalogue() {
    let mut page = String::from(
        "# Errors\n\nA problem's `detail` gives the cause, and its `hint` may be more exact than the one here. This page is made\n\
         from `src/error/catalogue.rs` by `UPDATE_DOCS=1 scripts/test errors_page`.\n\n| Code | Status | Meaning | What to do |\n|---|---|---|---|\n",
    );
    for code in Code::VARIANTS {
        let entry = code.entry();
        page += &format!("| `{code}` | {} | {} | {} |\n", entry.status, entry.title, entry.hint);
    }
    let path = root().join("docs/errors.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run UPDATE_DOCS=1 scripts/test errors_page");
}
