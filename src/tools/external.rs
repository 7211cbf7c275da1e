//! What the operator's additions have in common: when they ask, and how much they may say.

use serde_json::Value;

use super::{Clearance, Remember};
use crate::secret::Secrets;

pub const RESULT_BYTES: usize = 48 << 10;

pub fn clearance(require_approval: bool, name: &str, arguments: &Value) -> Clearance {
    if !require_approval {
        return Clearance::Granted;
    }
    let remember = Remember::IfAlways { subject: format!("{name} {arguments}"), launcher: "external".into() };
    Clearance::Ask { reason: format!("The configuration requires approval for {name}."), remember }
}

pub fn clipped(text: String, secrets: &Secrets) -> String {
    if text.len() <= RESULT_BYTES {
        return text;
    }
    let masked = super::excerpt::mask_unfinished(text, secrets);
    let end = masked.floor_char_boundary(RESULT_BYTES);
    format!("{}\n[Cut at {} KiB. Ask for less.]", &masked[..end], RESULT_BYTES >> 10)
}
