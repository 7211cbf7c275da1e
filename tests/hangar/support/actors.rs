//! Reads the supervision tree, and makes its actors panic.

use serde_json::{Value, json};

use super::{Api, eventually, text};

impl Api {
    /// The live actors with this name.
    pub async fn actors(&self, name: &str) -> Vec<Value> {
        let mut pending = vec![self.get("/v1/actors").await.expect(200)];
        let mut found = Vec::new();
        while let Some(actor) = pending.pop() {
            pending.extend(actor["children"].as_array().into_iter().flatten().cloned());
            if actor["name"] == name && actor["state"] != "stopped" {
                found.push(actor);
            }
        }
        found
    }

    /// Waits for there to be exactly one actor with this name, and for it to run.
    pub async fn actor(&self, name: &str) -> Value {
        eventually(&format!("one running {name}"), async || {
            let [actor] = <[Value; 1]>::try_from(self.actors(name).await).ok()?;
            (actor["state"] == "running").then_some(actor)
        })
        .await
    }

    /// The process id of the only runtime.
    pub async fn runtime_pid(&self) -> u32 {
        pid(&self.actor("Runtime").await)
    }

    pub async fn runtime_pids(&self) -> Vec<u32> {
        self.actors("Runtime").await.iter().map(pid).collect()
    }

    /// Makes an actor panic, and waits until that has been counted.
    pub async fn crash(&self, name: &str) {
        let restarts = format!("hangar_actor_restarts_total{{actor=\"{name}\"}}");
        let before = self.metric(&restarts).await;
        let id = self.actor(name).await["id"].to_string();
        let path = format!("/v1/actors/{}/panic", id.trim_matches('"'));
        self.post(&path, json!({})).await.expect(202);
        self.metric_becomes(&restarts, before + 1.0).await;
    }
}

fn pid(runtime: &Value) -> u32 {
    text(&runtime["label"]).parse().expect("a process id")
}
