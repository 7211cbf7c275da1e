//! What goes wrong, and the saboteur who makes it so. A fault is counted when it strikes.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::json;

use super::disk::Disk;
use super::{Run, Tally, audit};
use crate::support::github::{self, Pick};
use crate::support::model::Request;
use crate::support::process::{self, Signal};
use crate::support::{Hangar, Reply, eventually, obliging, until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillHangar,
    KillRuntime,
    Panic,
    FillDisk,
    ModelHangs,
    ModelFails,
    ModelDropsReply,
    GithubHangs,
    GithubFails,
    GithubDropsReply,
    GithubHoldsReply,
}

const OF_GITHUB: [(Fault, github::Fault); 4] = [
    (Fault::GithubHangs, github::Fault::Hang),
    (Fault::GithubFails, github::Fault::Fail(502)),
    (Fault::GithubDropsReply, github::Fault::DropReply),
    (Fault::GithubHoldsReply, github::Fault::HoldReply),
];
const OF_THE_MODEL: [Fault; 3] = [Fault::ModelHangs, Fault::ModelFails, Fault::ModelDropsReply];
const OF_THE_HOST: [Fault; 5] = [Fault::KillHangar, Fault::KillRuntime, Fault::Panic, Fault::Panic, Fault::FillDisk];
const ACTORS: [&str; 13] = [
    "Store",
    "TranscriptMirror",
    "ApprovalBroker",
    "TokenRefresher",
    "ClientPool",
    "Runtime",
    "PublishCoordinator",
    "SessionRegistry",
    "Session",
    "Housekeeper",
    "WorkerPool",
    "WebhookCourier",
    "ErrandRunner",
];

impl Fault {
    /// Dealt from one deck after another, so that even a short run has every kind.
    pub fn shuffled(rng: &mut Rng, count: usize) -> Vec<Self> {
        let deck = || {
            let mut deck = [&OF_THE_HOST[..], &OF_THE_MODEL, &OF_GITHUB.map(|(fault, _)| fault)].concat();
            rng.shuffle(&mut deck);
            deck
        };
        std::iter::repeat_with(deck).flatten().take(count).collect()
    }
}

/// The faults that lie in wait at the fakes, each with the requests that spring it, and the watch for secrets.
#[derive(Clone)]
pub struct Traps {
    set: Arc<Mutex<Vec<(Fault, &'static str)>>>,
    secrets: Arc<OnceLock<[String; 3]>>,
    tally: Tally,
}

impl Traps {
    pub fn new(tally: Tally) -> Self {
        Self { set: Arc::default(), secrets: Arc::default(), tally }
    }

    pub fn guard(&self, secrets: [String; 3]) {
        self.secrets.set(secrets).unwrap();
    }

    pub fn secrets(&self) -> &[String] {
        self.secrets.get().unwrap()
    }

    pub fn look_for_secrets(&self, place: &str, text: &str) {
        if self.secrets().iter().any(|secret| text.contains(secret)) {
            self.tally.count(format!("broken promise: a secret in {place}"));
        }
    }

    fn spring(&self, springs: impl Fn(Fault, &'static str) -> bool) -> Option<Fault> {
        let mut set = self.set.lock();
        let index = set.iter().position(|&(fault, requests)| springs(fault, requests))?;
        let (fault, _) = set.remove(index);
        self.tally.count(format!("fault {fault:?}"));
        Some(fault)
    }

    pub fn model_script(&self) -> impl Fn(&Request) -> Reply + Send + Sync + use<> {
        let traps = self.clone();
        move |request| {
            traps.look_for_secrets("a prompt", &String::from_utf8_lossy(&request.body));
            match traps.spring(|fault, _| OF_THE_MODEL.contains(&fault)) {
                Some(Fault::ModelHangs) => obliging(request).held(),
                Some(Fault::ModelFails) => Reply::status(500, json!({ "error": { "message": "the model is down" } })),
                Some(_) => obliging(request).cut_after(1),
                None => obliging(request).paced(Duration::from_millis(30)),
            }
        }
    }
}

pub struct Saboteur {
    pub disk: Disk,
    pub hangar: Hangar,
    pub traps: Traps,
    pub rng: Rng,
}

impl Saboteur {
    /// A full disk or a hung request lasts until the next fault has struck, so that faults overlap.
    pub async fn strike(&mut self, fault: Fault, run: &Run) {
        match fault {
            Fault::KillHangar => {
                run.client.held.set(true);
                self.hangar.kill().await;
            }
            Fault::KillRuntime => {
                let killed = async || {
                    process::try_signal(*self.hangar.runtime_pids().await.first()?, Signal::KILL).then_some(())
                };
                eventually("a runtime to kill", killed).await;
            }
            Fault::Panic => self.panic_an_actor(run).await,
            Fault::FillDisk => {}
            _ => self.set_trap(fault),
        }
        self.mend();
        match fault {
            Fault::KillHangar => self.hangar.start_again().await,
            Fault::FillDisk => self.disk.fill(),
            _ => {}
        }
        run.client.held.set(false);
        if OF_THE_HOST.contains(&fault) && fault != Fault::Panic {
            run.tally.count(format!("fault {fault:?}"));
        }
        // Paced by the work, so that a slow machine gets as much done between faults.
        tokio::time::timeout(Duration::from_secs(1), run.progress.notified()).await.ok();
        tokio::time::sleep(Duration::from_millis(self.rng.u64(..200))).await;
        audit::github(run, self.hangar.remote()).await;
    }

    fn set_trap(&mut self, fault: Fault) {
        let requests = ["*", "POST *git-receive-pack", "POST */pulls"][self.rng.usize(..3)];
        let mut set = self.traps.set.lock();
        // Those that have waited long for a rare request take any.
        set.iter_mut().rev().skip(3).for_each(|trap| trap.1 = "*");
        set.push((fault, requests));
    }

    async fn panic_an_actor(&mut self, run: &Run) {
        let mut rng = self.rng.fork();
        let name = eventually("an actor to panic", async || {
            let name = ACTORS[rng.usize(..ACTORS.len())];
            let actor = rng.choice(self.hangar.actors(name).await)?;
            let answer = self.hangar.post(&format!("/v1/actors/{}/panic", actor["id"]), json!({})).await;
            (answer.status == 202).then_some(name)
        });
        run.tally.count(format!("fault Panic in {}", name.await));
    }

    /// Frees the disk and every request that GitHub holds. Traps stay set.
    pub fn mend(&self) {
        self.disk.free();
        self.hangar.remote().heal();
        for (kind, fault) in OF_GITHUB {
            let traps = self.traps.clone();
            let springs = move |request: &github::Request| {
                traps.spring(|fault, requests| fault == kind && requests.picks(request)).is_some()
            };
            self.hangar.remote().always(springs, fault);
        }
    }

    /// Returns once every trap has sprung, and all is well again.
    pub async fn relent(&self, run: &Run) {
        self.traps.set.lock().iter_mut().for_each(|trap| trap.1 = "*");
        let sprung = until("the last traps to spring", async || {
            self.mend();
            self.traps.set.lock().is_empty()
        });
        run.check(sprung).await;
        self.hangar.remote().heal();
    }
}
