//! Reading, changing and searching a workspace, and staying inside it.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, FileType, Mode, RenameFlags};
use serde_json::{Value, json};

use crate::support::{Hangar, PROVIDER_KEY, Session, Site};

/// A session that works in the folder `project`, beside a folder `outside`.
struct Project {
    hangar: Hangar,
    session: Session,
}

impl Project {
    async fn with(files: &[(&str, &str)]) -> Self {
        Self::on(Site::new(), files).await
    }

    async fn on(site: Site, files: &[(&str, &str)]) -> Self {
        site.write("outside/private.txt", "needle in private");
        for (path, content) in files {
            site.write(&format!("project/{path}"), content);
        }
        let folder = site.folder("project");
        let hangar = site.serve().await;
        Self { session: hangar.session_with(json!({ "workspacePath": folder })).await, hangar }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.session.workspace.join(path)
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(path)).unwrap();
    }

    async fn call(&self, tool: &str, arguments: Value) -> String {
        self.session.result_of(tool, arguments).await
    }

    async fn says(&self, tool: &str, arguments: Value, expected: &str) {
        let result = self.call(tool, arguments.clone()).await;
        assert!(result.contains(expected), "{tool} {arguments}: {result}");
    }

    async fn refuses_to_change(&self, path: &str, why: &str) {
        self.says("write", json!({ "path": path, "content": "changed" }), why).await;
        self.says("edit", json!({ "path": path, "oldText": "e", "newText": "E", "replaceAll": true }), why).await;
        self.says("apply_patch", patch(&format!("*** Update File: {path}\n+changed")), why).await;
    }
}

fn patch(sections: &str) -> Value {
    json!({ "input": format!("*** Begin Patch\n{sections}\n*** End Patch") })
}

#[tokio::test]
async fn a_file_is_written_then_read_in_pages() {
    let project = Project::with(&[("empty", "")]).await;

    project.says("write", json!({ "path": "new/deep/a.txt", "content": "\u{feff}a\r\nb\r\nc" }), "Created").await;

    let read = |offset| json!({ "path": project.path("new/deep/a.txt"), "offset": offset, "limit": 2 });
    assert_eq!(project.call("read", read(1)).await, "1\ta\n2\tb\n[More follows. Read on with offset 3.]");
    assert_eq!(project.call("read", read(3)).await, "3\tc");
    project.says("read", read(4), "ends at line 3").await;
    project.says("read", json!({ "path": "empty" }), "is empty").await;
    project.says("read", json!({ "path": "new" }), "is a folder").await;
    project.says("read", json!({ "path": "gone" }), "does not exist").await;
    project.says("read", json!({ "path": "empty", "limit": -1 }), "limit").await;
}

#[tokio::test]
async fn an_edit_through_a_link_keeps_the_link_the_mode_and_every_other_byte() {
    let project = Project::with(&[]).await;
    let script = project.path("run.sh");
    fs::write(&script, b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\nend").unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o751)).unwrap();
    project.link("link", &script);

    project.says("edit", json!({ "path": "link", "oldText": "one\ntwo", "newText": "1\n2\n3" }), "Edited").await;
    project.says("apply_patch", patch("*** Update File: link\n-1\n+0\n 2"), "Wrote").await;

    assert_eq!(fs::read(&script).unwrap(), b"\xef\xbb\xbf0\r\n2\r\n3\r\ncaf\xe9\nend");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o7777, 0o751);
    assert!(project.path("link").is_symlink());
    assert_eq!(project.hangar.site.files("project").len(), 2);
}

#[tokio::test]
async fn a_patch_applies_wholly_or_not_at_all() {
    let project = Project::with(&[("a", "one\n"), ("b", "two\n"), ("c", "three\n")]).await;
    let good = "*** Add File: new/d\n+four\n*** Update File: a\n*** Move to: moved/a\n@@\n-one\n+1\n*** Delete File: b";

    for bad in ["*** Update File: c\n-3", "*** Add File: c\n+3", "*** Delete File: ./b", "*** Delete File: gone"] {
        project.says("apply_patch", patch(&format!("{good}\n{bad}")), "No file was changed").await;
        assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 3);
    }
    project.says("apply_patch", patch(good), "Removed b").await;

    assert_eq!(project.call("grep", json!({ "pattern": "." })).await, "c:1:three\nmoved/a:1:1\nnew/d:1:four");
}

