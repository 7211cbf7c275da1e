//! A worker profile's `kubernetes` section: which cluster runs its workers, and what each one's Job is like.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const REQUESTS: [(&str, &str); 3] = [("cpu", "250m"), ("memory", "512Mi"), ("ephemeral-storage", "1Gi")];
const LIMITS: [(&str, &str); 3] = [("cpu", "2"), ("memory", "4Gi"), ("ephemeral-storage", "20Gi")];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Kubernetes {
    /// Built on the Dockerfile's `worker` target, from the same release as the gateway.
    pub image: String,
    /// Best one that holds nothing else, since whoever may create Jobs in it can read its Secrets.
    pub namespace: String,
    /// Without it, Hangar uses its own pod's service account. It never reads `KUBECONFIG` or `~/.kube`.
    pub kubeconfig: Option<PathBuf>,
    /// By default, the kubeconfig's current one.
    pub context: Option<String>,
    pub resources: Resources,
    /// Kubernetes ends a worker at this age, even in a turn.
    pub deadline_seconds: NonZeroU32,
    pub image_pull_policy: Option<PullPolicy>,
    /// Names of Secrets in the namespace.
    pub image_pull_secrets: Vec<String>,
    pub runtime_class_name: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    /// For the Job and its pod.
    pub labels: BTreeMap<String, String>,
    /// For the pod.
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Resources {
    requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a quantity, such as 2 or \"4Gi\"")]
pub enum Quantity {
    Number(serde_json::Number),
    Text(String),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    toleration_seconds: Option<u32>,
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self {
            image: String::new(),
            namespace: String::new(),
            kubeconfig: None,
            context: None,
            resources: Resources::default(),
            deadline_seconds: const { NonZeroU32::new(24 * 60 * 60).unwrap() },
            image_pull_policy: None,
            image_pull_secrets: Vec::new(),
            runtime_class_name: None,
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
        }
    }
}

impl Kubernetes {
    pub(super) fn check(&self) -> Result<(), (&'static str, &'static str)> {
        if self.image.trim().is_empty() {
            return Err((".kubernetes.image", "expected the name of the workers' image"));
        }
        if !is_dns_label(&self.namespace) {
            return Err((".kubernetes.namespace", "expected the name of the workers' namespace"));
        }
        match &self.kubeconfig {
            Some(path) if !path.is_absolute() => Err((".kubernetes.kubeconfig", "expected an absolute path")),
            None if self.context.is_some() => Err((".kubernetes.context", "it needs a `kubeconfig`")),
            _ => Ok(()),
        }
    }
}

impl Resources {
    /// A resource with a limit of its own has no usual request, which might exceed it. Kubernetes then asks for the limit.
    pub fn requests(&self) -> BTreeMap<String, Quantity> {
        over(REQUESTS.into_iter().filter(|(name, _)| !self.limits.contains_key(*name)), &self.requests)
    }

    pub fn limits(&self) -> BTreeMap<String, Quantity> {
        over(LIMITS.into_iter(), &self.limits)
    }
}

fn over<'a>(
    usual: impl Iterator<Item = (&'a str, &'a str)>,
    given: &BTreeMap<String, Quantity>,
) -> BTreeMap<String, Quantity> {
    usual.map(|(name, amount)| (name.into(), Quantity::Text(amount.into()))).chain(given.clone()).collect()
}

pub(super) fn is_dns_label(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    (1..=63).contains(&name.len()) && name.chars().all(is_plain) && name.trim_matches('-') == name
}
