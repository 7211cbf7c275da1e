//! Watches a Job and its pod until the worker has ended or cannot start, and says why.
//!
//! Trouble with the API server is no verdict on a worker, which does not need it.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams, WatchEvent, WatchParams};
use serde_json::Value;

use super::cluster::{Cluster, failure};
use super::manifests::CONTAINER;

const BETWEEN_WATCHES: Duration = Duration::from_secs(5);
/// A Job waits on these until its deadline. A first failed pull is not among them, nor is a lack of nodes.
const HOPELESS: [&str; 3] = ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// Takes None for what is not there.
type Judge = fn(Option<&Value>) -> Option<String>;

pub async fn of(cluster: &Cluster, job: &DynamicObject) -> String {
    let the_job = ListParams::default().fields(&format!("metadata.name={}", job.name_any()));
    let its_pod = ListParams::default().labels(&format!("controller-uid={}", job.uid().unwrap_or_default()));
    tokio::select! {
        biased;
        why = verdict(&cluster.pods, &its_pod, judge_pod) => why,
        why = verdict(&cluster.jobs, &the_job, judge_job) => why,
    }
}

async fn verdict(api: &Api<DynamicObject>, which: &ListParams, judge: Judge) -> String {
    loop {
        match watch(api, which, judge).await.map_err(failure("watch a worker")) {
            Ok(Some(why)) => return why,
            Ok(None) => {}
            Err(problem) => tracing::warn!(%problem, "will watch again"),
        }
        tokio::time::sleep(BETWEEN_WATCHES).await;
    }
}

/// It lists first, so that nothing is missed between two watches.
async fn watch(api: &Api<DynamicObject>, which: &ListParams, judge: Judge) -> kube::Result<Option<String>> {
    let listed = api.list(which).await?;
    let mut why = judge(listed.items.first().map(|object| &object.data["status"]));
    let (label_selector, field_selector) = (which.label_selector.clone(), which.field_selector.clone());
    let which = WatchParams { label_selector, field_selector, ..WatchParams::default() };
    if why.is_none() {
        let mut events = pin!(api.watch(&which, &listed.metadata.resource_version.unwrap_or_default()).await?);
        while why.is_none() {
            why = match events.try_next().await? {
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => judge(Some(&object.data["status"])),
                Some(WatchEvent::Deleted(_)) => judge(None),
                Some(WatchEvent::Bookmark(_)) => None,
                Some(WatchEvent::Error(_)) | None => break,
            };
        }
    }
    Ok(why)
}

fn judge_job(status: Option<&Value>) -> Option<String> {
    let Some(status) = status else { return Some("its Job was deleted".into()) };
    let mut holding = status["conditions"].as_array()?.iter().filter(|condition| condition["status"] == "True");
    holding.find_map(|condition| match condition["type"].as_str()? {
        // The first comes without waiting for the pod to end.
        "FailureTarget" | "Failed" => Some(format!("its Job failed: {}", cause(condition))),
        "Complete" => Some("its Job is complete".into()),
        _ => None,
    })
}

fn judge_pod(status: Option<&Value>) -> Option<String> {
    let status = status?;
    if status["phase"] == "Failed" && status["reason"].is_string() {
        return Some(format!("its pod failed: {}", cause(status)));
    }
    let container = status["containerStatuses"].as_array()?.iter().find(|container| container["name"] == CONTAINER)?;
    let (ended, waiting) = (&container["state"]["terminated"], &container["state"]["waiting"]);
    if ended.is_object() {
        return Some(format!("it exited with {}: {}", ended["exitCode"], cause(ended)));
    }
    HOPELESS.contains(&waiting["reason"].as_str()?).then(|| format!("its pod cannot start: {}", cause(waiting)))
}

fn cause(state: &Value) -> String {
    let parts = ["reason", "message"].into_iter().filter_map(|field| state[field].as_str());
    parts.map(str::trim).collect::<Vec<_>>().join(": ")
}
