//! The patch format that OpenAI's models are trained on: parsing it, and applying it to bytes.

use std::borrow::Cow;
use std::io;
use std::iter::{Peekable, zip};

use super::{BOM, ending_at, without_ending};
use crate::tools::blocking::Stop;

/// Each line of a file costs memory while it is patched.
const MOST_LINES: usize = 1_000_000;

pub struct Section<'a> {
    pub path: &'a str,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    Add(String),
    Delete,
    Update { move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

#[derive(Default)]
pub struct Hunk<'a> {
    /// Lines to pass first, such as a function's signature.
    anchors: Vec<&'a str>,
    lines: Vec<Line<'a>>,
    at_end: bool,
}

#[derive(Clone, Copy)]
enum Line<'a> {
    Keep(&'a str),
    Remove(&'a str),
    Add(&'a str),
}

pub fn parse(patch: &str) -> Result<Vec<Section<'_>>, String> {
    let body = patch.trim().strip_prefix("*** Begin Patch").and_then(|rest| rest.strip_suffix("*** End Patch"));
    let body = body.ok_or("A patch starts with `*** Begin Patch` and ends with `*** End Patch`.")?;
    let (mut lines, mut sections) = (body.trim_start().lines().peekable(), Vec::new());
    while let Some(header) = lines.next() {
        let (path, action) = match header.split_once(':') {
            Some(("*** Add File", path)) => {
                let added = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('+')));
                (path, Action::Add(added.flat_map(|line| [&line[1..], "\n"]).collect()))
            }
            Some(("*** Delete File", path)) => (path, Action::Delete),
            Some(("*** Update File", path)) => {
                let move_to = lines.next_if_map(|line| line.strip_prefix("*** Move to:").ok_or(line)).map(str::trim);
                let hunks = parse_hunks(&mut lines);
                if hunks.iter().any(|hunk| hunk.lines.is_empty()) || hunks.is_empty() && move_to.is_none() {
                    return Err(format!("`{header}` has an empty hunk. Start each line with a space, - or +."));
                }
                (path, Action::Update { move_to, hunks })
            }
            _ if header.trim().is_empty() => continue,
            _ => {
                return Err(format!(
                    "Unexpected line in the patch: {header:?}. Give a `*** Add File:`, `*** Update File:` or \
                     `*** Delete File:` header, or start the line with + (or, in a hunk, a space or -)."
                ));
            }
        };
        sections.push(Section { path: path.trim(), action });
    }
    Ok(sections)
}

fn parse_hunks<'a>(lines: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<Hunk<'a>> {
    let mut hunks = Vec::new();
    loop {
        let (mut hunk, mut marked) = (Hunk::default(), false);
        while let Some(anchor) = lines.next_if_map(|line| line.strip_prefix("@@").ok_or(line)) {
            // A unified diff's line numbers are not an anchor.
            let numbers = anchor.strip_prefix(" -").and_then(|rest| rest.split_once("@@"));
            hunk.anchors.extend(Some(anchor.trim()).filter(|anchor| !anchor.is_empty() && numbers.is_none()));
            marked = true;
        }
        let mut blanks = 0;
        while let Some(line) = lines.next_if(|line| line.is_empty() || line.starts_with([' ', '-', '+'])) {
            blanks = if line.is_empty() { blanks + 1 } else { 0 };
            hunk.lines.push(match line.split_at_checked(1).unwrap_or_default() {
                ("-", text) => Line::Remove(text),
                ("+", text) => Line::Add(text),
                (_, text) => Line::Keep(text),
            });
        }
        // A bare empty line is context inside a hunk, and only spacing after it.
        hunk.lines.truncate(hunk.lines.len() - blanks);
        hunk.at_end = lines.next_if(|line| line.trim_end() == "*** End of File").is_some();
        if hunk.lines.is_empty() && !marked {
            return hunks;
        }
        hunks.push(hunk);
    }
}

/// Lines that are not removed keep their bytes, and a file that did not end with a line end still does not.
pub fn apply(content: &[u8], hunks: &[Hunk], stop: &Stop) -> io::Result<Vec<u8>> {
    let body = content.strip_prefix(BOM).unwrap_or(content);
    if memchr::memchr_iter(b'\n', body).count() > MOST_LINES {
        return Err(io::Error::other("it has over a million lines. Use edit"));
    }
    let unended = !body.is_empty() && !body.ends_with(b"\n");
    let ended = [body, if unended { ending_at(body, body.len()).as_bytes() } else { b"" }].concat();
    let lines: Vec<_> = ended.split_inclusive(|byte| *byte == b'\n').collect();
    let shown: Vec<_> = lines.iter().map(|line| String::from_utf8_lossy(without_ending(line))).collect();

    let (mut patched, mut next) = (content[..content.len() - body.len()].to_vec(), 0);
    for (number, hunk) in zip(1.., hunks) {
        let start = hunk.locate(&shown, next, stop).map_err(|why| io::Error::other(format!("hunk {number} {why}")))?;
        patched.extend(lines[next..start].concat());
        next = start;
        let mut ending = lines.get(start).or(lines.last()).map_or("\n", |line| ending_at(line, 0));
        for line in &hunk.lines {
            if let Line::Add(text) = line {
                patched.extend([text, ending].concat().bytes());
                continue;
            }
            if let Line::Keep(_) = line {
                patched.extend(lines[next]);
            }
            ending = ending_at(lines[next], 0);
            next += 1;
        }
    }
    patched.extend(lines[next..].concat());
    if unended {
        patched.truncate(without_ending(&patched).len());
    }
    Ok(patched)
}

