//! What a turn's request may choose about its model and credential.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::secret::Secret;
use crate::vault::Sealed;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReasoningEffort {
    Low,
    Medium,
    High,
    Xhigh,
}

/// A secret in a request. It serialises as its fingerprint, which is all that an idempotency key needs.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[schema(value_type = String, format = Password)]
pub struct GivenSecret(pub Secret);

impl Serialize for GivenSecret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.fingerprint().serialize(serializer)
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum ModelRequest {
    /// `provider/id`.
    Name(String),
    Object(Box<ModelObject>),
}

/// A model with its provider's settings, over those configured. For administrators only.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelObject {
    pub provider: String,
    pub id: String,
    pub api: Option<String>,
    pub base_url: Option<GivenSecret>,
    pub headers: Option<BTreeMap<String, GivenSecret>>,
    pub auth_header: Option<bool>,
}

/// serde's own way with an untagged enum cannot say which field is wrong.
impl<'de> Deserialize<'de> for ModelRequest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        // serde quotes a misplaced string, which may be a header's secret.
        let unquoted = |error: serde_json::Error| match error.to_string().rsplit_once("\", expected ") {
            Some((_, expected)) => Error::custom(format!("a field is a string, where {expected} is expected")),
            None => Error::custom(error),
        };
        match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Self::Name(name)),
            object @ Value::Object(_) => serde_json::from_value(object).map(Self::Object).map_err(unquoted),
            _ => Err(Error::custom("expected `provider/id` or an object")),
        }
    }
}

/// The Copilot token that came with a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnToken {
    pub token: Sealed,
    pub profile_id: String,
    pub profile_version: String,
}

impl TurnToken {
    pub const PURPOSE: &str = "the turn's `gitHubToken`";
}
