//! Keeping tokens fresh. The stories that need days to pass drive the library with a clock of their own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hangar::config::{Config, StateDir};
use hangar::github::{Connect, Github, Publisher, Setup};
use hangar::records::{AgentId, ConnectionScope, IdentityState};
use hangar::secret::Secrets;
use hangar::store::{self, connections};
use hangar::vault::Vault;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use crate::support::github::{CLIENT_ID, Fault, Request, is_refresh};
use crate::support::{GitHub, Hangar, Site, in_time, until};

/// The identities on a real database, with alice connected to the system scope.
struct Simulation {
    fake: GitHub,
    folder: TempDir,
    /// How far Hangar's clock is from the real one.
    offset: Arc<Mutex<SignedDuration>>,
    secrets: Secrets,
    github: Option<Github>,
}

impl Simulation {
    async fn start() -> Self {
        let (fake, folder) = (GitHub::start(), TempDir::new().unwrap());
        let mut simulation = Self { fake, folder, offset: Arc::default(), secrets: Secrets::default(), github: None };
        simulation.restart();
        let request = Connect { scope: ConnectionScope::System, by: "owner".into(), token: None, digests: None };
        let sign_in = simulation.github().connect(request).await.unwrap();
        simulation.fake.approve(&sign_in.user_code.unwrap(), "alice");
        in_time("the sign-in", simulation.github().flow(&sign_in.id).unwrap().ended()).await;
        simulation
    }

    fn github(&self) -> &Github {
        self.github.as_ref().unwrap()
    }

    fn restart(&mut self) {
        self.github = None;
        let settings =
            json!({ "gateway": { "github": { "oauthClientId": CLIENT_ID, "endpoints": self.fake.endpoints() } } });
        let state = StateDir::open(Some(self.folder.path().into())).unwrap();
        let (writer, _) = store::open(&state.database(), None).unwrap();
        let stored = connections::all(writer.connection()).unwrap();
        let (writer, offset) = (Mutex::new(writer), self.offset.clone());
        self.secrets = Secrets::default();
        let setup = Setup {
            config: Config::parse(&settings.to_string(), &|_| None).unwrap().into(),
            vault: Vault::load(&state.secret_key_file(), self.secrets.clone()).unwrap(),
            state,
            client: Default::default(),
            secrets: self.secrets.clone(),
            commit: Box::new(move |job| {
                writer.lock().commit(vec![job], &Default::default());
                Ok(())
            }),
            clock: Box::new(move || Timestamp::now() + *offset.lock()),
            environment: Box::new(|_| None),
        };
        self.github = Some(Github::load(setup, stored));
    }

    /// Time passes for both sides, and the refresher sleeps through it.
    fn sleep(&self, minutes: u32) {
        self.fake.advance(Duration::from_mins(minutes.into()));
        self.set_clock_by(minutes.into());
    }

    fn set_clock_by(&self, minutes: i64) {
        *self.offset.lock() += SignedDuration::from_mins(minutes);
    }

    /// Time passes, the refresher wakes, and this returns how many refreshes have been asked for so far.
    async fn pass(&self, minutes: u32) -> usize {
        self.sleep(minutes);
        self.github().refresh_due();
        in_time("the refresh", self.github().settled()).await;
        self.fake.requests(is_refresh).len()
    }

    /// Whether a command that started now would have a token that works.
    async fn works(&self) -> bool {
        let credential = self.github().pin(&AgentId::main()).credential().await;
        credential.is_ok_and(|credential| self.fake.accepts(credential.unwrap().token.secret.expose()))
    }

    fn state(&self) -> IdentityState {
        self.github().prepared(&AgentId::main()).state
    }
}