#[tokio::test]
async fn no_path_or_link_leads_outside() {
    let project = Project::with(&[("inside", "needle")]).await;
    let outside = project.hangar.site.path("outside");
    project.link("folder", &outside);
    project.link("file", "../outside/private.txt");
    project.link("dangling", outside.join("new"));
    project.link("loop", "loop");
    let absolute = outside.join("private.txt").display().to_string();

    for path in ["../outside/private.txt", "new/../../outside/new", &absolute, "folder/private.txt", "file", "dangling"]
    {
        project.says("read", json!({ "path": path }), "outside the workspace").await;
        project.says("grep", json!({ "pattern": "needle", "path": path }), "outside the workspace").await;
        project.refuses_to_change(path, "outside the workspace").await;
    }
    project.says("read", json!({ "path": "loop" }), "form a loop").await;
    project.says("apply_patch", patch("*** Update File: inside\n*** Move to: folder/new"), "outside the").await;
    assert_eq!(project.call("grep", json!({ "pattern": "needle" })).await, "inside:1:needle");
    assert_eq!(project.call("glob", json!({ "pattern": "**/*" })).await, "inside");
    project.says("apply_patch", patch("*** Delete File: file"), "Removed file").await;

    assert_eq!(project.hangar.site.files("outside").len(), 1);
    assert_eq!(project.text("../outside/private.txt"), "needle in private");
}

#[tokio::test]
async fn a_folder_that_keeps_turning_into_a_link_leads_nowhere() {
    let project = Project::with(&[("swapped/private.txt", "needle at home")]).await;
    project.link("other", "../outside");
    let (one, other, done) = (project.path("swapped"), project.path("other"), Arc::new(AtomicBool::new(false)));
    let finished = done.clone();
    let swapper = std::thread::spawn(move || {
        while !finished.load(Ordering::Relaxed) {
            rustix::fs::renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).unwrap();
        }
    });

    let mut seen = String::new();
    for round in 1..=30 {
        seen += &project.call("grep", json!({ "pattern": "needle", "limit": round })).await;
        seen += &project.call("read", json!({ "path": "swapped/private.txt", "limit": round })).await;
        project.call("write", json!({ "path": format!("swapped/{round}"), "content": "" })).await;
    }
    done.store(true, Ordering::Relaxed);
    swapper.join().unwrap();

    assert!(seen.contains("at home") && !seen.contains("in private"), "{seen}");
    assert_eq!(project.hangar.site.files("outside").len(), 1);
}

#[tokio::test]
async fn nothing_is_written_under_git() {
    let bare = [("bare/HEAD", ""), ("bare/objects/o", ""), ("bare/refs/r", "")];
    let project = Project::with(&[&bare[..], &[(".git/config", "kept"), ("sub/real/config", "kept")]].concat()).await;
    project.link("folder", ".git");
    project.link("file", ".git/config");
    project.link("sub/.git", "real");
    fs::hard_link(project.path(".git/config"), project.path("hard")).unwrap();

    let direct =
        [".git/config", ".GIT/config", "new/.git/hooks/x", "new/.git", "new/../.git/config", ".g\u{200c}it./x"];
    for path in direct.into_iter().chain(["folder/config", "file", "sub/real/config", "bare/config"]) {
        project.refuses_to_change(path, "nothing under .git").await;
    }
    project.says("apply_patch", patch("*** Delete File: folder/config"), "nothing under .git").await;
    project.says("write", json!({ "path": "hard", "content": "changed" }), "Replaced").await;
    project.says("write", json!({ "path": ".github/.gitignore", "content": "" }), "Created").await;

    assert_eq!(project.call("read", json!({ "path": ".git/config" })).await, "1\tkept");
}

