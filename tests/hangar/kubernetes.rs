//! Workers as Jobs, against a real control plane. The stories stand in for its kubelet, with podman and the worker image.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::image::worker_image;
use crate::support::cluster::{Cluster, JOBS, PODS, SECRETS, name};
use crate::support::containers::podman_command;
use crate::support::{Hangar, Session, Site, in_time, text, until};

const REGISTRY_TOKEN: &str = "registry-token-for-the-tests";

/// They share a cluster, which is slow to start.
#[tokio::test]
#[ignore = "needs root, for podman, and downloads Kubernetes"]
async fn with_only_the_charts_rights() {
    let image = worker_image();
    let cluster = Cluster::with_chart("tests/chart/workers.yaml").await;
    let mut hangar = serve(&cluster).await;

    a_turn_runs_in_a_job_that_leaves_nothing(&cluster, &hangar, &image).await;
    a_job_that_fails_fails_the_call_at_once(&cluster, &hangar).await;
    a_refusal_names_its_cause(&hangar).await;
    a_restart_removes_its_own_orphans_only(&cluster, &mut hangar).await;

    assert!(!hangar.log().contains("cannot watch"));
}

/// Has the chart's profiles, and a few that go wrong.
async fn serve(cluster: &Cluster) -> Hangar {
    let site = Site::for_commands();
    let kubeconfig = site.write("shared/kubeconfig", &cluster.charts_kubeconfig().await);
    let malformed = site.write("shared/malformed", &format!("users: {REGISTRY_TOKEN}"));
    let mut profiles = cluster.charts_config().await["workers"]["profiles"].take();
    for profile in profiles.as_object_mut().unwrap().values_mut() {
        profile["kubernetes"]["kubeconfig"] = json!(kubeconfig);
    }
    profiles["builds"]["env"] = json!({ "REGISTRY_TOKEN": REGISTRY_TOKEN });
    for (profile, key, value) in [
        ("brief", "deadlineSeconds", json!(1)),
        ("trespassing", "namespace", json!("hangar")),
        ("outside", "kubeconfig", Value::Null),
        ("malformed", "kubeconfig", json!(malformed)),
    ] {
        profiles[profile] = profiles["guests"].clone();
        profiles[profile]["kubernetes"][key] = value;
    }
    let exec = json!({ "readable": [site.path("shared")] });
    let config = json!({ "workers": { "profiles": profiles }, "tools": { "exec": exec } });
    site.config(config).env("KUBECONFIG", kubeconfig).serve().await
}

async fn session_on(hangar: &Hangar, profile: &str) -> Session {
    hangar.session_with(json!({ "worker": profile })).await
}

/// Runs a pod's container with its own command, environment, user, restrictions and volumes.
async fn run(cluster: &Cluster, pod: &Value, image: &str) -> Child {
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let mut podman = Command::from(podman_command());
    podman.args(["run", "--rm", "--pull=never", "--network=host", "--read-only-tmpfs=false"]);
    let security = &container["securityContext"];
    podman.arg(format!("--user={}:{}", spec["securityContext"]["runAsUser"], spec["securityContext"]["runAsGroup"]));
    podman.arg(format!("--read-only={}", security["readOnlyRootFilesystem"]));
    podman.arg(format!("--cap-drop={}", text(&security["capabilities"]["drop"][0])));
    for mount in container["volumeMounts"].as_array().unwrap() {
        podman.arg(format!("--tmpfs={}:mode=0777", text(&mount["mountPath"])));
    }
    let secret = cluster.get(&format!("{SECRETS}/{}", text(&container["envFrom"][0]["secretRef"]["name"]))).await;
    for (variable, value) in secret["data"].as_object().unwrap() {
        podman.arg(format!("--env={variable}")).env(variable, decoded(value));
    }
    for variable in container["env"].as_array().unwrap() {
        podman.arg(format!("--env={}={}", text(&variable["name"]), text(&variable["value"])));
    }
    podman.arg(format!("--entrypoint={}", container["command"])).arg(image).spawn().unwrap()
}

fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap()
}

async fn leaves_nothing(cluster: &Cluster, session: &Session) {
    for kind in [JOBS, SECRETS, PODS] {
        until(kind, async || cluster.of_session(kind, &session.id).await.is_empty()).await;
    }
}

