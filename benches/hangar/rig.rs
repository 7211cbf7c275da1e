//! What every scenario shares: the instant model, and two sides that ask the same of it.

use std::sync::Arc;
use std::time::Instant;

use memchr::memmem;

use crate::floor::Floor;
use crate::model::{Model, Reply, Request};
use crate::service::Service;

pub const PROMPT: &str = "Say hello.";
pub const ANSWER: &str = "Hello.";
/// It makes the model call a tool that does nothing, this many times in a row: one fewer than loop detection warns at.
pub const TOOL_PROMPT: &str = "Check the status.";
pub const TOOL_CALLS: usize = 9;

/// Counts in the raw body, since parsing it would add the same time to both sides and flatter the ratio.
fn instant(request: &Request) -> Reply {
    let asked = memmem::rfind(&request.body, TOOL_PROMPT.as_bytes());
    match asked.map(|at| memmem::find_iter(&request.body[at..], br#""role":"tool""#).count()) {
        Some(..TOOL_CALLS) => Reply::tool("session_status", serde_json::json!({})),
        _ => Reply::text(ANSWER),
    }
}

/// Something that runs turns: the bare runtime, or Hangar.
pub trait Side {
    async fn session(&self) -> String;
    /// Returns once the turn has completed.
    async fn turn_with(&self, session: &str, prompt: &str);

    async fn turn(&self, session: &str) {
        self.turn_with(session, PROMPT).await;
    }
}

pub struct Rig {
    model: Model,
    /// The first model request of a session on each side.
    pub hangar_request: Arc<Request>,
    pub floor_request: Arc<Request>,
}

impl Rig {
    pub async fn new() -> Self {
        let model = Model::start(instant);
        let hangar = Service::start(&model).await;
        hangar.turn(&hangar.session().await).await;
        let hangar_request = model.request(0).await;

        let floor = Floor::start(&model.base_url(), &hangar_request).await;
        floor.turn(&floor.session().await).await;
        let floor_request = model.request(1).await;
        assert_eq!(floor_request.tool_names(), hangar_request.tool_names());

        floor.stop().await;
        hangar.stop().await;
        model.stop_recording();
        Self { model, hangar_request, floor_request }
    }

    pub fn model_url(&self) -> String {
        self.model.base_url()
    }

    pub async fn floor(&self) -> Floor {
        Floor::start(&self.model_url(), &self.hangar_request).await
    }

    pub async fn hangar_with(&self, sections: serde_json::Value) -> Service {
        Service::start_with(&self.model, sections).await
    }

    pub async fn hangar(&self) -> Service {
        Service::start(&self.model).await
    }

    /// Compares a fresh floor and a fresh Hangar.
    pub async fn medians(&self, rounds: usize, round: impl Round) -> (f64, f64) {
        let (floor, hangar) = (self.floor().await, self.hangar().await);
        let medians = alternate(rounds, round, &floor, &hangar).await;
        floor.stop().await;
        hangar.stop().await;
        medians
    }
}

/// Takes samples from two sides in turn, and returns the median of each.
/// One more round comes first, to warm both, and is not counted.
pub async fn alternate(rounds: usize, round: impl Round, first: &impl Side, second: &impl Side) -> (f64, f64) {
    round.sample(first).await;
    round.sample(second).await;
    let (mut of_first, mut of_second) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        of_first.extend(round.sample(first).await);
        of_second.extend(round.sample(second).await);
    }
    (median(of_first), median(of_second))
}

/// The same work for either side.
pub trait Round {
    async fn sample(&self, side: &impl Side) -> Vec<f64>;
}

pub async fn milliseconds(work: impl Future<Output = ()>) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64() * 1e3
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Under `target/` rather than the system's temporary folder, which may be memory and sync for free.
pub fn scratch_folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch folder")
}
