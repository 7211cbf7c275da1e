//! The `retention` section: how long idle sessions and unused mirrors are kept. By default, for ever.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Retention {
    /// A session is deleted after this long without a turn or a publication, unless it holds unpublished work.
    pub session_days: Option<Days>,
    /// A mirror is removed after this long without a checkout.
    pub mirror_days: Option<Days>,
}

/// A length of time, written as a number of days that may have a fraction.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Days(pub Duration);

impl TryFrom<f64> for Days {
    type Error = &'static str;

    fn try_from(days: f64) -> Result<Self, Self::Error> {
        // Elsewhere 0 often means "for ever", and here it would delete everything.
        match days > 0.0 && days <= 36_500.0 {
            true => Ok(Self(Duration::from_secs_f64(days * 86_400.0))),
            false => Err("expected a number of days above 0 and up to 36500; leave it out to keep everything"),
        }
    }
}
