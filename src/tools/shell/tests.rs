//! What passes as read-only, checked by table and against real bash and git, with no confinement to hide a mistake.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, TestRunner};
use tempfile::TempDir;

use super::*;

const READ_ONLY: &str = r#"ls
ls -la src/*.rs ~
cat a 'b c' "d e" f\ g
cd src && ls || pwd; true
cat a | sort -rn -k2,2 | uniq -c | head -n 5
grep -rn "fn main$" . 2>/dev/null
grep -E "a\.b|c\(" a 2>&1 | wc -l
wc -l < a
echo "in $PWD: $(ls | wc -l)" $?
cat <(sort a) <(sort b)
(cd src && ls)
rg -n -tpy --glob='*.py' TODO src/*.py
find . -type f \( -name '*.rs' -o -mtime -1 \) -print
sed -n '10,20p' a
diff -u a b
echo '$(touch x)' "\$(touch x)" 'é'
git status --short
git -C src --no-pager log --oneline -5 -- a
git diff HEAD~1 --stat
git branch -a"#;

const OTHER: &str = r#"touch x
./ls
/tmp/ls
$SHELL
l?
ls; touch x
ls && touch x
ls || touch x
ls | tee x
ls & touch x
ls &
(touch x)
{ touch x; }
ls > x
ls >> x
ls &> x
ls >| x
ls 2> x
ls >& x
ls <> x
> x
ls > /dev/null/../x
ls {fd}> /dev/null
cat < /dev/tcp/localhost/1
cat < $FILE
cat <<< $(touch x)
echo $(touch x)
echo "$(touch x)"
echo `touch x`
echo "`touch x`"
echo $(ls > x)
cat <(touch x)
ls >(touch x)
echo ${x:=$(touch x)}
echo ${x@P}
echo $((a[$(touch x)]))
echo $[x]
((ls))
[[ -v 'a[$(touch x)]' ]]
test -v 'a[$(touch x)]'
printf -v PATH .
PATH=. ls
PATH=.; ls
export PATH=.
ls() { touch x; }; ls
for f in x; do touch $f; done
if ls; then touch x; fi
echo a#b; touch x
eval ls
env touch x
command touch x
time touch x
ls | xargs touch
bash -c ls
awk 'BEGIN { system("touch x") }'
find . -delete
find . -exec touch x \;
find . -fprint x
find . 2>/dev/null -delete
find . -de""lete
find . \-delete
find . $'-delete'
find . {-delete,-print}
find . $(echo -delete)
find *
sort -o x a
sort -rox a
sort --out=x a
sort --compress-program=./program a
uniq a x
uniq -- -c -d
sed -i s/a/b/ a
sed -n 'w x' a
sed -n '1e touch x' a
sed -n 1p -i a
rg --pre ./program a
rg -z a
rg a *
git commit -m x
git branch x
git branch -d x
git tag x
git remote add x y
git config a.b c
git -c core.pager=./program log
git --exec-path=. status
git diff --output=x
git diff --ext-diff
git log --textconv -p
git log --show-signature
git grep -O./program a
git status -v
git status --help
echo "never closed"#;

#[test]
fn ordinary_ways_of_looking_around_are_read_only() {
    for line in READ_ONLY.lines().chain(["ls\npwd\n", "ls &&\n  pwd", "grep 日本語 '😀 é'"]) {
        assert_eq!(classify(line, &[]), Verdict::ReadOnly, "{line}");
    }
}

#[test]
fn whatever_may_write_or_execute_is_not() {
    let deep = format!("{}ls{}", "echo $(".repeat(400), ")".repeat(400));
    let odd = ["ls\ntouch x", "ls\rtouch x", "find . -del\\\nete", "cat <<E\n$(touch x)\nE", "ls|ls|ls\nrm a", &deep];
    let wide = ["echo {\u{10ffff}..2}", "echo {1..\u{f0000}}", "ls\u{2003}-l"];
    for line in OTHER.lines().chain(odd).chain(wide) {
        assert!(matches!(classify(line, &[]), Verdict::Other(_)), "{line}");
    }
}

#[test]
fn the_allowlist_covers_whole_words_of_single_commands() {
    let allowlist = ["cargo test *", "npm test"].map(|text| CommandPattern::try_from(text.to_owned()).unwrap());
    for line in ["cargo test", "cargo test --lib 'a b'", "cd web && npm test 2>&1 | tail"] {
        assert_eq!(classify(line, &allowlist), Verdict::Allowlisted, "{line}");
    }
    for line in ["cargo", "cargo tests", "npm test x", "npm test; rm a", "cargo test $(rm a)", "A=b npm test"] {
        assert!(matches!(classify(line, &allowlist), Verdict::Other(_)), "{line}");
    }
    for mistake in ["", "*", "cargo*", "a && b", "a 'b"] {
        assert!(CommandPattern::try_from(mistake.to_owned()).is_err(), "{mistake}");
    }
}

/// A folder with a `program` that leaves the file `ran` behind.
fn scratch() -> TempDir {
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("program");
    fs::write(&program, "#!/bin/sh\n: > \"$HOME/ran\"\n").unwrap();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

fn bash(folder: &Path, script: &str) -> std::process::Output {
    let mut command = Command::new("bash");
    command.args(["-c", "--", script]).current_dir(folder).stdin(Stdio::null());
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder).output().unwrap()
}

fn contents(folder: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[test]
fn bash_changes_nothing_when_it_runs_a_line_that_passed() {
    let start = select(vec!["echo ", "cat ", "sort ", "find . ", "uniq ", "sed -n 1p ", "ls "]);
    let syntax = "'|\"|\\|\\|$|`|#|;|&|(|)|{|}|<|>|\n|\t| | |*|!|=|~|$(|<(|&&|2>&1|>/dev/null|a|a|echo |$x|''|\"\"";
    let effects =
        ["./program", " ./program", ";./program", "$(./program)", ">x", " -delete", " -ox", " -i", " a x", "|"];
    let piece = prop_oneof![3 => select(syntax.split('|').collect::<Vec<_>>()), 1 => select(effects.to_vec())];
    let quoted = (select(vec!["", "", "'", "\""]), prop::collection::vec(piece, 1..4))
        .prop_map(|(mark, pieces)| format!("{mark}{}{mark}", pieces.concat()));
    let lines =
        (start, prop::collection::vec(quoted, 1..4)).prop_map(|(start, rest)| start.to_owned() + &rest.concat());

    let folder = scratch();
    for name in ["a", "-delete", "-ox"] {
        fs::write(folder.path().join(name), "2\n1\n").unwrap();
    }
    let (before, passed) = (contents(folder.path()), std::cell::Cell::new(0));
    let outcome =
        TestRunner::new(Config { cases: 16 * crate::seeded().cases, ..crate::seeded() }).run(&lines, |line| {
            if classify(&line, &[]) == Verdict::ReadOnly {
                passed.set(passed.get() + 1);
                bash(folder.path(), &line);
                assert!(contents(folder.path()) == before, "{line:?}");
            }
            Ok(())
        });
    assert!(outcome.is_ok() && passed.get() > 300, "{outcome:?}, after {passed:?} lines");
}

#[test]
fn read_only_git_runs_no_program_that_the_repository_names() {
    const REPOSITORY: &str = "git config --global user.name A; git config --global user.email a@localhost
        for name in repo repo/sub; do
            git init -q $name; echo 1 > $name/a; echo '* diff=d filter=f=g' > $name/.git/info/attributes
        done
        for name in repo/sub repo; do git -C $name add .; git -C $name commit -qm one; done
        cd repo; echo 2 > a; echo 2 > sub/a; touch -d 2001-01-01 a sub/a";
    let traps = [
        ("git config core.fsmonitor ~/program", "git status"),
        ("git config core.fsmonitor ~/program", "cd .. && git -C repo ls-files -m"),
        ("git config filter.f=g.clean ~/program", "git status"),
        ("git config filter.f=g.process ~/program; git config filter.f=g.required true", "git diff"),
        ("git config filter.f=g.clean ~/program", "git blame a"),
        ("git -C sub config filter.f=g.clean ~/program", "git status"),
        ("git -C sub config filter.f=g.clean ~/program", "git diff"),
        ("git config diff.external ~/program", "git diff"),
        ("git config diff.d.command ~/program", "git diff"),
        ("git config diff.d.textconv ~/program", "git log -p"),
        ("git config diff.d.textconv ~/program", "git show"),
        ("git config diff.d.textconv ~/program", "git blame a"),
        ("echo 1 > a; touch -d 2001-01-01 a; cp ~/program .git/hooks/post-index-change", "git diff"),
        (
            "git config gpg.program ~/program; git cat-file commit HEAD |
             sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----' | git hash-object -wt commit --stdin |
             xargs git update-ref HEAD",
            "git log '--format=%G?'",
        ),
    ];
    for (trap, line) in traps {
        let springs = |script: &str| {
            let folder = scratch();
            assert!(bash(folder.path(), &format!("set -e; {REPOSITORY}; {trap}")).status.success(), "{trap}");
            let output = bash(folder.path(), script);
            let ran = folder.path().join("ran").exists();
            assert!(ran || output.status.success(), "{trap}: {line}: {output:?}");
            ran
        };
        let script = format!("cd repo; {line}");
        assert_eq!(classify(&script, &[]), Verdict::ReadOnly, "{line}");
        assert_eq!((springs(&script), springs(&with_inert_git(&script))), (true, false), "{trap}: {line}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_line_that_passes_hides_a_command_before_or_after_it(line in crate::mutated(READ_ONLY.lines().chain(OTHER.lines()))) {
        if classify(&line, &[]) == Verdict::ReadOnly {
            for longer in [format!("{line}\ntouch x"), format!("{line} ; touch x"), format!("touch x\n{line}"), format!("{line} >x")] {
                prop_assert!(matches!(classify(&longer, &[]), Verdict::Other(_)), "{longer:?}");
            }
        }
    }
}
