//! A thousand turns that stream at once from a paced model, each to a reader of its own.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::memory::tree_pss;
use crate::model::reply::numbered;
use crate::model::{Model, Reply};
use crate::report::{Row, Target};
use crate::rig::{PROMPT, Rig, Side};
use crate::service::Service;

const TURNS: usize = 1000;
const DELTAS: usize = 100;
const PACE: Duration = Duration::from_millis(200);

/// How many of a turn's deltas, and its end, did not arrive in their place.
async fn lost_events(hangar: &Service, session: &str) -> usize {
    let mut events = hangar.open(&format!("/v1/sessions/{session}/events")).await.bytes_stream().eventsource();
    hangar.post(&format!("/v1/sessions/{session}/turns"), json!({ "prompt": PROMPT })).await;
    let (mut text, mut completed) = (String::new(), false);
    while let Some(Ok(event)) = events.next().await {
        let data: Value = serde_json::from_str(&event.data).unwrap();
        match event.event.as_str() {
            "message.delta" => text += data["text"].as_str().unwrap(),
            "turn.finished" => {
                completed = data["status"] == "completed";
                break;
            }
            _ => {}
        }
    }
    let in_place = text.split_inclusive(']').zip(numbered(DELTAS)).filter(|(got, sent)| got == sent).count();
    DELTAS - in_place + usize::from(!completed)
}

pub async fn run(_: &Rig) -> Vec<Row> {
    hangar::service::raise_descriptor_limit();
    let model = Model::start(|_| Reply::numbered(DELTAS).paced(PACE).held());
    let hangar = Service::start(&model).await;
    let mut sessions = Vec::new();
    for _ in 0..TURNS {
        sessions.push(hangar.session().await);
    }
    let mut peak = 0_f64;
    let conduct = async {
        // No answer begins until every turn is waiting for one.
        for index in 0..TURNS {
            model.request(index).await;
        }
        model.requests().iter().for_each(|request| request.release());
        loop {
            peak = peak.max(tree_pss(hangar.pid()));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let lost: usize = tokio::select! {
        lost = join_all(sessions.iter().map(|session| lost_events(&hangar, session))) => lost.into_iter().sum(),
        never = conduct => never,
    };
    hangar.stop().await;
    let row = |measure, hangar, target| Row { measure, floor: None, hangar, target: Some(target) };
    vec![
        row("1,000 streams at once: events lost", lost as f64, Target::AtMost(0.0)),
        row("1,000 streams at once: peak PSS in all (MiB)", peak, Target::Under(2048.0)),
    ]
}
