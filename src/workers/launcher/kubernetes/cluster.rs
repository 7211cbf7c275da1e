//! The connection to the one cluster and namespace that a profile names.

use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use crate::config::Kubernetes;
use crate::error::{Code, OrProblem, Problem, Result, root_cause};
use crate::files::off_thread;

/// The server ends a watch before this, so a connection that is silent for longer is dead.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

/// Untyped, since Hangar reads a handful of fields, and code for all the rest would be megabytes.
pub struct Cluster {
    pub jobs: Api<DynamicObject>,
    pub secrets: Api<DynamicObject>,
    pub pods: Api<DynamicObject>,
}

impl Cluster {
    pub async fn connect(settings: &Kubernetes) -> Result<Self> {
        let mut config = match &settings.kubeconfig {
            Some(path) => from_file(path, settings.context.clone()).await?,
            None => Config::incluster()
                .or_problem(Code::WorkerNotStarted, "the profile has no `kubeconfig`, and Hangar no service account")?,
        };
        config.read_timeout = Some(LONGEST_SILENCE);
        // It may run a kubeconfig's credential program.
        let client = off_thread(|| Client::try_from(config).map_err(failure("sign in"))).await?;
        let api = |kind| Api::namespaced_with(client.clone(), &settings.namespace, &kind);
        Ok(Self {
            jobs: api(ApiResource::erase::<Job>(&())),
            secrets: api(ApiResource::erase::<Secret>(&())),
            pods: api(ApiResource::erase::<Pod>(&())),
        })
    }
}

async fn from_file(path: &Path, context: Option<String>) -> Result<Config> {
    let doing = format!("cannot use the kubeconfig {}", path.display());
    let file = match Kubeconfig::read_from(path) {
        // The parser would quote the file, which holds a credential.
        Err(KubeconfigError::Parse(_)) => Err(Code::WorkerNotStarted.because(format!("{doing}: it is malformed"))),
        read => read.or_problem(Code::WorkerNotStarted, &doing),
    }?;
    let names_a_proxy = file.clusters.iter().flat_map(|named| &named.cluster).any(|it| it.proxy_url.is_some());
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(file, &options).await.or_problem(Code::WorkerNotStarted, doing)?;
    // HTTPS_PROXY is for Hangar's way to the internet.
    config.proxy_url.take_if(|_| !names_a_proxy);
    Ok(config)
}

pub fn failure(doing: &str) -> impl Fn(kube::Error) -> Problem {
    move |error| {
        let why = match &error {
            kube::Error::Api(status) => status.message.clone(),
            // It would quote what the program printed.
            kube::Error::Auth(_) => "the kubeconfig's user has no usable credential".into(),
            other => root_cause(other).to_string(),
        };
        Code::WorkerNotStarted.because(format!("cannot {doing} in Kubernetes: {why:.2000}"))
    }
}