#[tokio::test]
async fn a_pipe_a_binary_file_and_a_gigabyte_line_end_cleanly_in_little_memory() {
    let project = Project::with(&[("binary", "needle\0")]).await;
    rustix::fs::mknodat(CWD, project.path("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let mut huge = File::create(project.path("huge")).unwrap();
    huge.write_all(&vec![b'x'; 20 << 20]).unwrap();
    huge.write_all_at(b"\nlast", 1 << 30).unwrap();
    let peak_kb = || {
        let status = fs::read_to_string(format!("/proc/{}/status", project.hangar.pid())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    project.says("read", json!({ "path": "binary" }), "is binary").await;
    let before = peak_kb();

    project.says("read", json!({ "path": "pipe" }), "not a regular file").await;
    project.refuses_to_change("pipe", "not a regular file").await;
    project.says("read", json!({ "path": "huge" }), "has 1073741825 bytes. Search it with grep.]\n2\tlast").await;
    project.says("edit", json!({ "path": "huge", "oldText": "last", "newText": "" }), "limited to 16 MiB").await;
    let found = project.call("grep", json!({ "pattern": "needle" })).await;

    assert_eq!(found, "[Skipped huge: unreadable, or too long a line.]");
    assert!(peak_kb() - before < 40_000, "{before} KB grew to {}", peak_kb());
}

#[tokio::test]
async fn searches_obey_ignore_files_in_a_fixed_order() {
    let project = Project::with(&[
        (".gitignore", "\u{feff}*.log\r\n/build/\r\n"),
        (".git/info/exclude", "local"),
        ("src/.gitignore", "!kept.log"),
        ("src/a.rs", "before\r\nNeedle\r\nafter\r\n"),
        ("src/kept.log", "needle"),
        ("src/lost.log", "needle"),
        ("src/build/b.rs", "needle"),
        ("build/out", "needle"),
        ("local", "needle"),
        (".hidden", "\u{feff}needle"),
    ])
    .await;
    let files = async |mut arguments: Value| {
        (arguments["pattern"], arguments["filesOnly"]) = (json!("^needle$"), json!(true));
        project.call("grep", arguments).await
    };

    assert_eq!(files(json!({})).await, ".hidden\nsrc/kept.log\nsrc/build/b.rs");
    assert_eq!(files(json!({ "path": "src", "glob": "!*.rs" })).await, "src/kept.log");
    assert_eq!(files(json!({ "path": "build" })).await, "build/out");
    let around = json!({ "pattern": "needle$", "path": "src/a.rs", "ignoreCase": true, "context": 1 });
    assert_eq!(project.call("grep", around).await, "src/a.rs-1-before\nsrc/a.rs:2:Needle\nsrc/a.rs-3-after");
    assert_eq!(project.call("glob", json!({ "pattern": "*.rs" })).await, "src/a.rs\nsrc/build/b.rs");
    assert_eq!(
        project.call("glob", json!({ "pattern": "./*.{rs,log}", "path": "src" })).await,
        "src/a.rs\nsrc/kept.log"
    );
    project.says("grep", json!({ "pattern": "f(" }), "Bad pattern").await;
    project.says("glob", json!({ "pattern": "{a" }), "Bad glob").await;
}

#[tokio::test]
async fn a_search_with_too_many_matches_gives_the_first_ones() {
    let paths: Vec<_> = (0..1000).map(|n| format!("{:02}/{n:03}", n / 10)).collect();
    let project = Project::with(&paths.iter().map(|path| (&**path, "needle")).collect::<Vec<_>>()).await;

    let found = project.call("grep", json!({ "pattern": "needle", "filesOnly": true })).await;

    assert_eq!(found, paths[..200].join("\n") + "\n[More follows these 200 lines. Narrow the pattern or path.]");
}

#[tokio::test]
async fn a_cut_line_shows_no_part_of_a_secret() {
    let project = Project::with(&[("keys", &format!("{PROVIDER_KEY} ").repeat(2000))]).await;

    for (tool, arguments) in [("read", json!({ "path": "keys" })), ("grep", json!({ "pattern": " " }))] {
        let shown = project.call(tool, arguments).await;
        assert!(shown.contains("[secret]") && shown.contains('…') && !shown.contains("sk"), "{shown}");
    }
}

#[tokio::test]
async fn an_image_goes_only_to_a_model_that_can_see() {
    const PIXEL: &str =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    for input in ["text", "image"] {
        let models = json!([{ "id": "model", "input": [input] }]);
        let site = Site::new().config(json!({ "models": { "providers": { "fake": { "models": models } } } }));
        let project = Project::on(site, &[]).await;
        fs::write(project.path("dot"), base64::Engine::decode(&base64::prelude::BASE64_STANDARD, PIXEL).unwrap())
            .unwrap();

        project.call("read", json!({ "path": "dot" })).await;

        let request = project.hangar.model().request(1).await;
        assert_eq!(request.mentions("data:image/png;base64,"), input == "image");
        assert_eq!(request.mentions("cannot see"), input == "text");
    }
}
