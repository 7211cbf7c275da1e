//! All that a worker is started with: where to dial, and a credential that works once.

use std::io::{BufRead, IsTerminal, Read};

use serde::Deserialize;
use serde_json::json;

use crate::error::{Code, Result};
use crate::secret::Secret;

const LONGEST_LINE: u64 = 16 << 10;

#[derive(Deserialize)]
pub struct Envelope {
    /// The gateway's base URL.
    pub url: String,
    pub token: Secret,
}

impl Envelope {
    pub const URL_VARIABLE: &str = "HANGAR_WORKER_URL";
    pub const TOKEN_VARIABLE: &str = "HANGAR_WORKER_TOKEN";

    /// For standard input, which `ssh` passes on where it would drop variables.
    pub fn to_line(&self) -> String {
        format!("{}\n", json!({ "url": self.url, "token": self.token.expose() }))
    }

    /// From the two variables, or else from a line of standard input.
    pub fn receive() -> Result<Self> {
        if let Some((url, token)) = std::env::var(Self::URL_VARIABLE).ok().zip(Secret::from_env(Self::TOKEN_VARIABLE)) {
            return Ok(Self { url, token });
        }
        let (input, mut line) = (std::io::stdin(), String::new());
        if !input.is_terminal() {
            input.lock().take(LONGEST_LINE).read_line(&mut line).ok();
        }
        serde_json::from_str(&line).map_err(|_| {
            let (url, token) = (Self::URL_VARIABLE, Self::TOKEN_VARIABLE);
            Code::WorkerNotStarted
                .because(format!("there is no envelope, in {url} and {token} or on standard input"))
                .hint("A gateway starts this command, through a profile in `workers.profiles`.")
        })
    }
}
