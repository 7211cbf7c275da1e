//! Identifiers, each a type of its own so that one cannot stand in for another.

use std::fmt;
use std::sync::Arc;

use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident $(, $prefix:literal)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, ToSchema)]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl $name {
            $(
                /// Starts with the time, so that new rows land together in an index.
                pub fn generate() -> Self {
                    Self(format!("{}{}", $prefix, Uuid::now_v7().simple()).into())
                }
            )?

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok(self.as_str().into())
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str().map(Self::from)
            }
        }
    };
}

identifier!(SessionId, "ses_");
identifier!(TurnId, "turn_");
identifier!(ConnectionId, "conn_");
identifier!(UserId, "user_");
identifier!(TokenId, "tok_");
identifier!(WaitId, "wait_");
identifier!(RuleId, "rule_");
identifier!(PublicationId, "pub_");
identifier!(DeliveryId, "msg_");
identifier!(ErrandId, "errand_");
identifier!(
    /// A key of `agents.entries`, or `main`.
    AgentId
);
identifier!(
    /// The runtime's name for a conversation. A session can be bound to a new one.
    RuntimeSessionId
);

impl RuntimeSessionId {
    pub fn generate() -> Self {
        Self(Uuid::new_v4().to_string().into())
    }
}

impl TokenId {
    /// Stands in for a token where a webhook acts for a person. Nobody can present it.
    pub fn relayed(person: &UserId) -> Self {
        Self(format!("webhook:{person}").into())
    }

    pub fn relayed_for(&self) -> Option<UserId> {
        self.0.strip_prefix("webhook:").map(UserId::from)
    }
}

impl AgentId {
    pub fn main() -> Self {
        "main".into()
    }
}
