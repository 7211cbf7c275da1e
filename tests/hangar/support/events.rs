//! Reads a session's server-sent events.
//!
//! Parsed by hand, because a conforming client carries the last id over to events that have none,
//! and the stories need to see which events have one.

use bytes::BytesMut;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::{in_time, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub id: Option<u64>,
    pub name: String,
    pub data: Value,
}

pub struct Events {
    response: Response,
    buffer: BytesMut,
}

impl Events {
    pub async fn open(request: RequestBuilder) -> Self {
        Self::of(in_time("a stream to open", request.send()).await.unwrap())
    }

    pub fn of(response: Response) -> Self {
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, buffer: BytesMut::new() }
    }

    /// Reads up to and including the next event with this name.
    pub async fn through(&mut self, name: &str) -> Vec<Event> {
        in_time(name, async {
            let mut events = Vec::new();
            while let Some(event) = self.next().await {
                let found = event.name == name;
                events.push(event);
                if found {
                    return events;
                }
            }
            panic!("the stream ended before {name}, after {:?}", events.last());
        })
        .await
    }

    /// Reads through the ends of the next `count` turns.
    pub async fn turns(&mut self, count: usize) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..count {
            events.extend(self.through("turn.finished").await);
        }
        events
    }

    /// Reads until the server ends the stream or dies.
    pub async fn rest(mut self) -> Vec<Event> {
        in_time("the stream to end", async {
            let mut events = Vec::new();
            while let Some(event) = self.next().await {
                events.push(event);
            }
            events
        })
        .await
    }

    pub async fn next(&mut self) -> Option<Event> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memmem::find(&self.buffer[searched..], b"\n\n") {
                let event = parse(&self.buffer.split_to(searched + end + 2));
                if !event.name.is_empty() {
                    return Some(event);
                }
                searched = 0;
            } else {
                searched = self.buffer.len().saturating_sub(1);
                self.buffer.extend_from_slice(&self.response.chunk().await.ok()??);
            }
        }
    }
}

fn parse(block: &[u8]) -> Event {
    let mut event = Event::default();
    let lines = str::from_utf8(block).expect("UTF-8").lines();
    for (field, value) in lines.filter_map(|line| line.split_once(':')) {
        match field {
            "id" => event.id = Some(value.trim().parse().expect("a numeric id")),
            "event" => event.name = value.trim().into(),
            "data" => event.data = serde_json::from_str(value).expect("JSON on one line"),
            _ => {}
        }
    }
    event
}

pub fn deltas(events: &[Event]) -> Vec<&str> {
    let deltas = events.iter().filter(|event| event.name == "message.delta");
    deltas.map(|event| text(&event.data["text"])).collect()
}

pub fn stored_ids(events: &[Event]) -> Vec<u64> {
    events.iter().filter_map(|event| event.id).collect()
}
