//! What `grep` and `glob` share: visiting files on several threads, with a bounded result in the walk's order.
//!
//! Batches are handed out in order, and each is finished. So when enough has been found, everything before it has
//! been visited too, and the result does not depend on which thread was quicker.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use cap_std::fs::Dir;
use globset::{GlobBuilder, GlobMatcher};
use parking_lot::Mutex;
use rustix::fs::FileType;

use super::jail::{At, Jail};
use super::walk::{Batch, Walk};
use crate::tools::excerpt::PAGE_BYTES;
use crate::tools::{ToolError, ToolResult};

const DEFAULT_LINES: usize = 200;
const MOST_LINES: usize = 2000;
const LONGEST_GLOB: usize = 1000;

static THREADS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, |n| n.get().min(8)));

pub struct Search<'a> {
    pub jail: &'a Jail,
    pub path: Option<&'a str>,
    pub glob: Option<&'a str>,
    pub limit: Option<NonZeroUsize>,
}

pub struct Entry<'a> {
    pub folder: &'a Dir,
    pub name: &'a OsStr,
    /// From the workspace.
    pub path: &'a Path,
}

/// What one batch has yielded.
pub struct Findings {
    lines: Vec<Finding>,
    limit: usize,
}

enum Finding {
    Line(String),
    Skipped(PathBuf),
}

impl Findings {
    pub fn add(&mut self, line: String) {
        self.lines.push(Finding::Line(line));
    }

    /// One line past the limit shows that there are more.
    pub fn is_full(&self) -> bool {
        self.lines.len() > self.limit
    }
}

impl Search<'_> {
    /// `visitor` makes each thread's own function. A file that it fails on is named in the result.
    pub fn run<V>(&self, visitor: impl Fn() -> V + Sync) -> ToolResult
    where
        V: FnMut(Entry, &mut Findings) -> io::Result<()>,
    {
        let path = self.path.unwrap_or(".");
        let start = self.jail.find(path)?;
        let base = if start.rest.is_empty() { &start.path } else { start.path.parent().unwrap_or(&start.path) };
        let filter = self.glob.filter(|glob| !glob.is_empty()).map(Filter::new).transpose()?;
        let limit = self.limit.map_or(DEFAULT_LINES, |limit| limit.get().min(MOST_LINES));
        let walk = Mutex::new(Walk::new(&start).at(path)?.enumerate());
        let (found, count) = (Mutex::new(BTreeMap::new()), AtomicUsize::new(0));

        let visit_batch = |Batch { folder, names }, visit: &mut V, findings: &mut Findings| {
            for name in &names {
                let path = folder.path.join(name);
                let wanted = !findings.is_full()
                    && filter.as_ref().is_none_or(|filter| filter.admits(&path, base))
                    && !folder.ignores(&path, FileType::RegularFile);
                if wanted && visit(Entry { folder: &folder.dir, name, path: &path }, findings).is_err() {
                    findings.lines.push(Finding::Skipped(path));
                }
            }
        };
        let work = || {
            let mut visit = visitor();
            while count.load(Ordering::Relaxed) <= limit && self.jail.stop.check().is_ok() {
                let Some((order, batch)) = walk.lock().next() else { break };
                let mut findings = Findings { lines: Vec::new(), limit };
                match batch {
                    Ok(batch) => visit_batch(batch, &mut visit, &mut findings),
                    Err(folder) => findings.lines.push(Finding::Skipped(folder)),
                }
                if !findings.lines.is_empty() {
                    count.fetch_add(findings.lines.len(), Ordering::Relaxed);
                    found.lock().insert(order, findings.lines);
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..*THREADS {
                scope.spawn(work);
            }
            work();
        });
        self.jail.stop.check().at(path)?;
        Ok(report(found.into_inner().into_values().flatten(), limit).into())
    }
}

fn report(findings: impl Iterator<Item = Finding>, limit: usize) -> String {
    let mut text = String::new();
    for (index, finding) in findings.enumerate() {
        let line = match finding {
            Finding::Line(line) => line,
            Finding::Skipped(path) => format!("[Skipped {}: unreadable, or too long a line.]", path.display()),
        };
        if index == limit || text.len() + line.len() > PAGE_BYTES {
            return format!("{text}[More follows these {index} lines. Narrow the pattern or path.]");
        }
        text.extend([&line, "\n"]);
    }
    if text.pop().is_some() { text } else { "No matches. Ignored files are skipped unless path names them.".into() }
}

/// A glob with no slash matches names at any depth, and one that starts with `!` excludes.
struct Filter {
    matcher: GlobMatcher,
    whole_path: bool,
    excludes: bool,
}

impl Filter {
    fn new(pattern: &str) -> Result<Self, ToolError> {
        // The parser recurses on braces, and the matcher panics if its expression is too large.
        if pattern.len() > LONGEST_GLOB || pattern.matches('{').count() > 20 {
            return Err("The glob is too long. Use a simpler one.".into());
        }
        let glob = pattern.strip_prefix('!').unwrap_or(pattern);
        if glob.starts_with('/') || glob.starts_with("../") {
            return Err("A glob is relative to path. Put the folder in path, and the rest in the glob.".into());
        }
        let built = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
        let matcher = built.map_err(|error| format!("Bad glob: {}.", error.kind()))?.compile_matcher();
        Ok(Self { matcher, whole_path: glob.contains('/'), excludes: pattern.starts_with('!') })
    }

    fn admits(&self, path: &Path, base: &Path) -> bool {
        let part = if self.whole_path { path.strip_prefix(base).ok() } else { path.file_name().map(Path::new) };
        part.is_some_and(|part| self.matcher.is_match(part)) != self.excludes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_glob_and_its_exclusion_part_the_files(glob in crate::mutated(["src/**/*.{rs,ts}", "./[!a-c]?.rs", "{a,{b,*}}", "\\*"])) {
            if let (Ok(wanted), Ok(unwanted), false) = (Filter::new(&glob), Filter::new(&format!("!{glob}")), glob.starts_with('!')) {
                for path in ["src/a/b.rs", "de.rs", "*"].map(Path::new) {
                    assert_ne!(wanted.admits(path, "".as_ref()), unwanted.admits(path, "".as_ref()));
                }
            }
        }
    }
}
