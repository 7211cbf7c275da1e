//! Cuts a query's rows into pages, bounded in count and in bytes.

use rusqlite::{Connection, Params, Row};

use crate::error::Result;
use crate::records::{Page, Paging};

const PAGE_BYTES: usize = 8 << 20;

/// The query's first column is the cursor. It needs no `LIMIT`: rows are read only as they are wanted.
pub fn page<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    paging: Paging,
    mut read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Page<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    let columns = statement.column_count();
    let mut rows = statement.query(params)?;
    let (mut items, mut bytes, mut cursor) = (Vec::new(), 0, 0_i64);
    while let Some(row) = rows.next()? {
        if items.len() == paging.limit.0 as usize || bytes > PAGE_BYTES {
            return Ok(Page { items, next: Some(cursor.to_string()) });
        }
        bytes +=
            (0..columns).filter_map(|column| row.get_ref(column).ok()?.as_bytes().ok()).map(<[u8]>::len).sum::<usize>();
        cursor = row.get(0)?;
        items.push(read(row)?);
    }
    Ok(Page { items, next: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn following_the_cursor_gives_each_later_row_once(
            rows in proptest::collection::btree_set(-20..20_i64, 0..12),
            limit in 1..14_u32,
            start in proptest::prop_oneof![-21..21_i64, proptest::num::i64::ANY],
        ) {
            let (connection, sql) = (Connection::open_in_memory().unwrap(), "SELECT value FROM json_each(?) WHERE value > ?");
            let (mut after, mut seen) = (Some(start), Vec::<i64>::new());
            while after.is_some() {
                let paging = Paging { limit: crate::records::PageSize(limit), after };
                let found = page(&connection, sql, (serde_json::json!(rows), after), paging, |row| row.get::<_, i64>(0)).unwrap();
                assert!(found.items.len() <= limit as usize && (seen.is_empty() || !found.items.is_empty()));
                seen.extend(found.items);
                after = found.next.map(|next| next.parse().unwrap());
            }
            assert!(rows.into_iter().filter(|row| *row > start).eq(seen));
        }
    }
}
