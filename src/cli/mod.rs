//! The command line.

mod attach;
mod completions;
mod connection;
mod doctor;
mod extension;
mod helper;
mod json;
mod launch;
mod list;
mod log;
mod login;
mod manage;
mod markdown;
mod mcp;
mod printer;
mod prune;
mod questions;
mod run;
mod setup;
mod styled;
mod terminal;
mod timeline;
mod usage;

use std::{ffi::OsString, io, io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{
    Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use strum::VariantNames;

use crate::{
    auth::chatgpt,
    host,
    job::{keeper, worker},
    sandbox, text,
};

/// A coding agent for Neovim that never makes you wait.
#[derive(Parser)]
#[command(name = "rouse", version, after_help = "An ID is a short id, or a name.")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(ClientCommand),
    /// Print a script that completes rouse's commands in your shell
    Completions { shell: clap_complete::Shell },
    /// Run one job; the host starts this
    #[command(hide = true)]
    Worker { dir: PathBuf },
    /// Try whether jobs can be confined; the host starts this
    #[command(hide = true)]
    SandboxProbe { dir: PathBuf },
    /// Run an MCP server until its input is closed; the host starts this
    #[command(hide = true, name = keeper::SUBCOMMAND)]
    KeepServer {
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Print the checksum of the source, as scripts/stamp does; the plugin compares the two
    #[command(hide = true)]
    BuiltFrom,
    /// Be the host; clients start this
    #[command(hide = true)]
    Serve,
}

// Each job's worker parses a command line, and should not pay for the options of every other subcommand.
#[derive(Subcommand)]
#[command(defer = true)]
enum ClientCommand {
    /// Run an agent until it is done, and print its answer
    Run(run::Options),
    /// List the agents and jobs that are live, and the answers that you have not read
    Ls {
        /// Also list what has ended within a day
        #[arg(long, short)]
        all: bool,
        /// Print all of it, as an array of objects
        #[arg(long)]
        json: bool,
    },
    /// Watch and steer an agent, or use a job's terminal; Ctrl-\ Ctrl-\ detaches
    Attach {
        id: String,
        /// Where the plugin reads the agent's id and the unsent text afterwards
        #[arg(long, hide = true)]
        parting_file: Option<std::path::PathBuf>,
    },
    /// Send a message to an agent, or type a line into a job
    Send {
        id: String,
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Wait for agents and jobs to end; exits 0 if all succeeded
    Wait {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// End a job, or an agent and all it owns
    Kill { id: String },
    /// Print a job's output or an agent's transcript
    Log {
        id: String,
        /// Go on printing until it ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Show how much of your plan is used, and tokens and cost by agent, project and day
    Usage {
        /// Print an object
        #[arg(long)]
        json: bool,
    },
    /// Show what conversations, logs, checkpoints and worktrees take on disk, or free them
    Prune(prune::Options),
    /// List the models that you can use, or pick one
    Models(setup::Options),
    /// Try a model with a text, a tool call and its result, and say what to change; exits 0 if all worked
    Doctor {
        /// As provider/model; by default, the one for new conversations
        model: Option<String>,
    },
    /// Manage packages of extensions, skills, prompts and presets, or call an extension
    #[command(subcommand)]
    Extension(extension::Command),
    /// Sign in with `chatgpt`, or store another provider's API key (typed, or on standard input)
    Login {
        provider: Option<String>,
        /// Sign in to another ChatGPT account or workspace than before
        #[arg(long, requires = "provider")]
        new: bool,
    },
    /// Forget one provider's credentials, or all
    Logout { provider: Option<String> },
    /// List, try and sign in to MCP servers
    Mcp(mcp::Options),
    /// Edit a file in the Neovim that ran git
    #[command(hide = true)]
    GitEditor { file: PathBuf },
    /// Ask for a secret in the Neovim that ran git
    #[command(hide = true)]
    GitAskpass { prompt: String },
    /// Manage the process that runs the agents
    #[command(subcommand)]
    Host(HostCommand),
}

#[derive(Subcommand)]
enum HostCommand {
    /// Say whether a host is running; exits 1 if not
    Status {
        /// Print an object
        #[arg(long)]
        json: bool,
    },
    /// Start a host, or replace an older one, and print its status as JSON
    Start,
    /// Stop the host, which suspends its agents; jobs run on
    Stop,
}

impl Arguments {
    pub fn run(self) -> ExitCode {
        let result = match self.command {
            Command::Completions { shell } => completions::print(shell),
            Command::Worker { dir } => worker::run(dir).map(|()| ExitCode::SUCCESS),
            Command::SandboxProbe { dir } => sandbox::try_out(&dir).map(|()| ExitCode::SUCCESS),
            Command::KeepServer { command } => keeper::run(&command).map(|()| ExitCode::SUCCESS),
            Command::BuiltFrom => {
                writeln!(io::stdout(), env!("ROUSE_STAMP")).map(|()| ExitCode::SUCCESS).map_err(Into::into)
            }
            Command::Serve => host::run().map(|()| ExitCode::SUCCESS),
            Command::Client(command) => command.run(),
        };
        result.unwrap_or_else(|error| {
            // A reader that stops early, as in `rouse log ID | head`, is not a failure.
            if is_broken_pipe(&error) {
                return ExitCode::SUCCESS;
            }
            print_stderr(&format!("rouse: {error:#}"));
            ExitCode::FAILURE
        })
    }
}

impl ClientCommand {
    fn run(self) -> Result<ExitCode> {
        ensure!(
            std::env::var_os(sandbox::SANDBOX_VARIABLE).is_none(),
            "a command in rouse's sandbox cannot reach the host; see :help rouse-sandbox"
        );
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(async {
            match self {
                Self::Run(options) => run::run(options).await,
                Self::Ls { all, json } => list::show(all, json).await,
                Self::Attach { id, parting_file } => attach::attach(id, parting_file).await,
                Self::Send { id, text } => manage::send(id, text.join(" ")).await,
                Self::Wait { ids } => manage::wait(ids).await,
                Self::Kill { id } => manage::kill(id).await,
                Self::Log { id, follow } => log::show(id, follow).await,
                Self::Usage { json } => usage::show(json).await,
                Self::Prune(options) => prune::run(options).await,
                Self::Models(options) => setup::models(options).await,
                Self::Doctor { model } => doctor::run(model).await,
                Self::Extension(command) => extension::run(command).await,
                Self::Login { provider: None, .. } => setup::offer().await.map(|()| ExitCode::SUCCESS),
                Self::Login { provider: Some(provider), new } => login::login(&provider, new).await,
                Self::Logout { provider } => login::logout(provider).await,
                Self::Mcp(options) => mcp::run(options).await,
                Self::GitEditor { file } => helper::edit(file).await,
                Self::GitAskpass { prompt } => helper::secret(prompt).await,
                Self::Host(HostCommand::Status { json }) => manage::host_status(json).await,
                Self::Host(HostCommand::Start) => manage::host_start().await,
                Self::Host(HostCommand::Stop) => manage::host_stop().await,
            }
        });
        runtime.block_on(chatgpt::finish_refreshes());
        // A thread may still be waiting for the keyboard.
        runtime.shutdown_background();
        result
    }
}

/// Parses an argument as one of an enum's variants, which `--help` and completion then list.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// Writes a line of the command's output.
fn output(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes a line to standard error. A failed write is ignored, since there is nowhere to report it.
fn print_stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::sanitize_for_terminal(line));
}
