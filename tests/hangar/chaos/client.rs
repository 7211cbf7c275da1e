//! A client that does what the manual says: it repeats a request under one key, and resumes a stream by its cursor.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::Tally;
use super::faults::Traps;
use crate::support::{Answer, Api, Event, Events, in_time, text, until};

const PAUSE: Duration = Duration::from_millis(100);

pub struct Client {
    api: Api,
    traps: Traps,
    tally: Tally,
    /// While Hangar is down, its port may become another program's.
    pub held: Cell<bool>,
}

impl Client {
    pub fn new(api: &Api, traps: Traps, tally: Tally) -> Self {
        Self { api: api.clone(), traps, tally, held: Cell::new(false) }
    }

    async fn request(&self, method: Method, path: &str) -> RequestBuilder {
        until("Hangar to be back", async || !self.held.get()).await;
        self.api.request(method, path)
    }

    /// The first answer that is not a passing fault.
    pub async fn insist(&self, method: Method, path: &str, dress: impl Fn(RequestBuilder) -> RequestBuilder) -> Answer {
        in_time(&format!("{method} {path}"), async {
            loop {
                match Answer::to(dress(self.request(method.clone(), path).await)).await {
                    Ok(answer) => {
                        self.traps.look_for_secrets(path, &answer.text);
                        if answer.status < 500 {
                            return answer;
                        }
                        assert_ne!(answer.json()["code"], "INTERNAL", "{path}: {}", answer.text);
                        self.tally.count(format!("request repeated after {}", text(&answer.json()["code"])));
                    }
                    Err(_) => self.tally.count("request repeated after no answer"),
                }
                tokio::time::sleep(PAUSE).await;
            }
        })
        .await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.insist(Method::GET, path, |request| request).await.expect(200)
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(&format!("{path}?limit=1000")).await["items"].take()).unwrap()
    }

    pub async fn post(&self, path: &str, key: &str, body: &Value) -> Value {
        let answer = self.insist(Method::POST, path, |request| request.header("idempotency-key", key).json(body)).await;
        assert!(answer.status < 300, "{path}: {}", answer.text);
        self.tally.count("request acknowledged");
        answer.json()
    }

    /// Adds the session's stored events to `seen` for as long as it is polled. It hangs up after every `stint` of them.
    pub async fn follow(&self, session: &str, seen: &RefCell<Vec<Event>>, stint: usize) -> ! {
        let path = format!("/v1/sessions/{session}/events");
        loop {
            let cursor = seen.borrow().last().and_then(|event| event.id).unwrap_or(0);
            let response = self.request(Method::GET, &path).await.header("last-event-id", cursor).send().await;
            let Some(mut events) = response.ok().filter(|response| response.status() == 200).map(Events::of) else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            if cursor > 0 {
                self.tally.count("stream resumed");
            }
            while let Some(event) = events.next().await {
                self.traps.look_for_secrets(&path, &event.data.to_string());
                if event.id.is_some() {
                    seen.borrow_mut().push(event);
                    if seen.borrow().len().is_multiple_of(stint) {
                        break;
                    }
                }
            }
        }
    }
}
