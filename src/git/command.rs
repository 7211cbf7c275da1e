//! Running git: with an explicit folder, none of the machine's settings, and a time limit.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::parse;
use crate::child::OwnedChild;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::exec;
use crate::records::ObjectId;

const TIME_LIMIT: Duration = Duration::from_secs(300);
const OUTPUT_LIMIT: u64 = 256 << 20;
const COMPLAINT_BYTES: u64 = 4096;

const INHERITED: &str = "HTTPS_PROXY ALL_PROXY NO_PROXY https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR GIT_SSL_CAINFO GIT_SSL_CAPATH";

const ENVIRONMENT: [(&str, &str); 7] = [
    ("LC_ALL", "C"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_LITERAL_PATHSPECS", "1"),
];

const SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    // Checkouts borrow objects that no ref of the lender names.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // An id is stored only after its object is.
    ("core.fsync", "objects,reference"),
    ("core.fsyncMethod", "batch"),
    ("protocol.allow", "never"),
    ("checkout.workers", "0"),
];

/// Forking takes too long for the actors' thread, and a child dies with the thread that started it.
static SPAWNER: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("git").enable_all().build();
    runtime.expect("the system can start a thread")
});

pub struct Git {
    command: Command,
    name: String,
    settings: usize,
    input: Vec<u8>,
    input_file: Option<PathBuf>,
    output_file: Option<PathBuf>,
    fence: Option<(Vec<PathBuf>, Vec<PathBuf>)>,
    time_limit: Duration,
    output_limit: u64,
    failure: Code,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    pub fn new<'a>(folder: &Path, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let arguments: Vec<_> = arguments.into_iter().collect();
        let mut command = Command::new("git");
        command.args(&arguments).current_dir(folder).env_clear().envs(ENVIRONMENT);
        command.envs(INHERITED.split_whitespace().filter_map(|name| Some((name, env::var_os(name)?))));
        // A relative entry would find programs in the checkout.
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(env::split_paths(&path).filter(|folder| folder.is_absolute()));
        command.env("PATH", path.unwrap_or_default()).env("GIT_DIR", folder).env("HOME", folder).env("TMPDIR", folder);
        let git = Self {
            command,
            name: format!("git {}", arguments[0]),
            settings: 0,
            input: Vec::new(),
            input_file: None,
            output_file: None,
            fence: None,
            time_limit: TIME_LIMIT,
            output_limit: OUTPUT_LIMIT,
            failure: Code::GitFailed,
        };
        SETTINGS.into_iter().fold(git, |git, (key, value)| git.set(key, value))
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// A setting that outranks every file.
    pub fn set(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(format!("GIT_CONFIG_KEY_{}", self.settings), key);
        self.command.env(format!("GIT_CONFIG_VALUE_{}", self.settings), value);
        self.settings += 1;
        self.command.env("GIT_CONFIG_COUNT", self.settings.to_string());
        self
    }

    pub fn work_tree(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder).env("GIT_WORK_TREE", folder);
        self
    }

    /// Where the kernel can, it keeps git to these folders and the system's own.
    pub fn fenced(self, read: Vec<PathBuf>, write: Vec<PathBuf>) -> Self {
        Self { fence: Some((read, write)), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn reading(self, file: &Path) -> Self {
        Self { input_file: Some(file.to_owned()), ..self }
    }

    pub fn writing(self, file: &Path) -> Self {
        Self { output_file: Some(file.to_owned()), ..self }
    }

    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    pub fn output_limit(self, output_limit: u64) -> Self {
        Self { output_limit, ..self }
    }

    pub fn failing_as(self, failure: Code) -> Self {
        Self { failure, ..self }
    }

    /// What git printed, if it succeeded.
    pub async fn run(self) -> Result<Vec<u8>> {
        let failure = self.failure;
        let output = self.output().await?;
        if output.code == Some(0) { Ok(output.stdout) } else { Err(output.problem(failure)) }
    }

    pub async fn id(self) -> Result<ObjectId> {
        parse::id(&self.run().await?)
    }

    /// For the commands that say "no" with the status 1.
    pub async fn answer(self) -> Result<Option<Vec<u8>>> {
        let failure = self.failure;
        let output = self.output().await?;
        match output.code {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(output.problem(failure)),
        }
    }

    pub async fn output(self) -> Result<Output> {
        let (name, limit, failure, most) = (self.name.clone(), self.time_limit, self.failure, self.output_limit);
        let task =
            AbortOnDropHandle::new(SPAWNER.spawn(async move { tokio::time::timeout(limit, self.attend()).await }));
        let (started, ended) = (Instant::now(), task.await);
        tracing::debug!(command = name, seconds = started.elapsed().as_secs_f64(), "ran git");
        match ended.or_problem(Code::Internal, &name)? {
            Err(_) => Err(failure.because(format!("{name} took more than {} seconds", limit.as_secs()))),
            Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                let problem = Code::PayloadTooLarge.because(format!("{name} printed more than {} MiB", most >> 20));
                Err(problem.hint("Remove or ignore generated files in the checkout."))
            }
            Ok(output) => output.or_problem(Code::GitFailed, format_args!("cannot run {name}")),
        }
    }

    async fn attend(mut self) -> io::Result<Output> {
        let stdin = self.input_file.map_or(Ok(Stdio::piped()), |file| File::open(file).map(Stdio::from))?;
        let stdout = self.output_file.map_or(Ok(Stdio::piped()), |file| File::create(file).map(Stdio::from))?;
        if let Some((read, write)) = self.fence {
            exec::fence(&mut self.command, installations().chain(read).collect(), write)?;
        }
        let mut owned = OwnedChild::spawn(self.command.stdin(stdin).stdout(stdout).stderr(Stdio::piped()))?;
        let (stdin, stdout, stderr) = (owned.child.stdin.take(), owned.child.stdout.take(), owned.child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // Where git stops reading, its status says why.
                stdin.write_all(&self.input).await.ok();
            }
            Ok(())
        };
        let collect = async {
            let mut bytes = Vec::new();
            if let Some(stdout) = stdout {
                stdout.take(self.output_limit + 1).read_to_end(&mut bytes).await?;
            }
            if bytes.len() as u64 > self.output_limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
        };
        let complain = async {
            let mut bytes = Vec::new();
            if let Some(mut stderr) = stderr {
                (&mut stderr).take(COMPLAINT_BYTES).read_to_end(&mut bytes).await?;
                tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
            }
            io::Result::Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
        };
        let ((), stdout, stderr) = tokio::try_join!(feed, collect, complain)?;
        Ok(Output { code: owned.child.wait().await?.code(), stdout, stderr })
    }
}

impl Output {
    pub fn problem(&self, code: Code) -> Problem {
        let code = if self.stderr.contains("No space left on device") { Code::StorageFull } else { code };
        code.because(format!("git said: {}", self.stderr))
    }
}

/// The folders that git needs, wherever it is installed.
fn installations() -> impl Iterator<Item = PathBuf> {
    static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let programs = ["git", "git-lfs"].into_iter().flat_map(which::which).flat_map(|path| path.canonicalize());
        let beside = |program: PathBuf| ["../bin", "../lib", "../libexec"].map(|name| program.with_file_name(name));
        programs.flat_map(beside).collect()
    });
    FOLDERS.iter().cloned()
}
