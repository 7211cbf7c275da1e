//! `edit`: replaces exact text in a file, and leaves every other byte as it was.

use std::io;
use std::iter::zip;

use memchr::memmem::{self, Finder};
use serde::Deserialize;
use serde_json::json;

use super::jail::{At, Jail, LastLink};
use super::{BOM, FileTool, Viewer, change, ending_at};
use crate::tools::{Effect, Group, ToolResult, ToolSpec};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arguments {
    path: String,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Occurrences {
    One,
    All,
}

pub(super) fn tool() -> FileTool {
    let description = "Replace oldText with newText in a file. oldText must match exactly, indentation included and \
                       without read's line numbers, and occur once unless replaceAll is true.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "path": { "type": "string" },
            "oldText": { "type": "string" },
            "newText": { "type": "string" },
            "replaceAll": { "type": "boolean" },
        },
        "required": ["path", "oldText", "newText"],
    });
    FileTool::new(ToolSpec::new("edit", Group::Fs, Effect::WritesFiles, description, parameters), work)
}

fn work(jail: &Jail, _: &Viewer, Arguments { path, old_text, new_text, replace_all }: Arguments) -> ToolResult {
    let place = jail.find_writable(&path, LastLink::Follow)?;
    let (content, metadata) = change::load(&place).at(&path)?;
    let wanted = if replace_all == Some(true) { Occurrences::All } else { Occurrences::One };
    let (edited, count) = substitute(&content, &old_text, &new_text, wanted).at(&path)?;
    change::replace(place, &edited, Some(&metadata), &jail.stop).at(&path)?;
    Ok(format!("Edited {path}: {count} replaced.").into())
}

/// Matches the text as `read` shows it, with no byte-order mark and with LF for CRLF.
fn substitute(content: &[u8], old: &str, new: &str, wanted: Occurrences) -> io::Result<(Vec<u8>, usize)> {
    let refuse = |why: &str| Err(io::Error::other(why));
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    if old.is_empty() {
        return refuse("oldText is empty. Quote the text to replace, or use write");
    }
    if old == new {
        return refuse("oldText and newText are the same, so nothing would change");
    }
    let (shown, finder) = (Shown::of(content), Finder::new(&old));
    let Some(first) = finder.find(&shown.text) else {
        return refuse("oldText was not found. Read the file, and copy the text exactly");
    };
    if wanted == Occurrences::One && finder.find(&shown.text[first + 1..]).is_some() {
        return refuse("oldText occurs more than once. Include more of the lines around it, or set replaceAll");
    }

    // What the two texts share at either end is only context, and keeps its own line ends.
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let head = zip(old, new).take_while(|(a, b)| a == b).count();
    let tail = zip(old[head..].iter().rev(), new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let lines: Vec<_> = new[head..new.len() - tail].split(|byte| *byte == b'\n').collect();

    let (mut edited, mut copied, mut count) = (Vec::with_capacity(content.len()), 0, 0);
    let (mut ending, mut line_end) = ("", 0);
    for found in finder.find_iter(&shown.text) {
        let start = shown.in_file(found + head);
        // Once for each line, so that many matches in one long line stay cheap.
        if start >= line_end {
            ending = ending_at(content, start);
            line_end = memchr::memchr(b'\n', &content[start..]).map_or(usize::MAX, |end| start + end + 1);
        }
        edited.extend(&content[copied..start]);
        edited.extend(lines.join(ending.as_bytes()));
        change::check_size(edited.len())?;
        copied = shown.in_file(found + old.len() - tail);
        count += 1;
    }
    edited.extend(&content[copied..]);
    Ok((edited, count))
}

struct Shown {
    text: Vec<u8>,
    mark: usize,
    /// Where `text` has an LF that stands for a CRLF.
    shortened: Vec<usize>,
}

impl Shown {
    fn of(content: &[u8]) -> Self {
        let body = content.strip_prefix(BOM).unwrap_or(content);
        let (mut text, mut shortened, mut copied) = (Vec::with_capacity(body.len()), Vec::new(), 0);
        for carriage_return in memmem::find_iter(body, "\r\n") {
            text.extend(&body[copied..carriage_return]);
            shortened.push(text.len());
            copied = carriage_return + 1;
        }
        text.extend(&body[copied..]);
        Self { text, mark: content.len() - body.len(), shortened }
    }

    fn in_file(&self, position: usize) -> usize {
        self.mark + position + self.shortened.partition_point(|at| *at < position)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn context_keeps_its_own_line_ends_and_a_new_line_takes_its_neighbours() {
        let (edited, _) = substitute(b"a\nb\r\nc\n\xff", "a\nb\nc", "a\nB\nB\nc", Occurrences::One).unwrap();
        assert_eq!(edited, b"a\nB\r\nB\r\nc\n\xff");
    }

    #[test]
    fn overlapping_matches_are_ambiguous_and_growth_is_bounded() {
        let refusal = |result: io::Result<_>| result.unwrap_err().to_string();
        assert!(refusal(substitute(b"aaa", "aa", "b", Occurrences::One)).contains("more than once"));
        let swollen = substitute(&[b'a'; 1 << 20], "a", &"b".repeat(1 << 20), Occurrences::All);
        assert!(refusal(swollen).contains("16 MiB"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_windows_file_is_edited_like_a_clean_one(text in "[aéè\n]{0,30}\n", old in "[aéè\n]{1,3}", new in "[aéè\n]{0,4}") {
            let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
            let edited = substitute(&windows(&text), &old, &new, Occurrences::All).ok();
            let expected = (windows(&text.replace(&old, &new)), text.matches(&old).count());
            prop_assert_eq!(edited, (old != new && text.contains(&old)).then_some(expected));
        }
    }
}
