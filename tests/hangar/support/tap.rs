//! Stands between Hangar and the real runtime, to show what the runtime is told or to withhold a resume.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Site, eventually, runtime_path};

/// The script becomes the runtime through `exec`, so the process id is the one that Hangar knows.
const SCRIPT: &str = r#"#!/usr/bin/env bash
here=${0%/*}
relay() {
  local LC_ALL=C
  while read -r _ length && read -r _ && IFS= read -r -N "${length%$'\r'}" frame; do
    printf '%s\n' "$frame" >> "$here/frames"
    if [[ -e $here/withheld && $frame == *session.resume* && $frame == *"$(<"$here/withheld")"* ]]; then
      echo $$ >> "$here/stuck"
      continue
    fi
    printf 'Content-Length: %d\r\n\r\n%s' "${#frame}" "$frame"
  done
}
exec 'RUNTIME' "$@" < <(relay 2>&-)
"#;

pub struct Tap {
    folder: PathBuf,
}

impl Tap {
    pub fn install(site: &mut Site) -> Self {
        let script = SCRIPT.replace("RUNTIME", runtime_path().to_str().unwrap());
        let program = site.program("tap/runtime", &script);
        site.reconfigure(json!({ "runtime": { "path": program } }));
        Self { folder: site.path("tap") }
    }

    /// Every frame sent to any runtime so far, one a line.
    pub fn frames(&self) -> String {
        fs::read_to_string(self.folder.join("frames")).unwrap_or_default()
    }

    /// The parameters of each call to `method`.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        let frames = self.frames();
        frames
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|frame| frame["method"] == method)
            .map(|mut frame| frame["params"].take())
            .collect()
    }

    /// From now on, a resume of this session never reaches the runtime, and so never ends.
    pub fn withhold_resumes_of(&self, runtime_session: &str) {
        fs::write(self.folder.join("withheld"), runtime_session).unwrap();
    }

    /// Waits for the withheld resume at `index`, and returns the process that it was meant for.
    pub async fn stuck_process(&self, index: usize) -> u32 {
        eventually("a resume to withhold", async || {
            fs::read_to_string(self.folder.join("stuck")).ok()?.lines().nth(index)?.parse().ok()
        })
        .await
    }
}