async fn a_turn_runs_in_a_job_that_leaves_nothing(cluster: &Cluster, hangar: &Hangar, image: &str) {
    let session = session_on(hangar, "builds").await;
    let kubelet = async {
        let secret = cluster.first_of_session(SECRETS, &session.id).await;
        // The namespace admits only pods that meet the `restricted` standard.
        let pod = cluster.first_of_session(PODS, &session.id).await;
        (run(cluster, &pod, image).await, pod, secret)
    };
    let command = "echo built > out.txt && touch /var/cache/builds/used && id -u";
    let (output, (mut worker, pod, secret)) = tokio::join!(session.output_of(command), kubelet);

    assert_eq!(output, "10001");
    assert_eq!(std::fs::read_to_string(session.workspace.join("out.txt")).unwrap(), "built\n");
    let (job, token) =
        (cluster.first_of_session(JOBS, &session.id).await, decoded(&secret["data"]["HANGAR_WORKER_TOKEN"]));
    assert_eq!(decoded(&secret["data"]["REGISTRY_TOKEN"]), REGISTRY_TOKEN);
    assert!(!job.to_string().contains(&token) && !job.to_string().contains(REGISTRY_TOKEN));
    hangar.site.assert_in_no_file(&token);
    let limits = (&job["spec"]["activeDeadlineSeconds"], &job["spec"]["ttlSecondsAfterFinished"]);
    assert_eq!(limits, (&json!(86_400), &json!(300)));
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    assert_eq!(container["image"], "registry.example.com/hangar-worker:0.1.0");
    assert_eq!(container["resources"]["limits"], json!({ "cpu": "8", "memory": "4Gi", "ephemeral-storage": "20Gi" }));
    assert_eq!(spec["tolerations"][0], json!({ "key": "agents", "operator": "Exists" }));
    assert!(spec["volumes"].as_array().unwrap().iter().all(|volume| volume["emptyDir"].is_object()), "{spec}");

    let mut policies = cluster.list("/apis/networking.k8s.io/v1/namespaces/hangar-workers/networkpolicies").await;
    policies.retain(|policy| {
        let mut wanted = policy["spec"]["podSelector"]["matchLabels"].as_object().unwrap().iter();
        wanted.all(|(label, value)| pod["metadata"]["labels"][label] == *value)
    });
    assert_eq!(policies.iter().map(name).collect::<Vec<_>>(), ["hangar", "hangar-builds"]);

    hangar.delete(&session.path("?force=true")).await.expect(204);
    assert!(in_time("the worker to leave", worker.wait()).await.unwrap().success());
    leaves_nothing(cluster, &session).await;
}

/// Each would otherwise wait for `startSeconds`, which is longer than a story may.
async fn a_job_that_fails_fails_the_call_at_once(cluster: &Cluster, hangar: &Hangar) {
    let container = |state| json!({ "containerStatuses": [{ "name": "worker", "state": state }] });
    let no_image = json!({ "waiting": { "reason": "ImagePullBackOff", "message": "no such image" } });
    let crash = json!({ "terminated": { "exitCode": 1, "reason": "Error", "message": "cannot reach the gateway\n" } });
    let session = session_on(hangar, "guests").await;
    for (status, words) in [
        (Some(container(no_image)), "its pod cannot start: ImagePullBackOff: no such image"),
        (Some(container(crash)), "it exited with 1: Error: cannot reach the gateway"),
        (Some(json!({ "phase": "Failed", "reason": "Evicted" })), "its pod failed: Evicted"),
        (None, "its Job was deleted"),
    ] {
        let mishap = async {
            let secret = cluster.first_of_session(SECRETS, &session.id).await;
            let pod = cluster.first_of_session(PODS, &session.id).await;
            let (job, with_its_pod) =
                (format!("{JOBS}/{}", name(&secret)), json!({ "propagationPolicy": "Background" }));
            match status {
                Some(status) => cluster.report(&pod, status).await,
                None => drop(cluster.send(Method::DELETE, &job, with_its_pod).await),
            }
        };
        let (result, ()) = tokio::join!(session.exec("true"), mishap);
        assert!(result.contains(words), "{result}");
        leaves_nothing(cluster, &session).await;
    }

    let session = session_on(hangar, "brief").await;
    let result = session.exec("true").await;
    assert!(result.contains("its Job failed: DeadlineExceeded"), "{result}");
    leaves_nothing(cluster, &session).await;
}

async fn a_refusal_names_its_cause(hangar: &Hangar) {
    for (profile, words) in [
        ("trespassing", r#""system:serviceaccount:hangar:hangar" cannot create resource "jobs""#),
        ("outside", "the profile has no `kubeconfig`"),
        ("malformed", "shared/malformed: it is malformed"),
    ] {
        let result = session_on(hangar, profile).await.exec("true").await;
        assert!(result.contains(words) && !result.contains(REGISTRY_TOKEN), "{result}");
    }

    let note = hangar.site.write("shared/note", "for anyone");
    let on_the_gateway =
        hangar.session().await.exec(&format!("cd {:?}; cat note kubeconfig", note.parent().unwrap())).await;
    assert!(on_the_gateway.contains("for anyone") && on_the_gateway.contains("Permission denied"), "{on_the_gateway}");
}

async fn a_restart_removes_its_own_orphans_only(cluster: &Cluster, hangar: &mut Hangar) {
    let neighbour = serve(cluster).await;
    let (own, others) = (session_on(hangar, "guests").await, session_on(&neighbour, "guests").await);
    for session in [&own, &others] {
        session.submit(r#"call [["exec", {"command": "true"}]]"#).await;
        cluster.first_of_session(SECRETS, &session.id).await;
    }

    hangar.kill().await;
    assert_eq!(cluster.of_session(JOBS, &own.id).await.len(), 1);
    hangar.start_again().await;

    leaves_nothing(cluster, &own).await;
    // Each start sweeps the profiles in order, and the one that trespasses is near the end.
    until("the sweep", async || hangar.log().matches("cannot list Jobs").count() >= 2).await;
    assert_eq!(cluster.of_session(JOBS, &others.id).await.len(), 1);
}
