//! The content of turns' attachments.

use rusqlite::Connection;

use super::Tx;
use super::columns::{Fetch, Json};
use crate::error::Result;
use crate::records::{Attachment, AttachmentLabel, TurnId};

pub(super) fn add(tx: &Tx, turn: &TurnId, attachments: &[Attachment]) -> Result<()> {
    if attachments.is_empty() {
        return Ok(());
    }
    let labels: Vec<_> = attachments.iter().map(|attachment| &attachment.label).collect();
    tx.run("UPDATE turns SET attachments = ? WHERE id = ?", (Json(labels), turn))?;
    attachments.iter().try_for_each(|Attachment { content, .. }| {
        tx.run("INSERT INTO attachments (turn_id, content) VALUES (?, ?)", (turn, &content[..])).map(drop)
    })
}

pub fn load(connection: &Connection, turn: &TurnId, labels: Vec<AttachmentLabel>) -> Result<Vec<Attachment>> {
    let sql = "SELECT content FROM attachments WHERE turn_id = ? ORDER BY ordinal";
    let contents = connection.all(sql, [turn], |row| row.get::<_, Vec<u8>>(0))?;
    Ok(labels.into_iter().zip(contents).map(|(label, content)| Attachment { label, content: content.into() }).collect())
}
