//! The image that `deploy/Dockerfile` builds, run with podman under the restrictions of the compose file and the chart.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::json;
use tempfile::TempDir;

use crate::support::containers::{base_image, output_of, podman, podman_command};
use crate::support::publications::{APP, published};
use crate::support::{Api, Site, TOKEN, eventually, until};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Stands in for the public Node image, with this machine's Node.
const NODE: &str = "ARG BASE
FROM $BASE
RUN apt-get update && apt-get install --yes libatomic1
COPY node /usr/local/bin/
COPY npm /usr/local/lib/npm
RUN ln -s ../lib/npm/bin/npm-cli.js /usr/local/bin/npm
ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt";

static IMAGE: LazyLock<String> = LazyLock::new(|| {
    let context = TempDir::new().unwrap();
    let gather =
        r#"cp "$(node -p process.execPath)" node && cp -r "$(dirname "$(realpath "$(command -v npm)")")/.." npm"#;
    output_of(std::process::Command::new("sh").args(["-c", gather]).current_dir(&context));
    fs::write(context.path().join("Dockerfile"), NODE).unwrap();
    let node =
        build("hangar-test-node", context.path(), "Dockerfile", &[&format!("--build-arg=BASE={}", base_image())]);

    build_around_the_binary("hangar-test", &format!("--build-arg=NODE_IMAGE={node}"))
});

pub fn worker_image() -> String {
    build_around_the_binary("hangar-test-worker", "--target=worker")
}

fn build_around_the_binary(name: &str, option: &str) -> String {
    let (context, base) = (TempDir::new().unwrap(), format!("--build-arg=BASE_IMAGE={}", base_image()));
    fs::copy(env!("CARGO_BIN_EXE_hangar"), context.path().join("hangar")).unwrap();
    fs::copy(format!("{REPOSITORY}/LICENSE"), context.path().join("LICENSE")).unwrap();
    let options = ["--build-arg=BINARY=prebuilt", &base, option];
    build(name, context.path(), &format!("{REPOSITORY}/deploy/Dockerfile"), &options)
}

fn build(name: &str, context: &Path, dockerfile: &str, options: &[&str]) -> String {
    let mut command = podman_command();
    // Only Docker's format has health checks.
    command.args(["build", "--pull=never", "--network=host", "--format=docker", "--tag", name, "--file", dockerfile]);
    output_of(command.args(options).arg(".").current_dir(context));
    format!("localhost/{name}")
}

/// A container, and a volume of the same name that outlasts it.
struct Deployment {
    name: String,
    image: String,
    site: Site,
    api: Api,
    github_token: String,
}

impl Deployment {
    async fn start(image: &str) -> Self {
        let site = Site::for_commands().publishing().config(json!({ "runtime": { "path": null } }));
        let (name, github_token) = (format!("hangar-test-{}", uuid::Uuid::new_v4()), site.github.token("bot"));
        let deployment = Self { name, image: image.into(), site, api: Api::new(TOKEN), github_token };
        deployment.run().await;
        deployment
    }

    async fn run(&self) {
        let Self { name, image, site, api, github_token } = self;
        let mut command = podman_command();
        command.args(["run", "--detach", "--pull=never", "--name", name]);
        command.args(["--read-only", "--read-only-tmpfs=false", "--tmpfs=/tmp:noexec"]);
        command.args(["--cap-drop=all", "--security-opt=no-new-privileges"]);
        command.args(["-v", &format!("{name}:/var/lib/hangar")]);
        command.args(["-v", &format!("{}:/etc/hangar:ro", site.path("etc").display())]);
        command.args(["-e", &format!("HANGAR_TOKEN={TOKEN}"), "-e", &format!("GH_TOKEN={github_token}")]);
        // The fakes are on loopback.
        output_of(command.args(["--network=host", "-e", "HANGAR_LISTEN=127.0.0.1:0", image]));
        until("the health check to pass", async || self.is_healthy()).await;
        api.move_to(&podman(&["exec", name, "cat", "/var/lib/hangar/state/url"]));
    }

    fn is_healthy(&self) -> bool {
        podman_command().args(["healthcheck", "run", &self.name]).output().unwrap().status.success()
    }

    async fn exit_code(&self) -> String {
        let state =
            || podman(&["inspect", "--type=container", "--format={{.State.Status}} {{.State.ExitCode}}", &self.name]);
        eventually("the container to exit", async || state().strip_prefix("exited ").map(String::from)).await
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = podman_command().args(["logs", "--tail=30", &self.name]).output();
            log.inspect(|log| eprintln!("{}", String::from_utf8_lossy(&log.stderr))).ok();
        }
        podman_command().args(["rm", "--force", "--time=0", &self.name]).output().ok();
        podman_command().args(["volume", "rm", &self.name]).output().ok();
    }
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn the_image_runs_confined_commands_drains_on_sigterm_and_its_replacement_publishes_the_work() {
    let deployment = Deployment::start(&IMAGE).await;
    let Deployment { name, api, site, .. } = &deployment;
    let session = api.session_with(json!({ "repository": APP })).await;

    assert_eq!(session.output_of("id -u; echo kept > note.txt").await, "10001");
    let key = "/var/lib/hangar/state/secret-key";
    assert!(!podman(&["exec", name, "cat", key]).is_empty());
    assert!(session.exec(&format!("cat {key}")).await.contains("Permission denied"));
    session.output_of("gh --version && git lfs version && ! command -v node && ! command -v npm").await;
    assert_eq!(podman(&["exec", name, "cat", "/proc/1/comm"]), "tini");
    assert!(podman(&["exec", name, "ls", "/opt/copilot"]).contains("LICENSE"));

    let running = session.submit("hold").await;
    let call = site.model.asked("hold").await;
    podman(&["kill", "--signal=TERM", name]);
    until("the health check to fail", async || !deployment.is_healthy()).await;
    call.release();
    assert_eq!(deployment.exit_code().await, "0");

    podman(&["rm", name]);
    deployment.run().await;
    running.now().await.is("completed");
    session.say("again").await;
    assert!(site.model.asked("again").await.said_by("user").contains(&"hold"));
    let publication = published(api.publish(&session).await);
    let file = format!("{}:note.txt", crate::support::text(&publication["headCommit"]));
    assert_eq!(site.github.git(APP, &["show", &file]), "kept");
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_toolchain_added_as_in_the_example_is_there_for_commands() {
    let arguments = [&format!("--build-arg=HANGAR_IMAGE={}", *IMAGE), "--build-arg=PACKAGES=make"];
    let image =
        build("hangar-test-toolchain", &Path::new(REPOSITORY).join("deploy"), "toolchain.Dockerfile", &arguments);
    let deployment = Deployment::start(&image).await;

    let output = deployment.api.session().await.output_of("make --silent --eval 'user: ; id -un'").await;

    assert_eq!(output, "hangar");
}
