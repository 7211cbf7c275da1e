//! `read`: one page of a text file, or an image.

use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroUsize;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::jail::{At, Jail};
use super::{BOM, FileTool, Viewer, is_binary, without_ending};
use crate::records::image_type;
use crate::secret::Secrets;
use crate::tools::excerpt::{PAGE_BYTES, mask_unfinished, window};
use crate::tools::{Effect, Group, Image, ToolOutput, ToolResult, ToolSpec};

const PAGE_LINES: usize = 2000;
const LINE_BYTES: usize = 8000;
/// 5 MB in base64, which is the least that the large providers accept.
const LARGEST_IMAGE: u64 = 3_750_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    limit: Option<NonZeroUsize>,
}

pub(super) fn tool() -> FileTool {
    let description = "Read a text file as numbered lines, or view an image. \
                       Paths in all file tools are relative to the workspace, and stay inside it.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "path": { "type": "string" },
            "offset": { "type": "integer", "description": "First line, from 1" },
            "limit": { "type": "integer", "description": "Lines to read, 2000 by default" },
        },
        "required": ["path"],
    });
    FileTool::new(ToolSpec::new("read", Group::Fs, Effect::Reads, description, parameters), work)
}

fn work(jail: &Jail, viewer: &Viewer, Arguments { path, offset, limit }: Arguments) -> ToolResult {
    let (file, metadata) = jail.find(&path)?.open().at(&path)?;
    let size = metadata.len();
    let mut reader = BufReader::with_capacity(64 << 10, jail.stop.watch(file.take(size)));
    let start = reader.fill_buf().at(&path)?;
    match image_type(start) {
        Some(_) if !viewer.sees_images => Err(format!("{path} is an image, which this model cannot see.").into()),
        Some(_) if size > LARGEST_IMAGE => {
            Err(format!("{path} is an image of {size} bytes. Shrink a copy to under {LARGEST_IMAGE}.").into())
        }
        Some(media_type) => {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).at(&path)?;
            let image = Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) };
            Ok(ToolOutput { text: format!("{path} ({media_type}, {size} bytes)"), images: vec![image] })
        }
        None if is_binary(start) => {
            Err(format!("{path} is binary or UTF-16 ({size} bytes). Inspect it with a command.").into())
        }
        None => {
            if start.starts_with(BOM) {
                reader.consume(BOM.len());
            }
            let (first, limit) = (offset.unwrap_or(1).max(1), limit.map_or(PAGE_LINES, NonZeroUsize::get));
            Ok(page(reader, first, limit, &viewer.secrets).at(&path)?.into())
        }
    }
}

fn page(mut reader: impl BufRead, first: usize, limit: usize, secrets: &Secrets) -> io::Result<String> {
    let (mut page, mut number) = (String::new(), 1);
    while !reader.fill_buf()?.is_empty() {
        if number < first {
            reader.skip_until(b'\n')?;
        } else {
            let line = next_line(&mut reader, secrets)?;
            if number - first == limit || page.len() + line.len() > PAGE_BYTES {
                return Ok(format!("{page}[More follows. Read on with offset {number}.]"));
            }
            page += &format!("{number}\t{line}\n");
        }
        number += 1;
    }
    match page.pop() {
        Some(_) => Ok(page),
        None if number == 1 => Ok("[The file is empty.]".into()),
        None => Err(io::Error::other(format!("it ends at line {}. Use a lower offset", number - 1))),
    }
}

/// Holds only the start of a long line in memory.
fn next_line(reader: &mut impl BufRead, secrets: &Secrets) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.take(2 * LINE_BYTES as u64).read_until(b'\n', &mut bytes)?;
    let unread = if bytes.ends_with(b"\n") { 0 } else { reader.skip_until(b'\n')? };
    let text = String::from_utf8_lossy(without_ending(&bytes)).into_owned();
    let text = if unread > 0 { mask_unfinished(text, secrets) } else { secrets.mask(text) };
    if unread == 0 && text.len() <= LINE_BYTES {
        return Ok(text);
    }
    let length = bytes.len() + unread;
    Ok(format!("{}… [Cut: this line has {length} bytes. Search it with grep.]", window(&text, 0, LINE_BYTES)))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn pages_hold_each_line_once(text in crate::mutated(["a\r\n\nb\n\r\né"]), limit in 1..4_usize) {
            let (lines, secrets) = (Vec::from_iter(text.lines().zip(1..).map(|(line, n)| format!("{n}\t{line}"))), Secrets::default());
            for (index, expected) in lines.chunks(limit).enumerate() {
                let next = (index + 1) * limit + 1;
                let more = (next <= lines.len()).then(|| format!("\n[More follows. Read on with offset {next}.]"));
                assert_eq!(page(text.as_bytes(), next - limit, limit, &secrets).unwrap(), expected.join("\n") + &more.unwrap_or_default());
            }
            assert_eq!(page(text.as_bytes(), lines.len() + 1, limit, &secrets).is_ok(), text.is_empty());
        }
    }
}
