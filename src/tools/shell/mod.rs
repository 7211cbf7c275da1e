//! Decides, from a command line's text alone, whether it may run with nobody asked.

mod parse;
mod read_only;
#[cfg(test)]
mod tests;

use self::parse::Word;
use crate::config::CommandPattern;

/// Goes before a command line that runs unasked. It is one line, so that bash's line numbers stay right.
pub fn with_inert_git(line: &str) -> String {
    let code = include_str!("inert_git.bash").lines().map(str::trim).filter(|line| !line.starts_with('#'));
    code.chain([line]).collect::<Vec<_>>().join(" ")
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    ReadOnly,
    /// Some of its commands are on the allowlist, and the rest are read-only.
    Allowlisted,
    /// With the reason, as a sentence.
    Other(String),
}

pub fn classify(line: &str, allowlist: &[CommandPattern]) -> Verdict {
    let commands = match parse::commands(line) {
        Ok(commands) => commands,
        Err(part) => return Verdict::Other(format!("`{part:.80}` may write or run something.")),
    };
    let mut verdict = Verdict::ReadOnly;
    for command in commands {
        if allowlist.iter().any(|pattern| matches(pattern, &command.words)) {
            verdict = Verdict::Allowlisted;
        } else if !read_only::covers(&command.words) {
            return Verdict::Other(format!("`{:.80}` is neither known to be read-only nor allowlisted.", command.text));
        }
    }
    verdict
}

fn matches(pattern: &CommandPattern, words: &[Word]) -> bool {
    words.split_at_checked(pattern.words.len()).is_some_and(|(first, rest)| {
        first.iter().zip(&pattern.words).all(|(word, expected)| word.literal() == Some(expected))
            && (pattern.open_ended || rest.is_empty())
    })
}
