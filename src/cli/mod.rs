//! The command line. Commands translate between a terminal and the service, and decide nothing.

mod approvals;
mod attendant;
mod backup;
mod chat;
mod checkup;
pub mod client;
mod console;
mod conversation;
mod github;
mod health;
mod keyboard;
mod logging;
mod model_flags;
mod output;
mod publish;
mod run;
mod sandbox;
mod serve;
mod sessions;
mod signals;
mod users;
mod worker;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{Config, StateDir};
use crate::copilot::install;
use crate::error::{Problem, Result};
use client::Client;
use output::Output;

/// Runs coding agents on the GitHub Copilot CLI runtime.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    local: Local,
}

/// Where this machine's Hangar keeps its things.
#[derive(Args)]
struct Local {
    /// The JSON5 configuration [default: hangar.json5 in the platform's configuration folder, if it is there]
    #[arg(long, global = true, env = "HANGAR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder for the database, tokens and workspaces [default: the platform's data folder]
    #[arg(long, global = true, env = "HANGAR_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Local {
    fn config(&self) -> Result<Config> {
        Config::load(self.config.clone())
    }

    fn state(&self) -> Result<StateDir> {
        StateDir::open(self.state_dir.clone())
    }

    /// Does not make the folder.
    fn state_as_it_is(&self) -> Result<StateDir> {
        StateDir::at(self.state_dir.clone())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve(serve::Serve),
    /// Print a one-time link that signs a browser in to the console
    Console,
    /// Send one prompt, and print the answer
    Run(run::Run),
    /// Hold a conversation
    Chat(chat::Chat),
    /// List, read, stop and delete sessions
    Sessions(Listing<sessions::Sessions>),
    /// See what waits for a person, and respond
    Approvals(Listing<approvals::Approvals>),
    /// Open or update a draft pull request with a session's work
    Publish(publish::Publish),
    /// Manage GitHub identities
    #[command(arg_required_else_help = true)]
    Github(Group<github::Github>),
    /// Manage people and their tokens
    #[command(arg_required_else_help = true)]
    Users(Group<users::Users>),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Manage the containers that commands run in
    #[command(arg_required_else_help = true)]
    Sandbox(Group<sandbox::Sandbox>),
    /// Find out what is wrong with this installation
    Doctor(checkup::Doctor),
    /// Check this installation's security
    #[command(subcommand)]
    Security(checkup::Security),
    /// Copy the state folder, credentials included, into one file; the service can keep running
    Backup(backup::Backup),
    /// Fill an unused state folder from a backup
    Restore(backup::Restore),
    /// Work with the configuration file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Exit with 0 if the running service is ready for turns, or else say why not
    Health,
    /// Manage the Copilot runtime
    #[command(subcommand)]
    Runtime(RuntimeCommand),
    /// Run one session's tools for a gateway, which starts this through a worker profile
    Worker(worker::Worker),
    /// The process in which the service runs one script of `run_code`
    #[command(hide = true)]
    Script,
}

#[derive(Args)]
struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    output: Output,
}

/// A group that lists its things when it is given no command.
#[derive(Args)]
struct Listing<C: Subcommand> {
    #[command(subcommand)]
    command: Option<C>,
    #[command(flatten)]
    output: Output,
}

impl Command {
    fn output(&self) -> Output {
        match self {
            Self::Run(run::Run { output, .. })
            | Self::Chat(chat::Chat { output, .. })
            | Self::Publish(publish::Publish { output, .. })
            | Self::Sessions(Listing { output, .. })
            | Self::Approvals(Listing { output, .. })
            | Self::Github(Group { output, .. })
            | Self::Sandbox(Group { output, .. })
            | Self::Users(Group { output, .. }) => *output,
            _ => Output::default(),
        }
    }
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Print its JSON Schema, for an editor to check it and complete it
    Schema,
}

#[derive(Subcommand)]
enum RuntimeCommand {
    /// Install the pinned runtime with npm, and print its path
    Install,
}

pub fn main() -> ExitCode {
    let Cli { command, local } = Cli::parse();
    logging::start(if matches!(command, Command::Serve(_) | Command::Worker(_)) {
        "info,actix_server=warn"
    } else {
        "off,hangar::config=warn,hangar::tools::mcp=warn,hangar::tools::hooks=warn"
    });
    let output = command.output();
    let result = actix::System::new().block_on(async {
        match command {
            Command::Serve(serve) => serve.execute(&local).await,
            Command::Console => console::execute(&local).await,
            Command::Run(run) => run.execute(&local).await,
            Command::Health => health::execute(&local).await,
            Command::Worker(worker) => worker.execute().await,
            Command::Script => {
                crate::tools::code_mode::engine::main();
                Ok(ExitCode::SUCCESS)
            }
            Command::Chat(chat) => chat.execute(&local).await,
            Command::Publish(publish) => publish.execute(&local).await,
            Command::Sessions(Listing { command, .. }) => {
                Client::with(&local, async |client| sessions::Sessions::execute(command, client, output).await).await
            }
            Command::Approvals(Listing { command, .. }) => {
                Client::with(&local, async |client| approvals::Approvals::execute(command, client, output).await).await
            }
            Command::Github(group) => {
                Client::with(&local, async |client| group.command.execute(client, output).await).await
            }
            Command::Users(group) => {
                Client::with(&local, async |client| group.command.execute(client, output).await).await
            }
            Command::Sandbox(group) => {
                Client::with(&local, async |client| group.command.execute(client, output).await).await
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "hangar", &mut script);
                output.show(&(), |()| String::from_utf8_lossy(&script).into()).map(|()| ExitCode::SUCCESS)
            }
            Command::Backup(backup) => backup.execute(&local),
            Command::Restore(restore) => restore.execute(&local),
            Command::Doctor(doctor) => doctor.execute(&local).await,
            Command::Security(security) => security.execute(&local),
            Command::Config(ConfigCommand::Schema) => {
                // A reader such as `head` may leave early.
                writeln!(std::io::stdout(), "{:#}", Config::schema()).ok();
                Ok(ExitCode::SUCCESS)
            }
            Command::Runtime(RuntimeCommand::Install) => {
                println!("{}", install::install(&local.state()?).await?.display());
                Ok(ExitCode::SUCCESS)
            }
        }
    });
    result.unwrap_or_else(|problem| {
        output.show(&serde_json::json!({ "error": problem }), |_| String::new()).ok();
        complain(&problem).into()
    })
}

/// Tells the person, and gives the exit code of a failure.
fn complain(problem: &Problem) -> u8 {
    eprintln!("error: {}", client::printable(&format!("{problem}\n hint: {}", problem.hint)));
    1
}
