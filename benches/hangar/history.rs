//! A Hangar with a past: a few real sessions, and many copies of one, written straight into its database.

use std::path::Path;

use rusqlite::Connection;
use serde_json::json;

use crate::rig::{Rig, Side};
use crate::service::Service;

const TURNS_EACH: usize = 5;
const REAL_SESSIONS: usize = 20;

pub struct Seeded {
    pub hangar: Service,
    /// Sessions that the runtime can resume, older than all the copies.
    pub real: Vec<String>,
    /// The tokens of the person whose sessions these are, and of one who has none.
    pub member: String,
    pub newcomer: String,
}

impl Seeded {
    /// 100,000 sessions, with a million messages.
    pub async fn large(rig: &Rig) -> Self {
        Self::new(rig, 100_000).await
    }

    pub async fn new(rig: &Rig, copies: u32) -> Self {
        let hangar = rig
            .hangar_with(json!({ "gateway": { "roles": { "member": { "scopes": ["operator.sessions.write"] } } } }))
            .await;
        let mut real = Vec::new();
        for _ in 0..REAL_SESSIONS {
            let session = hangar.session().await;
            for _ in 0..TURNS_EACH {
                hangar.turn(&session).await;
            }
            real.push(session);
        }
        let person = async |name| hangar.post("/v1/users", json!({ "name": name, "role": "member" })).await;
        let (member, newcomer) = (person("member").await, person("newcomer").await);
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_else(|| panic!("{member}")).to_owned();

        let folder = hangar.stop().await;
        copy(&folder.path().join("state/hangar.db"), &real[0], copies, &text(&member["id"])).unwrap();
        let hangar = Service::start_in(folder).await;
        Self { hangar, real, member: text(&member["token"]), newcomer: text(&newcomer["token"]) }
    }
}

/// Copy `n` has the id `copy-n`, and its messages end with `ticket-n.`
fn copy(database: &Path, session: &str, copies: u32, owner: &str) -> rusqlite::Result<()> {
    let connection = Connection::open(database)?;
    connection.execute_batch("PRAGMA cache_size = -1000000; BEGIN")?;
    for (table, key) in [("sessions", "id"), ("turns", "session_id"), ("events", "session_id"), ("usage", "id")] {
        let mut columns = connection.prepare("SELECT name FROM pragma_table_info(?) WHERE name != 'ordinal'")?;
        let columns: Vec<String> = columns.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let value = |column: &String| match column.as_str() {
            column if column == key => "'copy-' || n".into(),
            "id" | "turn_id" => format!("n || {column}"),
            "created_by" => format!("'{owner}'"),
            "workspace_path" => "workspace_path || n".into(),
            "content" => "content || ' This is about ticket-' || n || '.'".into(),
            _ => column.clone(),
        };
        let values: Vec<_> = columns.iter().map(value).collect();
        let sql = format!(
            "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?2),
                  original AS MATERIALIZED (SELECT * FROM {table} WHERE {key} = ?1 ORDER BY ordinal)
             INSERT INTO {table} ({}) SELECT {} FROM copies CROSS JOIN original",
            columns.join(", "),
            values.join(", ")
        );
        connection.execute(&sql, (session, copies))?;
    }
    connection.execute_batch(
        "UPDATE sessions SET created_by = (SELECT created_by FROM sessions WHERE id = 'copy-1');
         INSERT INTO search (rowid, content) SELECT ordinal, content FROM events
             WHERE content IS NOT NULL AND ordinal > (SELECT ordinal FROM search_progress);
         UPDATE search_progress SET ordinal = (SELECT max(ordinal) FROM events);
         COMMIT",
    )
}
