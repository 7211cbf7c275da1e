//! An entry in the audit log.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::UserId;

#[derive(Debug, Serialize, ToSchema)]
pub struct AuditEntry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: UserId,
    /// Such as `approval.decided`.
    pub action: String,
    pub details: Value,
}