impl Hunk<'_> {
    /// The line where this hunk starts, at or after `from`.
    fn locate(&self, file: &[Cow<str>], mut from: usize, stop: &Stop) -> io::Result<usize> {
        let refuse = |why: &str| io::Error::other(why);
        for (index, anchor) in self.anchors.iter().enumerate() {
            from += usize::from(index > 0);
            let mut ahead = file[from..].iter();
            let whole = ahead.clone().position(|line| line.trim() == *anchor);
            from += (whole.or_else(|| ahead.position(|line| line.contains(anchor))))
                .ok_or_else(|| refuse("has an @@ line that is not in the file after the hunk before. Use a bare @@"))?;
        }
        let old = self.lines.iter().filter_map(|line| match *line {
            Line::Keep(text) | Line::Remove(text) => Some(text),
            Line::Add(_) => None,
        });
        let old: Vec<_> = old.collect();
        if old.is_empty() {
            return Ok(if self.anchors.is_empty() || self.at_end { file.len() } else { from + 1 });
        }
        if self.at_end {
            from = from.max(file.len().saturating_sub(old.len()));
        }
        // Models misquote white space more than anything else.
        for tidy in [|text| text, str::trim_end, str::trim] as [fn(&str) -> &str; 3] {
            let mut found = zip(from.., file[from..].windows(old.len()))
                .take_while(|_| stop.check().is_ok())
                .filter(|(_, window)| zip(*window, &old).all(|(line, quoted)| tidy(line) == tidy(quoted)));
            if let Some((start, _)) = found.next() {
                if self.anchors.is_empty() && found.next().is_some() {
                    return Err(refuse("matches in more than one place. Add context lines, or an @@ line"));
                }
                return Ok(start);
            }
        }
        Err(refuse("does not match. Read the file, copy its lines exactly, and keep hunks in the file's order"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn update(content: &[u8], hunks: &str) -> Result<Vec<u8>, String> {
        let patch = format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch");
        let Action::Update { hunks, .. } = &parse(&patch)?[0].action else { panic!("not an update") };
        apply(content, hunks, &Stop::default()).map_err(|error| error.to_string())
    }

    #[test]
    fn hunks_land_where_they_say() {
        let cases: [(&[u8], &str, &[u8]); 8] = [
            (b"fn a\n x\nfn b\n x\n", "@@ fn b\n- x\n+ y", b"fn a\n x\nfn b\n y\n"),
            (b"fn a\n x\n", "@@ fn a\n+ w", b"fn a\n w\n x\n"),
            (b"x\nx\n", "-x\n+y\n*** End of File", b"x\ny\n"),
            (b"a\r\nb", "@@\n+c", b"a\r\nb\r\nc"),
            (b"", "+a", b"a\n"),
            (b"\ta \n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n", b"\ta \n\nc\n"),
            (b"caf\xe9\nb\n", " caf\u{fffd}\n-b", b"caf\xe9\n"),
            (b"a\nb\nc\n", "-a\n@@\n-c\n+d", b"b\nd\n"),
        ];
        for (before, hunks, after) in cases {
            assert_eq!(update(before, hunks).as_deref(), Ok(after), "{hunks}");
        }
    }

    #[test]
    fn a_doubtful_hunk_is_refused() {
        let cases = [
            ("-x", "more than one"),
            ("-z", "not match"),
            ("@@ z\n-x", "@@ line"),
            ("@@", "empty"),
            ("-x\ny", "\"y\""),
        ];
        for (hunks, why) in cases {
            assert!(update(b"x\nx\n", hunks).unwrap_err().contains(why), "{hunks}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_diff_turns_one_file_into_the_other(diff in prop::collection::vec("[ +-][abé ]{0,3}", 1..12)) {
            let side = |without| {
                let lines = diff.iter().filter(|line| !line.starts_with(without)).map(|line| format!("{}\r\n", &line[1..]));
                format!("\u{feff}top\r\n{}", lines.collect::<String>()).into_bytes()
            };
            prop_assert_eq!(update(&side('+'), &diff.join("\n").replacen("", " top\n", 1)), Ok(side('-')));
        }

        #[test]
        fn any_hunks_apply_or_say_why_not(file in "[ab\r\n]{0,12}", hunks in "((@@ ?|[ +é-])[ab]?\n|\\*\\*\\* End of File\n){0,8}") {
            if let Err(why) = update(file.as_bytes(), &hunks) {
                prop_assert!(why.contains("hunk"), "{why}");
            }
        }

        #[test]
        fn a_damaged_patch_changes_only_the_lines_that_it_marks(patch in crate::mutated([
            "*** Begin Patch\n*** Add File: n\n+é\n*** Update File: f\n*** Move to: g\n@@ a\n@@ b\n-c\n+x\n\n@@\n d\n+y\n\
             *** End of File\n*** Delete File: o\n*** End Patch",
        ])) {
            for Section { action, .. } in parse(&patch).into_iter().flatten() {
                let Action::Update { hunks, .. } = action else { continue };
                let Ok(patched) = apply(b"a\nb\nc\nd\n", &hunks, &Stop::default()) else { continue };
                let count = |wanted: fn(&&Line) -> bool| hunks.iter().flat_map(|hunk| &hunk.lines).filter(wanted).count();
                let expected = 4 + count(|line| matches!(line, Line::Add(_))) - count(|line| matches!(line, Line::Remove(_)));
                prop_assert_eq!(memchr::memchr_iter(b'\n', &patched).count(), expected);
            }
        }
    }
}
