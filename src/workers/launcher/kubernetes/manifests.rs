//! A worker's Job, which meets the `restricted` security standard, and the Secret that has its credential.

use std::collections::BTreeMap;
use std::path::Path;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::KubernetesLauncher;
use crate::config::WorkerProfile;
use crate::error::Result;
use crate::workers::launcher::Envelope;

pub const OWNER_LABEL: &str = "hangar.owner";
pub const CONTAINER: &str = "worker";
/// The image's `hangar`.
const USER: u32 = 10001;
/// For a finished Job whose gateway never comes back for it.
const KEPT_SECONDS: u32 = 300;

pub fn job(launcher: &KubernetesLauncher, name: &str, owner: &str, envelope: &Envelope) -> Result<DynamicObject> {
    let KubernetesLauncher { profile_name, profile, settings, .. } = launcher;
    // The chart's network policies select by the first two.
    let own = [("app.kubernetes.io/name", "hangar-worker"), ("hangar.profile", profile_name), (OWNER_LABEL, owner)];
    let given = settings.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let labels: BTreeMap<_, _> = given.chain(own).collect();

    let writable = [Path::new("/tmp")].into_iter().chain(profile.caches.iter().map(AsRef::as_ref));
    let (volumes, mounts): (Vec<Value>, Vec<Value>) = (writable.enumerate())
        .map(|(index, path)| (format!("scratch-{index}"), path))
        .map(|(name, path)| (json!({ "name": name, "emptyDir": {} }), json!({ "name": name, "mountPath": path })))
        .unzip();
    let container = json!({
        "name": CONTAINER,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": ["hangar", "worker"],
        "env": [{ "name": Envelope::URL_VARIABLE, "value": envelope.url }],
        "envFrom": [{ "secretRef": { "name": name } }],
        "resources": { "requests": settings.resources.requests(), "limits": settings.resources.limits() },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
        "volumeMounts": mounts,
        // So that its last words reach the gateway with no right to read logs.
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    let pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        // The pod's own first process then reaps what commands orphan.
        "shareProcessNamespace": true,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "containers": [container],
        "volumes": volumes,
        "imagePullSecrets": settings.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect::<Value>(),
        "runtimeClassName": settings.runtime_class_name,
        "nodeSelector": settings.node_selector,
        "tolerations": settings.tolerations,
    });
    Ok(serde_json::from_value(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": name, "labels": labels },
        "spec": {
            // The credential works once, so a second pod could do nothing.
            "backoffLimit": 0,
            "activeDeadlineSeconds": settings.deadline_seconds,
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": { "metadata": { "labels": labels, "annotations": settings.annotations }, "spec": pod },
        },
    }))?)
}

pub fn secret(job: &DynamicObject, profile: &WorkerProfile, envelope: &Envelope) -> Result<DynamicObject> {
    let given = profile.env.iter().map(|(name, value)| (name.as_str(), value.expose()));
    let variables: BTreeMap<_, _> = given.chain([(Envelope::TOKEN_VARIABLE, envelope.token.expose())]).collect();
    let owner = json!({ "apiVersion": "batch/v1", "kind": "Job", "name": job.name_any(), "uid": job.uid() });
    Ok(serde_json::from_value(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": job.name_any(), "labels": job.labels(), "ownerReferences": [owner] },
        "immutable": true,
        "stringData": variables,
    }))?)
}
