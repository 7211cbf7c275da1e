//! What a gateway and a worker say to each other over their WebSocket.
//!
//! The gateway asks, and the worker answers each request once. So the gateway sets the pace of everything that it gets,
//! a command's output included, and nothing queues without bound.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::git::{Handover, Upstream};
use crate::records::{GitAuthor, ObjectId};

pub const PATH: &str = "/v1/workers/connect";
pub const VERSION_HEADER: &str = "hangar-worker-protocol";
/// Raised with any change to this file that the other side could misread.
pub const VERSION: &str = "1";

/// The most of a file, or of a command's output, that one message carries.
pub const CHUNK_BYTES: usize = 1 << 20;
/// Room for the largest image that `read` gives.
pub const LARGEST_ANSWER: usize = 6 << 20;
pub const LARGEST_REQUEST: usize = 64 << 20;

/// A request with this id is not answered.
pub const NOTICE: u64 = 0;

pub type CommandId = u64;

/// Each variant's comment gives its answer, where that is not empty. It holds secrets, so it is never printed.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The worker ends if it then hears nothing for this long.
    Heartbeat(Duration),
    /// Nobody waits for that request any more.
    Cancel(u64),
    /// Writes the turn's GitHub profile. None ends the commands that have the token, and then removes the profile.
    Grant(Option<Identity>),

    /// → `Result<String, String>`, with an image as the payload.
    Tool {
        name: String,
        arguments: Value,
        sees_images: bool,
    },

    Launch(CommandId, Command),
    /// → the next output as the payload, which is empty at the end.
    Read(CommandId),
    /// The payload is input. An empty one closes the input.
    Write(CommandId),
    /// → the exit code.
    Wait(CommandId),
    Stop(CommandId),
    Forget(CommandId),

    /// The payload is part of a file, at this offset, for the next `TakeHistory` or `TakeFiles`.
    Upload(u64),
    /// Makes the repository, and fetches from GitHub if the turn may. → whether it has each of the handover's tips.
    Fetch(Box<Handover>, Option<Upstream>),
    /// The upload is a git pack.
    TakeHistory,
    /// The upload is a parcel of the gateway's changes.
    TakeFiles,
    /// Packs what has changed since the last `Accepted`, in at most this many bytes. → [`Collected`]
    Collect(u64),
    /// → the part of that parcel at this offset, as the payload.
    Download(u64),
    Accepted,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub host: String,
    pub token: String,
    pub author: Option<GitAuthor>,
}

#[derive(Serialize, Deserialize)]
pub struct Command {
    pub script: String,
    pub is_read_only: bool,
    /// It acts as the granted identity.
    pub is_bound: bool,
    pub confine: bool,
    pub variables: BTreeMap<String, String>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Collected {
    pub bytes: u64,
    /// The newest commit of GitHub's that the files descend from.
    pub builds_on: Option<ObjectId>,
}

impl Request {
    /// A worker that takes longer is lost. A command's own deadline covers the waits on it.
    pub fn time_limit(&self) -> Option<Duration> {
        let minutes = match self {
            Self::Read(_) | Self::Write(_) | Self::Wait(_) | Self::Heartbeat(_) => return None,
            Self::Fetch(..) | Self::TakeHistory | Self::TakeFiles => 60,
            Self::Tool { .. } | Self::Collect(_) => 5,
            _ => 1,
        };
        Some(Duration::from_mins(minutes))
    }
}

/// One binary message: a request's id, the length of the JSON, the JSON, and any raw bytes.
#[derive(Debug, PartialEq)]
pub struct Frame {
    pub id: u64,
    /// A [`Request`], or the `Result<_, String>` that answers it.
    pub json: Bytes,
    pub payload: Bytes,
}

impl Frame {
    pub fn encode(id: u64, body: &impl Serialize, payload: &[u8]) -> serde_json::Result<Bytes> {
        let json = serde_json::to_vec(body)?;
        let mut message = Vec::with_capacity(16 + json.len() + payload.len());
        message.put_u64(id);
        message.put_u64(json.len() as u64);
        message.put_slice(&json);
        message.put_slice(payload);
        Ok(message.into())
    }

    pub fn decode(mut message: Bytes) -> Option<Self> {
        let (id, length) = (message.try_get_u64().ok()?, usize::try_from(message.try_get_u64().ok()?).ok()?);
        (length <= message.len()).then(|| Self { id, json: message.split_to(length), payload: message })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_frame_is_read_back_and_a_cut_one_is_refused(id: u64, text: String, payload: Vec<u8>, cut: usize) {
            let message = Frame::encode(id, &text, &payload).unwrap();
            let json = serde_json::to_vec(&text).unwrap().into();
            prop_assert_eq!(Frame::decode(message.slice(..cut % (message.len() - payload.len()))), None);
            prop_assert_eq!(Frame::decode(message), Some(Frame { id, json, payload: payload.into() }));
        }
    }
}
