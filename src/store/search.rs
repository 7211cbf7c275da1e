//! Full-text search of transcripts.

use rusqlite::Connection;

use super::Tx;
use super::columns::{Fetch, Json};
use super::paging::page;
use crate::error::Result;
use crate::records::{Page, Paging, SearchHit, SessionId, UserId};

/// Little enough that a turn's write never waits long behind the index.
const BYTES_INDEXED_AT_ONCE: usize = 128 << 10;
const EXCERPT_BYTES: usize = 240;

/// The last event that the index has seen, and the last that there is.
pub fn progress(connection: &Connection) -> Result<(i64, i64)> {
    let newest = connection.value("SELECT coalesce(max(ordinal), 0) FROM events", [])?;
    Ok((connection.value("SELECT ordinal FROM search_progress", [])?, newest))
}

/// Indexes the next messages, and returns the last event that it took, if there was one.
pub fn advance(tx: &mut Tx) -> Result<Option<i64>> {
    let mut statement = tx.prepare_cached(
        "SELECT ordinal, content FROM events WHERE ordinal > (SELECT ordinal FROM search_progress) LIMIT 1000",
    )?;
    let mut rows = statement.query([])?;
    let (mut bytes, mut reached) = (0, None::<i64>);
    while bytes < BYTES_INDEXED_AT_ONCE
        && let Some(row) = rows.next()?
    {
        reached = row.get(0)?;
        if let Some(content) = row.get::<_, Option<String>>(1)? {
            bytes += content.len();
            // The tokenizer would stop at a NUL.
            tx.run("INSERT INTO search (rowid, content) VALUES (?, ?)", (reached, content.replace('\0', " ")))?;
        }
    }
    tx.run("UPDATE search_progress SET ordinal = coalesce(?, ordinal)", [reached]).map(|_| reached)
}

pub(super) fn forget(tx: &Tx, events: &[i64]) -> Result<()> {
    tx.run("DELETE FROM search WHERE rowid IN (SELECT value FROM json_each(?))", [Json(events)]).map(drop)
}

/// Messages that contain every word of the query, newest first. No character in it has a special meaning.
pub fn find(
    connection: &Connection,
    query: &str,
    session: Option<&SessionId>,
    viewer: Option<&UserId>,
    paging: Paging,
) -> Result<Page<SearchHit>> {
    let words: Vec<_> = query.split(|c: char| c.is_whitespace() || c == '\0').filter(|word| !word.is_empty()).collect();
    // A word shorter than a trigram is not in the index, and is looked for in the text itself.
    let (indexed, short): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.chars().count() >= 3);
    let phrases: Vec<_> = indexed.iter().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect();
    let (source, cursor, matches) = match phrases.is_empty() {
        true => ("events", "events.ordinal", "?1 = ''"),
        false => ("search CROSS JOIN events ON events.ordinal = search.rowid", "search.rowid", "search MATCH ?1"),
    };
    let visible = super::sessions::visible("sessions.id", viewer, "?5");
    let within = if session.is_some() { "session_id = ?3" } else { "?3 IS NULL" };
    let sql = format!(
        "SELECT {cursor}, session_id, seq, turn_id, role, events.content
         FROM {source} CROSS JOIN sessions ON sessions.id = session_id
         WHERE {matches} AND {cursor} BETWEEN ?6 AND ?2 AND kind = 'message' AND NOT deleting AND {within} AND {visible}
           AND NOT EXISTS (SELECT 1 FROM json_each(?4) WHERE NOT instr(lower(events.content), lower(value)))
         ORDER BY {cursor} DESC"
    );
    let (first, last) = span(connection, session, viewer)?;
    let last = paging.after.map_or(last, |after| last.min(after.saturating_sub(1)));
    if last == 0 {
        return Ok(Page { items: Vec::new(), next: None });
    }
    let params = (phrases.join(" "), last, session, Json(short), viewer, first);
    page(connection, &sql, params, paging, |row| {
        let excerpt = excerpt(row.get_ref(5)?.as_str()?, words.first().unwrap_or(&""));
        Ok(SearchHit { session_id: row.get(1)?, seq: row.get(2)?, turn_id: row.get(3)?, role: row.get(4)?, excerpt })
    })
}

/// The first and last event that a search can find.
fn span(connection: &Connection, session: Option<&SessionId>, viewer: Option<&UserId>) -> Result<(i64, i64)> {
    let sessions = match (session, viewer) {
        (Some(session), _) => Some(vec![session.clone()]),
        (None, Some(viewer)) => super::sessions::few_visible(connection, viewer)?,
        (None, None) => None,
    };
    let Some(sessions) = sessions else { return Ok((0, i64::MAX)) };
    let sql = "SELECT coalesce(min((SELECT ordinal FROM events WHERE session_id = value ORDER BY seq LIMIT 1)), 0),
                      coalesce(max((SELECT ordinal FROM events WHERE session_id = value ORDER BY seq DESC LIMIT 1)), 0)
               FROM json_each(?)";
    Ok(connection.prepare_cached(sql)?.query_row([Json(sessions)], |row| Ok((row.get(0)?, row.get(1)?)))?)
}

fn excerpt(content: &str, word: &str) -> String {
    let found = content.to_lowercase().find(&word.to_lowercase()).unwrap_or(0);
    // A letter's lower case may be longer or shorter than the letter.
    let mut places = content
        .char_indices()
        .flat_map(|(at, letter)| std::iter::repeat_n(at, letter.to_lowercase().map(char::len_utf8).sum()));
    let found = places.nth(found).unwrap_or(0);
    let start = content.floor_char_boundary(found.saturating_sub(EXCERPT_BYTES / 3));
    content[start..content.floor_char_boundary(start + EXCERPT_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Role, Utterance};
    use crate::store::{Writer, sessions, transcript};

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 48, ..crate::seeded() })]

        #[test]
        fn a_message_is_found_by_its_own_words_and_shown_around_them(
            before in "[aİ\u{212a} ]{0,300}",
            words in crate::mutated(["a \"b c\" NOT d* (e) ^f:g", "日本語 é", "-- ' \\ %_"]),
        ) {
            let (mut writer, _folder) = Writer::scratch();
            let (content, query) = (format!("{before} needle {words}"), format!("NEEDLE {words}"));
            let found = writer.write(move |tx| {
                let message = Utterance { turn: "t".into(), role: Role::User, content: content.into(), origin: "o".into() };
                let session = sessions::for_tests(tx)?;
                transcript::append(tx, &session, &message)?;
                advance(tx)?;
                assert!(find(tx, &format!("{query} haystack"), None, None, Paging::default())?.items.is_empty());
                find(tx, &query, None, None, Paging::default())
            });
            assert!(found.unwrap().items[0].excerpt.contains("needle"));
        }
    }
}