#[tokio::test]
async fn thirty_days_of_outages_clock_jumps_and_restarts_never_lose_the_connection() {
    let mut simulation = Simulation::start().await;
    for day in 0..30 {
        // Each outage outlasts a token. In the second, a new pair is issued and cannot be checked.
        match day % 6 {
            1 => simulation.fake.always("*", Fault::Fail(503)),
            2 => simulation.fake.always("GET /user", Fault::Fail(502)),
            3 => simulation.fake.always(is_refresh, Fault::RetryAfter(600)),
            4 => simulation.set_clock_by([-3, 5, -24 * 400, 24 * 800, -24 * 400][day / 6] * 60),
            _ => {}
        }
        for half_hour in 0..48 {
            if half_hour == 36 {
                simulation.fake.heal();
            }
            if (day * 48 + half_hour) % 29 == 0 {
                simulation.restart();
            }
            simulation.pass(30).await;
            let is_outage = (1..=3).contains(&(day % 6)) && half_hour < 36;
            // Only GitHub can tell that a token has ended early by a clock that was set back a little.
            if day == 4 {
                simulation.github().verified(Publisher::Shared(&AgentId::main())).await.unwrap();
            }
            assert!(is_outage || simulation.works().await, "day {day}, half hour {half_hour}");
            assert_ne!(simulation.state(), IdentityState::ReconnectRequired, "day {day}, half hour {half_hour}");
        }
    }
    let pairs = simulation.fake.issued_tokens().len() / 2;
    assert!((60..110).contains(&pairs), "{pairs} pairs, where one in seven hours is 103, and the outages skip some");
}

#[tokio::test]
async fn fifty_callers_at_expiry_cause_one_refresh() {
    let simulation = Simulation::start().await;
    simulation.sleep(8 * 60);
    let (github, agent) = (simulation.github(), AgentId::main());
    let tokens = join_all((0..50).map(async |caller| match caller % 3 {
        0 => github.pin(&agent).credential().await.unwrap().unwrap().token.secret,
        1 => github.verified(Publisher::Shared(&agent)).await.unwrap().token.secret,
        _ => github.current_token(&ConnectionScope::System).await.unwrap().0,
    }));
    assert!(tokens.await.iter().all(|token| simulation.fake.accepts(token.expose())));
    assert_eq!(simulation.pass(0).await, 1);
}

#[tokio::test]
async fn a_held_token_is_refreshed_on_its_release_or_at_the_last_moment() {
    let simulation = Simulation::start().await;
    let turn = simulation.github().pin(&AgentId::main());
    assert_eq!(simulation.pass(7 * 60 + 30).await, 0);
    drop(turn);
    assert_eq!(simulation.pass(0).await, 1);

    let turn = simulation.github().pin(&AgentId::main());
    assert_eq!([simulation.pass(7 * 60 + 50).await, simulation.pass(6).await], [1, 2]);
    let token = turn.credential().await.unwrap().unwrap().token;
    assert_eq!(token.secret.expose(), simulation.fake.latest_token("alice"));
}

#[tokio::test]
async fn a_turn_keeps_a_connection_that_is_removed_and_nothing_refreshes_it() {
    let simulation = Simulation::start().await;
    let turn = simulation.github().pin(&AgentId::main());
    simulation.github().disconnect(ConnectionScope::System, "owner".into()).await.unwrap();
    assert!(!simulation.github().pin(&AgentId::main()).is_managed());
    simulation.sleep(7 * 60 + 58);
    assert!(simulation.fake.accepts(turn.credential().await.unwrap().unwrap().token.secret.expose()));
    assert_eq!(simulation.pass(0).await, 0);
}

#[tokio::test]
async fn a_failed_refresh_backs_off_and_a_dropped_reply_ends_in_a_clear_state() {
    let simulation = Simulation::start().await;
    simulation.fake.once(is_refresh, Fault::RetryAfter(600));
    simulation.fake.once(is_refresh, Fault::DropReply);
    assert_eq!([simulation.pass(7 * 60).await, simulation.pass(9).await], [1, 1]);
    assert!(simulation.works().await);

    assert_eq!(simulation.pass(2).await, 2);
    assert_eq!(simulation.state(), IdentityState::Connected, "Hangar cannot yet know that the pair was spent");
    assert_eq!([simulation.pass(1).await, simulation.pass(600).await], [3, 3]);
    assert_eq!(simulation.state(), IdentityState::ReconnectRequired);
}

#[tokio::test]
async fn a_refresh_that_hangs_delays_only_the_commands_of_its_first_moments() {
    let simulation = Simulation::start().await;
    simulation.fake.always("*", Fault::Hang);
    simulation.sleep(7 * 60 + 58);
    assert!(simulation.works().await);
    let started = Instant::now();
    assert!(simulation.works().await && started.elapsed() < Duration::from_secs(2));
    assert_eq!(simulation.fake.requests(is_refresh).len(), 1);
}

