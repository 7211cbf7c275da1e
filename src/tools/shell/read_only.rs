//! The commands that only read. Flags are listed by what is safe, so one that is new or abbreviated does not pass.

use super::parse::Word;

/// No argument makes one of these write a file or run a program. Bash's `printf` and `test` can do the latter.
const WITH_ANY_ARGUMENTS: &str = "basename cat cd cmp comm cut dirname du echo false grep head id ls nl pwd readlink \
    realpath stat tail tr true uname wc which whoami";

struct Flags {
    /// Letters that stand alone. Digits always may.
    letters: &'static str,
    /// Letters that take the rest of the word as their value.
    valued: &'static str,
    /// Whole words, each of which may be followed by `=value`.
    words: &'static str,
}

const RIPGREP: Flags = Flags {
    letters: "acFHhIiLlNnoPqSsUuvwx",
    valued: "ABCdegMmTt",
    words: "-- --after-context --before-context --color --context --count --files --files-with-matches \
        --files-without-match --fixed-strings --glob --heading --hidden --iglob --ignore-case --invert-match --json \
        --line-number --max-columns --max-count --max-depth --multiline --no-filename --no-heading --no-ignore \
        --only-matching --regexp --smart-case --sort --type --type-not --word-regexp",
};
const FIND: Flags = Flags {
    letters: "",
    valued: "",
    words: "-a -and -empty -executable -iname -ipath -iregex -ls -maxdepth -mindepth -mmin -mtime -name -newer -not \
        -o -or -path -perm -print -print0 -printf -prune -quit -regex -size -type",
};
const SORT: Flags = Flags { letters: "bdfghnrsuVz", valued: "kt", words: "--numeric-sort --reverse --unique" };
const UNIQ: Flags = Flags { letters: "cdiu", valued: "", words: "--count" };
const DIFF: Flags = Flags { letters: "abBciNqrsuwy", valued: "Ux", words: "-- --brief --recursive --unified" };

const GIT_STATUS: Flags =
    Flags { letters: "bsz", valued: "u", words: "-- --branch --ignored --porcelain --short --untracked-files" };
const GIT_HISTORY: Flags = Flags {
    letters: "biMpsuwz",
    valued: "GnSU",
    words: "-- --abbrev-commit --after --all --author --before --cached --check --color --date --decorate \
        --diff-filter --exit-code --first-parent --follow --format --graph --grep --ignore-all-space --max-count \
        --merge-base --merges --name-only --name-status --no-color --no-ext-diff --no-merges --no-patch --no-renames \
        --numstat --oneline --patch --pretty --quiet --reverse --shortstat --since --skip --staged --stat --summary \
        --unified --until --word-diff",
};
const GIT_BLAME: Flags = Flags { letters: "elsw", valued: "L", words: "-- --date --line-porcelain --porcelain" };
const GIT_GREP: Flags =
    Flags { letters: "cEFhIilnPvw", valued: "ABCe", words: "-- --cached --ignore-case --line-number --untracked" };
const GIT_LOOKUP: Flags = Flags {
    letters: "cdmorstz",
    valued: "",
    words: "-- --abbrev-ref --cached --exclude-standard --git-dir --is-ancestor --is-inside-work-tree --modified \
        --name-only --others --short --show-toplevel --verify",
};
const GIT_BRANCH: Flags = Flags { letters: "arv", valued: "", words: "--all --list --remotes --show-current --sort" };
const GIT_TAG: Flags = Flags { letters: "l", valued: "", words: "--list --sort" };
const GIT_REMOTE: Flags = Flags { letters: "v", valued: "", words: "--verbose" };

pub fn covers(words: &[Word]) -> bool {
    let Some((program, arguments)) = first_literal(words) else { return false };
    match program {
        "rg" => RIPGREP.with_operands(arguments),
        "find" => FIND.with_operands(arguments),
        "sort" => SORT.with_operands(arguments),
        "diff" => DIFF.with_operands(arguments),
        // Its second operand is a file to write.
        "uniq" => UNIQ.alone(arguments),
        "sed" => prints_lines(arguments),
        "git" => git(arguments),
        _ => is_listed(WITH_ANY_ARGUMENTS, program),
    }
}

/// `inert_git.bash` knows the same options and subcommands.
fn git(words: &[Word]) -> bool {
    let Some((first, rest)) = first_literal(words) else { return false };
    match first {
        "--no-pager" => git(rest),
        "-C" => first_literal(rest).is_some_and(|(_, rest)| git(rest)),
        "status" => GIT_STATUS.with_operands(rest),
        "diff" | "log" | "show" => GIT_HISTORY.with_operands(rest),
        "blame" => GIT_BLAME.with_operands(rest),
        "grep" => GIT_GREP.with_operands(rest),
        "ls-files" | "ls-tree" | "merge-base" | "rev-parse" => GIT_LOOKUP.with_operands(rest),
        // An operand makes each of these create something.
        "branch" => GIT_BRANCH.alone(rest),
        "tag" => GIT_TAG.alone(rest),
        "remote" => GIT_REMOTE.alone(rest),
        _ => false,
    }
}

/// `sed -n 10,20p`. Other scripts can write and execute.
fn prints_lines(arguments: &[Word]) -> bool {
    let [flag, script, files @ ..] = arguments else { return false };
    let range = script.literal().and_then(|script| script.strip_suffix('p'));
    flag.literal() == Some("-n")
        && range.is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || c == ',' || c == '$'))
        && files.iter().all(Word::is_operand)
}

impl Flags {
    fn with_operands(&self, arguments: &[Word]) -> bool {
        arguments.iter().all(|word| word.is_operand() || self.has(word))
    }

    fn alone(&self, arguments: &[Word]) -> bool {
        arguments.iter().all(|word| self.has(word))
    }

    fn has(&self, word: &Word) -> bool {
        let Some(flag) = word.literal() else { return false };
        let is_cluster = |letters: &str| {
            let rest = letters.trim_start_matches(|c: char| c.is_ascii_digit() || self.letters.contains(c));
            !letters.is_empty() && rest.chars().next().is_none_or(|letter| self.valued.contains(letter))
        };
        is_listed(self.words, flag.split_once('=').map_or(flag, |(name, _)| name))
            || flag.strip_prefix('-').is_some_and(is_cluster)
    }
}

fn first_literal(words: &[Word]) -> Option<(&str, &[Word])> {
    let (first, rest) = words.split_first()?;
    Some((first.literal()?, rest))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
