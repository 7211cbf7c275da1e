//! A real Kubernetes control plane on loopback, with RBAC on and the chart installed. It has no node, so pods stay pending.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;

use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::containers::output_of;
use super::{eventually, text, until};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
const ADMIN_TOKEN: &str = "admin-token-for-the-tests";

pub const JOBS: &str = "/apis/batch/v1/namespaces/hangar-workers/jobs";
pub const PODS: &str = "/api/v1/namespaces/hangar-workers/pods";
pub const SECRETS: &str = "/api/v1/namespaces/hangar-workers/secrets";

pub struct Cluster {
    servers: Vec<Child>,
    client: Client,
    url: String,
    tools: PathBuf,
    folder: TempDir,
}

impl Cluster {
    pub async fn with_chart(values: &str) -> Self {
        let tools = output_of(&mut std::process::Command::new(format!("{REPOSITORY}/scripts/install-deploy-tools")));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (url, folder) = (format!("https://127.0.0.1:{port}"), TempDir::with_prefix("hangar-cluster-").unwrap());
        let mut cluster = Self { servers: Vec::new(), client: Client::new(), url, tools: tools.into(), folder };

        let mut openssl = std::process::Command::new("openssl");
        output_of(openssl.args(["genrsa", "-out"]).arg(cluster.path("accounts.key")));
        fs::write(cluster.path("tokens.csv"), format!("{ADMIN_TOKEN},admin,1,system:masters")).unwrap();
        // etcd wants a port even in a socket's name.
        cluster.spawn(
            "etcd --listen-client-urls=unix://etcd:1 --advertise-client-urls=unix://etcd:1 \
             --listen-peer-urls=unix://etcd:2 --initial-advertise-peer-urls=unix://etcd:2 \
             --initial-cluster=default=unix://etcd:2 --enable-grpc-gateway=false",
        );
        cluster.spawn(&format!(
            "kube-apiserver --etcd-servers=unix://etcd:1 --cert-dir=. --secure-port={port} --bind-address=127.0.0.1 \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 \
             --authorization-mode=RBAC --token-auth-file=tokens.csv --service-account-issuer=tests \
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
        ));
        // The key is written after the certificate.
        until("the API server's certificate", async || cluster.path("apiserver.key").exists()).await;
        let authorities = Certificate::from_pem_bundle(&fs::read(cluster.path("apiserver.crt")).unwrap()).unwrap();
        cluster.client = Client::builder().no_proxy().tls_certs_only(authorities).build().unwrap();
        let is_ready = async || {
            let answer = cluster.client.get(format!("{}/readyz", cluster.url)).bearer_auth(ADMIN_TOKEN).send().await;
            answer.is_ok_and(|answer| answer.status().is_success())
        };
        until("the API server", is_ready).await;

        fs::write(cluster.path("admin.json"), cluster.kubeconfig(ADMIN_TOKEN)).unwrap();
        cluster.spawn(
            "kube-controller-manager --kubeconfig=admin.json --secure-port=0 --leader-elect=false \
             --controllers=job,garbagecollector,serviceaccount --flex-volume-plugin-dir=plugins",
        );
        let mut helm = cluster.command("helm install hangar --kubeconfig=admin.json -n hangar --create-namespace");
        helm.arg(format!("{REPOSITORY}/deploy/helm/hangar")).arg("--values").arg(format!("{REPOSITORY}/{values}"));
        output_of(helm.as_std_mut());
        let accounts = "/api/v1/namespaces/hangar-workers/serviceaccounts";
        until("the controllers", async || !cluster.list(accounts).await.is_empty()).await;
        cluster
    }

    /// The configuration that the chart gives Hangar's pod.
    pub async fn charts_config(&self) -> Value {
        let map = self.get("/api/v1/namespaces/hangar/configmaps/hangar").await;
        serde_json::from_str(text(&map["data"]["hangar.json5"])).unwrap()
    }

    /// For the service account of Hangar's pod, which has only the chart's rights.
    pub async fn charts_kubeconfig(&self) -> String {
        let path = "/api/v1/namespaces/hangar/serviceaccounts/hangar/token";
        self.kubeconfig(text(&self.send(Method::POST, path, json!({ "spec": {} })).await["status"]["token"]))
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, json!({})).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await["items"].take()).unwrap()
    }

    /// What a session's workers have of a kind.
    pub async fn of_session(&self, kind: &str, session: &str) -> Vec<Value> {
        let (mut all, session) = (self.list(kind).await, session.replace('_', "-"));
        all.retain(|object| name(object).contains(&session));
        all
    }

    pub async fn first_of_session(&self, kind: &str, session: &str) -> Value {
        eventually(kind, async || self.of_session(kind, session).await.pop()).await
    }

    /// Speaks for the kubelet.
    pub async fn report(&self, pod: &Value, status: Value) {
        self.send(Method::PATCH, &format!("{PODS}/{}/status", name(pod)), json!({ "status": status })).await;
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> Value {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.client.request(method, format!("{}{path}", self.url)).bearer_auth(ADMIN_TOKEN);
        let answer = request.header("content-type", kind).json(&body).send().await.unwrap();
        let (status, body) = (answer.status(), answer.json().await.unwrap());
        assert!(status.is_success(), "{path}: {body}");
        body
    }

    fn kubeconfig(&self, token: &str) -> String {
        let cluster = json!({ "server": self.url, "certificate-authority": self.path("apiserver.crt") });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "tests", "cluster": cluster }],
            "users": [{ "name": "tests", "user": { "token": token } }],
            "contexts": [{ "name": "tests", "context": { "cluster": "tests", "user": "tests" } }],
            "current-context": "tests",
        });
        kubeconfig.to_string()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With none of the developer's environment, and so none of their clusters.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(self.tools.join(words.next().unwrap()));
        command.args(words).env_clear().env("HOME", self.folder.path()).current_dir(&self.folder).kill_on_drop(true);
        command
    }

    fn spawn(&mut self, line: &str) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.servers.push(self.command(line).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
    }
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            eprintln!("--- the cluster's log, from its end ---");
            log.lines().rev().take(15).for_each(|line| eprintln!("{line:.300}"));
        }
    }
}