#[tokio::test]
async fn only_the_latest_tokens_stay_in_the_set_that_is_masked() {
    let mut simulation = Simulation::start().await;
    let masked = |simulation: &Simulation| -> Vec<bool> {
        simulation.fake.issued_tokens().into_iter().map(|token| simulation.secrets.mask(token) == "[secret]").collect()
    };
    simulation.restart();
    assert_eq!(masked(&simulation), [true; 2]);
    for _ in 0..5 {
        simulation.pass(7 * 60).await;
    }
    assert_eq!(masked(&simulation), [[false; 6], [true; 6]].concat());
}

/// The real service, with a token that is due every few seconds and a native account that must never stand in.
async fn with_short_tokens() -> Hangar {
    let site = Site::new().with_oauth_app().config(json!({ "gateway": { "faultInjection": true } }));
    site.github.set_token_life(3);
    let native = site.github.token("native");
    let hangar = site.env("GH_TOKEN", native).serve().await;
    hangar.sign_in_as("alice").await;
    hangar
}

async fn needs_reconnecting(hangar: &mut Hangar, cause: &str) {
    let is_lost = async || hangar.acts_as("main").await == "reconnect_required system alice";
    until("the connection to end", is_lost).await;
    hangar.restart().await;
    let effective = hangar.github_status("main").await["effective"].take();
    assert!(
        effective["problem"]["detail"].to_string().contains(cause) && effective["refreshable"] == false,
        "{effective}"
    );
    assert!(hangar.list("/v1/audit").await.iter().any(|entry| entry["action"] == "github.lost"));
}

#[tokio::test]
async fn a_revoked_refresh_token_needs_a_new_sign_in() {
    let mut hangar = with_short_tokens().await;
    hangar.site.github.revoke_refresh_tokens("alice");
    needs_reconnecting(&mut hangar, "bad_refresh_token").await;
    hangar.sign_in_as("alice").await;
    assert_eq!(hangar.acts_as("main").await, "connected system alice");
}

#[tokio::test]
async fn another_accounts_token_never_reaches_the_profile() {
    let mut hangar = with_short_tokens().await;
    hangar.site.github.set_account_id("alice", 7);
    hangar.site.github.request(is_refresh, 0).await;
    needs_reconnecting(&mut hangar, "not alice's").await;
    hangar.site.assert_in_no_file(&hangar.site.github.latest_token("alice"));
}

#[tokio::test]
async fn a_refresh_survives_a_panic_a_shutdown_and_a_kill() {
    let mut hangar = with_short_tokens().await;
    hangar.site.github.once(is_refresh, Fault::HoldReply);
    hangar.site.github.request(is_refresh, 0).await;
    hangar.crash("TokenRefresher").await;
    hangar.ask_to_stop();
    until("the shutdown to begin", async || hangar.get("/readyz").await.status == 503).await;
    hangar.site.github.heal();
    hangar.exit().await;

    // The next pair is stored, and Hangar dies before it can check it.
    let github = &hangar.site.github;
    let known = github.issued_tokens();
    let is_new = move |request: &Request| request.token().is_some_and(|it| !known.contains(&it.into()));
    github.set_token_life(28_800);
    github.once(is_new.clone(), Fault::Hang);
    hangar.start_again().await;
    hangar.site.github.request(is_new, 0).await;
    hangar.kill().await;
    hangar.start_again().await;
    until("the connection", async || hangar.acts_as("main").await == "connected system alice").await;
    assert_eq!(hangar.site.github.requests(is_refresh).len(), 2);
}

#[tokio::test]
async fn a_github_that_hangs_delays_neither_the_start_nor_a_turn() {
    let mut hangar = with_short_tokens().await;
    hangar.terminate().await;
    let before = hangar.site.github.requests(is_refresh).len();
    hangar.site.github.always("*", Fault::Hang);
    let started = Instant::now();
    hangar.start_again().await;
    hangar.site.github.request(is_refresh, before).await;
    assert_eq!(hangar.session().await.say("hello").await, "echo: hello");
    assert_eq!(hangar.acts_as("main").await, "unverified system alice");
    assert!(started.elapsed() < Duration::from_secs(30), "by now the first request to GitHub has timed out");

    hangar.site.github.heal();
    until("the connection", async || hangar.acts_as("main").await == "connected system alice").await;
}
