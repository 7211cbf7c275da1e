//! People work in many sessions while everything around them fails. `docs/reliability.md` has the settings.

mod audit;
mod client;
mod disk;
mod faults;
mod leftovers;
mod soak;
mod story;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use self::client::Client;
use self::disk::Disk;
use self::faults::{Fault, Saboteur, Traps};
use self::leftovers::Descriptors;
use self::story::Story;
use crate::support::publications::APP;
use crate::support::{PROVIDER_KEY, Site, TOKEN, text};

const PEOPLE: usize = 6;

#[tokio::test]
async fn nothing_is_lost_or_done_twice() {
    let faults = setting("CHAOS_FAULTS").unwrap_or(24) as usize;
    let (run, mut saboteur) = Run::begin(Duration::ZERO).await;
    let mut plan = Fault::shuffled(&mut saboteur.rng, faults);
    // A kill hides every leak before it, so the second half has its kills first.
    plan[faults / 2..].sort_by_key(|fault| *fault != Fault::KillHangar);

    run.with_people(PEOPLE, async {
        for fault in plan {
            saboteur.strike(fault, &run).await;
        }
        saboteur.relent(&run).await;
    })
    .await;

    run.end(saboteur).await;
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// How often each thing happened. The fakes count from their own threads.
#[derive(Clone, Default)]
struct Tally(Arc<Mutex<BTreeMap<String, usize>>>);

impl Tally {
    fn count(&self, what: impl Into<String>) {
        *self.0.lock().entry(what.into()).or_default() += 1;
    }

    fn sum(&self, prefix: &str) -> usize {
        self.0.lock().iter().filter(|(what, _)| what.starts_with(prefix)).map(|(_, count)| count).sum()
    }
}

/// What the people and the saboteur share.
struct Run {
    seed: u64,
    client: Client,
    tally: Tally,
    at_start: Descriptors,
    /// How long a person thinks before each request.
    pause: Duration,
    progress: Notify,
    over: Cell<bool>,
    /// Stories that have ended, and have yet to be compared with GitHub.
    told: RefCell<Vec<Story>>,
    /// Those whose sessions stay until the end, to meet every later fault.
    kept: RefCell<Vec<Story>>,
}

impl Run {
    async fn begin(pause: Duration) -> (Self, Saboteur) {
        let (seed, tally) = (setting("CHAOS_SEED").unwrap_or(1), Tally::default());
        let traps = Traps::new(tally.clone());
        let site = Site::scripted(traps.model_script()).publishing();
        site.model.stop_recording();
        let token = site.github.token("bot");
        traps.guard([PROVIDER_KEY.into(), TOKEN.into(), token.clone()]);
        let mut site = site
            .env("GH_TOKEN", token)
            .config(json!({ "gateway": { "faultInjection": true }, "limits": { "silenceSeconds": 4 } }));
        let disk = Disk::under(&mut site);
        println!("seed {seed}; the disk is {disk}");
        let hangar = site.serve().await;
        // Whatever is opened once, at its first use, is no leak.
        let first = hangar.changed(APP).await;
        first.call("exec", json!({ "command": "touch file" })).await.decide("allow-once").await.is("completed");
        hangar.delete(&first.path("?force=true")).await.expect(204);
        let run = Self {
            seed,
            client: Client::new(&hangar, traps.clone(), tally.clone()),
            tally,
            at_start: Descriptors::of(&hangar).await,
            pause,
            progress: Notify::new(),
            over: Cell::new(false),
            told: RefCell::default(),
            kept: RefCell::default(),
        };
        (run, Saboteur { hangar, disk, traps, rng: Rng::with_seed(seed) })
    }

    /// Each person tells one story after another until `meanwhile` ends, and then finishes the last.
    async fn with_people(&self, people: usize, meanwhile: impl Future<Output = ()>) {
        let mut seeds = Rng::with_seed(self.seed);
        let people = (0..people).map(|person| self.person(person, seeds.fork()));
        tokio::join!(join_all(people), meanwhile.map(|()| self.over.set(true)));
    }

    async fn person(&self, person: usize, mut rng: Rng) {
        for round in (0..).take_while(|_| !self.over.get()) {
            let (name, rng) = (format!("p{person}s{round}"), rng.fork());
            self.check(async {
                let story = Story::tell(self, name, (person + round).is_multiple_of(2), rng).await;
                audit::session(self, &story).await;
                match round % 8 {
                    0 => self.kept.borrow_mut().push(story.clone()),
                    _ => story.delete(self).await,
                }
                self.told.borrow_mut().push(story);
            })
            .await;
        }
    }

    /// A broken promise is printed and counted, and the run goes on to look for others.
    async fn check(&self, promise: impl Future<Output = ()>) {
        if AssertUnwindSafe(promise).catch_unwind().await.is_err() {
            self.tally.count("broken promise");
        }
    }

    async fn end(self, mut saboteur: Saboteur) {
        let (hangar, kept) = (&mut saboteur.hangar, self.kept.take());
        audit::github(&self, hangar.remote()).await;
        self.check(async {
            let listed = hangar.list("/v1/sessions?limit=1000").await;
            let mut listed: Vec<_> = listed.iter().map(|session| text(&session["id"])).collect();
            kept.iter().for_each(|story| listed.retain(|id| *id != story.id));
            assert!(listed.is_empty(), "deleted, or made twice: {listed:?}");
        })
        .await;
        saboteur.traps.secrets().iter().for_each(|secret| hangar.site.assert_in_no_file(secret));
        for story in &kept {
            self.check(audit::session(&self, story).then(|()| story.delete(&self))).await;
        }
        self.check(leftovers::none(hangar, &self.at_start)).await;

        hangar.log().matches("STORAGE_FULL").for_each(|_| self.tally.count("full disk in the log"));
        self.tally.0.lock().iter().for_each(|(what, count)| println!("{count:>6} {what}"));
        if self.tally.sum("broken promise") > 0 {
            let log = format!("{}/chaos-{}.log", env!("CARGO_TARGET_TMPDIR"), self.seed);
            std::fs::write(&log, hangar.log()).unwrap();
            panic!("promises were broken with CHAOS_SEED={}; Hangar's log is in {log}", self.seed);
        }
        for work in ["fault", "turn completed", "command ran", "pull request", "stream resumed", "session deleted"] {
            assert!(self.tally.sum(work) > 0, "the run is empty: no {work}");
        }
        assert!(self.tally.sum("turn completed") >= self.tally.sum("fault") / 2, "hardly any turn completed");
    }
}
