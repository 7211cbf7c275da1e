//! Sessions as a person looks through them: a line for each, and a history that is read from its newest end.

use rusqlite::{Connection, Row};

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use super::sessions;
use crate::error::Result;
use crate::records::{HistoryEntry, Page, Paging, SessionId, SessionSummary, UserId};

const SUMMARIES: &str = "
    SELECT * FROM (
        SELECT sessions.*,
            coalesce(nullif(title, ''), (SELECT substr(prompt, 1, 200) FROM turns
                WHERE session_id = sessions.id AND kind = 'prompt' ORDER BY ordinal)) AS label,
            coalesce(
                (SELECT status FROM turns INDEXED BY turns_open WHERE session_id = sessions.id AND NOT mirrored
                    AND finished_at IS NULL AND kind != 'side_question' ORDER BY status = 'queued', ordinal),
                (SELECT status FROM turns WHERE session_id = sessions.id AND kind = 'prompt' ORDER BY ordinal DESC)
            ) AS status,
            (SELECT created_at FROM events WHERE session_id = sessions.id ORDER BY seq DESC) AS active_at
        FROM sessions WHERE NOT deleting) AS sessions";

fn read(row: &Row) -> rusqlite::Result<SessionSummary> {
    let session = sessions::read(row)?;
    let active_at = row.get::<_, Option<Time>>("active_at")?.map_or(session.created_at, |time| time.0);
    Ok(SessionSummary { session, label: row.get("label")?, status: row.get("status")?, active_at })
}

pub fn summary(connection: &Connection, id: &SessionId) -> Result<SessionSummary> {
    connection.first(&format!("{SUMMARIES} WHERE id = ?"), [id], read)?.ok_or_else(|| sessions::missing(id))
}

/// Newest first, of those whose label or repository contains the text.
pub fn summaries(
    connection: &Connection,
    text: &str,
    viewer: Option<&UserId>,
    paging: Paging,
) -> Result<Page<SessionSummary>> {
    let few = viewer.map(|viewer| sessions::few_visible(connection, viewer)).transpose()?.flatten();
    let among = match few {
        Some(_) => "ordinal IN (SELECT ordinal FROM json_each(?4) CROSS JOIN sessions ON sessions.id = value)",
        None => "?4 IS NULL",
    };
    let sql = format!(
        "{SUMMARIES} WHERE ordinal < ?1 AND {among} AND {}
         AND (?3 = '' OR instr(lower(concat(label, ' ', checkout ->> 'repository')), lower(?3))) ORDER BY ordinal DESC",
        sessions::visible("sessions.id", viewer, "?2")
    );
    page(connection, &sql, (paging.after.unwrap_or(i64::MAX), viewer, text, few.map(Json)), paging, read)
}

/// The events that follow `since`, newest first.
pub fn history(connection: &Connection, session: &SessionId, since: i64, paging: Paging) -> Result<Page<HistoryEntry>> {
    let sql = "SELECT seq, events.kind, events.created_at, data, role, turn_id, origin, content, attachments,
                      coalesce((SELECT name FROM users WHERE users.id = sender), sender) AS sender
               FROM events LEFT JOIN turns ON role = 'user' AND turns.id = turn_id
               WHERE events.session_id = ? AND seq > ? AND seq < ? ORDER BY seq DESC";
    page(connection, sql, (session, since, paging.after.unwrap_or(i64::MAX)), paging, |row| {
        let origin: Option<String> = row.get("origin")?;
        Ok(HistoryEntry {
            seq: row.get("seq")?,
            kind: row.get("kind")?,
            at: row.get::<_, Time>("created_at")?.0,
            data: row.get::<_, Option<Json<_>>>("data")?.map(|json| json.0).unwrap_or_default(),
            role: row.get("role")?,
            turn_id: row.get("turn_id")?,
            call_id: origin.and_then(|origin| Some(origin.rsplit_once(':')?.0.into())),
            content: row.get("content")?,
            sender: row.get("sender")?,
            attachments: row.get::<_, Option<Json<_>>>("attachments")?.map(|json| json.0).unwrap_or_default(),
        })
    })
}
