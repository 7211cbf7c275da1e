//! Starts each worker as a Kubernetes Job. Kubernetes does all the scheduling, and removes what the Job owns.

mod cluster;
mod fate;
mod manifests;

use std::sync::Arc;

use async_trait::async_trait;
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions};

use self::cluster::{Cluster, failure};
use super::{Envelope, Launched, WorkerLauncher};
use crate::config::{Kubernetes, StateDir, WorkerProfile};
use crate::error::Result;
use crate::files::off_thread;

pub struct KubernetesLauncher {
    pub profile_name: String,
    pub profile: Arc<WorkerProfile>,
    pub settings: Kubernetes,
    pub state: StateDir,
}

struct Started {
    cluster: Cluster,
    job: DynamicObject,
}

impl KubernetesLauncher {
    /// Also gives the label's value that marks a Job as this Hangar's.
    async fn connect(&self) -> Result<(Cluster, String)> {
        let state = self.state.clone();
        let owner = off_thread(move || state.owner_mark()).await?;
        Ok((Cluster::connect(&self.settings).await?, owner))
    }
}

#[async_trait(?Send)]
impl WorkerLauncher for KubernetesLauncher {
    async fn start(&self, name: &str, envelope: &Envelope) -> Result<Box<dyn Launched>> {
        let ((cluster, owner), plainly) = (self.connect().await?, PostParams::default());
        // The Job comes first, so that the Secret is never without an owner to be removed with.
        let job = manifests::job(self, name, &owner, envelope)?;
        let job = cluster.jobs.create(&plainly, &job).await.map_err(failure("create the Job"))?;
        let secret = manifests::secret(&job, &self.profile, envelope)?;
        if let Err(error) = cluster.secrets.create(&plainly, &secret).await {
            // If this fails too, the Job is an orphan.
            delete(&cluster, &job).await.ok();
            return Err(failure("create the Job's Secret")(error));
        }
        Ok(Box::new(Started { cluster, job }))
    }

    async fn remove_orphans(&self, is_held: &dyn for<'a> Fn(&'a str) -> bool) -> Result<()> {
        let (cluster, owner) = self.connect().await?;
        let own = ListParams::default().labels(&format!("{}={owner}", manifests::OWNER_LABEL));
        let (jobs, mut outcome) = (cluster.jobs.list(&own).await.map_err(failure("list Jobs"))?, Ok(()));
        for job in jobs.iter().filter(|job| !is_held(&job.name_any())) {
            tracing::info!(worker = job.name_any(), "removing an orphaned worker");
            outcome = outcome.and(delete(&cluster, job).await);
        }
        outcome
    }
}

#[async_trait(?Send)]
impl Launched for Started {
    async fn gone(&mut self) -> String {
        fate::of(&self.cluster, &self.job).await
    }

    async fn remove(self: Box<Self>) -> Result<()> {
        delete(&self.cluster, &self.job).await
    }
}

async fn delete(cluster: &Cluster, job: &DynamicObject) -> Result<()> {
    // By default, a Job's pod and Secret would outlive it.
    let only_it = DeleteParams::background().preconditions(Preconditions { uid: job.uid(), resource_version: None });
    cluster.jobs.delete_opt(&job.name_any(), &only_it).await.map(drop).map_err(failure("delete the Job"))
}
