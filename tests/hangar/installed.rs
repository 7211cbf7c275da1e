//! The binaries that `scripts/check-install` has installed, whose sources are gone.

use std::path::PathBuf;

use crate::support::{Site, in_time};

#[tokio::test]
#[ignore = "scripts/check-install runs it"]
async fn installed_from_git_or_from_its_package_it_runs_a_turn() {
    let installed = PathBuf::from(std::env::var_os("HANGAR_INSTALLED").expect("run scripts/check-install"));
    for way in ["git", "package"] {
        let (site, program) = (Site::for_commands(), installed.join(way).join("bin/hangar"));
        let prompt = r#"call [["exec", { "command": "echo $((6 * 7))" }]]"#;

        let output = in_time("the turn", site.command_for(program.to_str().unwrap(), &["run", prompt]).output()).await;

        let output = output.expect("it is installed");
        assert!(output.status.success() && output.stdout.starts_with(b"42\n"), "{way}: {output:?}");
    }
}
