//! `grep`: finds lines by content, with ripgrep's own searcher.

use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::Path;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use serde::Deserialize;
use serde_json::json;

use super::jail::Jail;
use super::search::{Entry, Findings, Search};
use super::{FileTool, Viewer, without_ending};
use crate::beneath::open_file;
use crate::secret::Secrets;
use crate::tools::excerpt::window;
use crate::tools::{Effect, Group, ToolResult, ToolSpec};

/// For each thread: the longest line that can be searched, and the largest compiled pattern.
const MEMORY: usize = 8 << 20;
const SHOWN_BYTES: usize = 400;
const MOST_CONTEXT: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
    files_only: Option<bool>,
    limit: Option<NonZeroUsize>,
}

pub(super) fn tool() -> FileTool {
    let description = "Search files for a regular expression (ripgrep syntax, within one line). \
                       Returns path:line:text. Obeys .gitignore and skips binary files.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "pattern": { "type": "string" },
            "path": { "type": "string", "description": "File or folder" },
            "glob": { "type": "string", "description": "Only these files, such as *.rs" },
            "ignoreCase": { "type": "boolean" },
            "context": { "type": "integer", "description": "Lines around each match" },
            "filesOnly": { "type": "boolean" },
            "limit": { "type": "integer", "description": "Lines to return, 200 by default" },
        },
        "required": ["pattern"],
    });
    FileTool::new(ToolSpec::new("grep", Group::Fs, Effect::Reads, description, parameters), work)
}

fn work(jail: &Jail, viewer: &Viewer, given: Arguments) -> ToolResult {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(given.ignore_case == Some(true))
        .multi_line(true)
        .crlf(true)
        .size_limit(MEMORY)
        .dfa_size_limit(MEMORY)
        .build(&given.pattern)
        .map_err(|error| {
            format!("Bad pattern: {error}\nPut a backslash before punctuation that is meant literally.")
        })?;
    let files_only = given.files_only == Some(true);
    let context = given.context.filter(|_| !files_only).unwrap_or(0).min(MOST_CONTEXT);
    let mut searchers = SearcherBuilder::new();
    searchers
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MEMORY))
        .before_context(context)
        .after_context(context);

    Search { jail, path: given.path.as_deref(), glob: given.glob.as_deref(), limit: given.limit }.run(|| {
        let (matcher, mut searcher) = (matcher.clone(), searchers.build());
        move |entry: Entry, findings: &mut Findings| {
            let (file, metadata) = open_file(entry.folder, entry.name)?;
            let lines = Lines { path: entry.path, matcher: &matcher, secrets: &viewer.secrets, files_only, findings };
            // Knowing the length saves the read that would find the end. The buffer saves the one that looks for a BOM.
            let reader = io::BufReader::new(jail.stop.watch(file.take(metadata.len())));
            searcher.search_reader(&matcher, reader, lines)
        }
    })
}

/// Takes one file's matches.
struct Lines<'a> {
    path: &'a Path,
    matcher: &'a RegexMatcher,
    secrets: &'a Secrets,
    files_only: bool,
    findings: &'a mut Findings,
}

impl Lines<'_> {
    /// A long line is shown around its first match. Returns whether to go on.
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> bool {
        let mut text = self.secrets.mask(String::from_utf8_lossy(without_ending(line)).into_owned());
        if text.len() > SHOWN_BYTES {
            let found = self.matcher.find(text.as_bytes()).ok().flatten();
            let start = found.map_or(0, |found| found.start().saturating_sub(SHOWN_BYTES / 4));
            let dots = |cut| if cut { "…" } else { "" };
            let (before, after) = (dots(start > 0), dots(start + SHOWN_BYTES < text.len()));
            text = [before, window(&text, start, SHOWN_BYTES), after].concat();
        }
        self.findings.add(format!("{}{mark}{}{mark}{text}", self.path.display(), number.unwrap_or_default()));
        !self.findings.is_full()
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        if self.files_only {
            self.findings.add(self.path.display().to_string());
            return Ok(false);
        }
        Ok(self.add(':', line.line_number(), line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.add('-', line.line_number(), line.bytes()))
    }
}
