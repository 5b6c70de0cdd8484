//! `rouse mcp`. It needs no host: each server that it uses runs for as long as the command does.

use std::{env, io, io::IsTerminal, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use clap::{Args, Subcommand};
use futures::future::join_all;
use serde_json::Map;
use tokio::task::spawn_blocking;

use super::{launch, login, output, print_stderr, questions};
use crate::{
    config::{Environment, paths},
    library,
    mcp::{self, Attendant, Contents, NeedsSignIn, Session, SignIn, Target},
    permission::Consent,
    provider::AgentEnv,
    rpc::{Answer, Question, Topic},
    secrets::{KnownSecrets, Mask},
    text,
};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    /// Include the project's own servers, this time
    #[arg(long, global = true)]
    trust: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Try each server, or list one's tools; exits 1 on any fault
    List { server: Option<String> },
    /// Call a tool and print its result; exits 1 if it fails
    Call {
        server: String,
        tool: String,
        /// A JSON object
        arguments: Option<String>,
    },
    /// Sign in to a server in the browser
    Login { server: String },
    /// Forget a server's tokens
    Logout { server: String },
}

struct Servers {
    env: Arc<AgentEnv>,
    project: PathBuf,
    secrets: KnownSecrets,
}

/// Asks on standard error, and reads each answer as a line of standard input.
struct Terminal;

pub async fn run(Options { action, trust }: Options) -> Result<ExitCode> {
    ensure!(!launch::is_in_job()?, "an agent's job cannot use `rouse mcp`; the agent has the mcp tool");
    let variables = Environment::current();
    let project = paths::project_of(&env::current_dir()?, variables.home().as_deref());
    let env = AgentEnv::for_project(variables, &project, trust)?;
    env.config.state.create()?;
    let servers = Servers { env, project, secrets: KnownSecrets::default() };
    match servers.carry_out(action).await {
        Ok(true) => Ok(ExitCode::SUCCESS),
        Ok(false) => Ok(ExitCode::FAILURE),
        Err(error) => Err(servers.mask().await.apply_to_error(error)),
    }
}

impl Servers {
    /// For errors, which people paste into reports. A result is the user's data, and is printed as it is.
    async fn mask(&self) -> Arc<Mask> {
        let Self { env, project, secrets } = self;
        secrets.mask_with(mcp::keys(&env.config), project, project, env.variables.clone()).await
    }

    async fn carry_out(&self, action: Action) -> Result<bool> {
        match action {
            Action::List { server: None } => self.list().await,
            Action::List { server: Some(name) } => self.list_tools(&name).await.map(|()| true),
            Action::Call { server, tool, arguments } => self.call(&server, &tool, arguments).await,
            Action::Login { server } => self.login(&server).await.map(|()| true),
            Action::Logout { server } => {
                let was_signed_in = mcp::sign_out(&self.target(&server)?)?;
                print_stderr(if was_signed_in { "Forgot the tokens." } else { "No tokens were stored." });
                Ok(true)
            }
        }
    }

    async fn list(&self) -> Result<bool> {
        let state = async |name: &String| {
            let target = self.target(name)?;
            if self.consent(&target)?.is_some() {
                return anyhow::Ok("asks before it starts; give its name to try it".to_owned());
            }
            let session = start(target).await?;
            session.close().await;
            Ok(session.catalog().summary())
        };
        let config = &self.env.config;
        let states = join_all(config.mcp.names().map(state)).await;
        let mask = self.mask().await;
        for (name, state) in config.mcp.names().zip(&states) {
            let state =
                state.as_ref().map_or_else(|error| format!("{error:#}").replace('\n', "\n  "), String::clone);
            print(&format!("{name}: {}", mask.apply(state)))?;
        }
        if states.is_empty() {
            print_stderr("No MCP server is set up; see :help rouse-mcp.");
        }
        library::untrusted_note(config, &self.project).inspect(|note| print_stderr(note));
        Ok(states.iter().all(Result::is_ok))
    }

    async fn list_tools(&self, name: &str) -> Result<()> {
        let session = start(self.approved(name).await?).await?;
        session.close().await;
        for tool in &session.catalog().tools {
            let access = if tool.only_reads() { "read-only" } else { "asks" };
            print(&format!("{}\t{access}\t{}", tool.name, text::headline(tool.description(), 100)))?;
        }
        Ok(())
    }

    async fn call(&self, name: &str, tool: &str, arguments: Option<String>) -> Result<bool> {
        let arguments = arguments.map_or(Ok(Map::new()), |text| serde_json::from_str(&text));
        let arguments = arguments.context("the arguments are not a JSON object")?;
        let session = start(self.approved(name).await?).await?;
        let contents = match session.only_reads(tool).await {
            Ok(_) => session.call(tool, arguments, &Terminal).await,
            Err(error) => Contents::error(&error),
        };
        session.close().await;
        if contents.is_error {
            print_stderr(&self.mask().await.apply(contents.text));
            return Ok(false);
        }
        print(contents.text.trim_end_matches('\n'))?;
        for blob in contents.blobs {
            let (file, path) = tempfile::Builder::new().prefix("rouse-mcp-").tempfile()?.keep()?;
            io::Write::write_all(&mut &file, &blob.bytes)?;
            print(&format!("[{} in {}]", blob.media_type, path.display()))?;
        }
        Ok(true)
    }

    async fn login(&self, name: &str) -> Result<()> {
        let target = self.approved(name).await?;
        mcp::check_takes_sign_in(&target)?;
        // A server says where to sign in when it refuses a request.
        match start(target.clone()).await {
            Ok(session) => session.close().await,
            Err(error) if error.is::<NeedsSignIn>() => {}
            Err(error) => print_stderr(&self.mask().await.apply(format!("{error:#}"))),
        }
        let signing_in = async {
            let sign_in = SignIn::begin(&target).await?;
            login::send_to_browser(&sign_in.redirect);
            sign_in.finish().await
        };
        signing_in.await.with_context(|| format!("cannot sign in to {name}"))?;
        print_stderr(&format!("Signed in to {name}."));
        Ok(())
    }

    fn target(&self, name: &str) -> Result<Target> {
        Ok(Target::new(self.env.config.mcp.find(name)?, &self.project, &self.env))
    }

    fn consent(&self, target: &Target) -> Result<Option<Consent>> {
        Consent::to_start(target, self.env.config.approval)
    }

    /// Fails unless the server may start.
    async fn approved(&self, name: &str) -> Result<Target> {
        let target = self.target(name)?;
        let Some(consent) = self.consent(&target)? else { return Ok(target) };
        if !io::stdin().is_terminal() {
            bail!("{name} needs your approval: run this in a terminal");
        }
        let answer = Terminal.ask(consent.question()).await.unwrap_or(Answer::Decline { reason: None });
        consent.settle(answer, &self.project, &self.env.config.state).map(|()| target)
    }
}

async fn start(target: Target) -> Result<Session> {
    Session::start(target, &env::current_exe()?).await
}

/// A pipe gets a server's text as it is, and a terminal gets none that it would obey.
fn print(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { output(&text::sanitize_for_terminal(text)) } else { output(text) }
}

#[async_trait]
impl Attendant for Terminal {
    fn progress(&self, line: String) {
        print_stderr(&line);
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        print_stderr(&format!("? rouse {}", question.phrase()));
        match &question.topic {
            Topic::Approval { reason, preview, .. } => {
                print_stderr(&format!("{}\n  ({reason})", preview.arguments.as_deref().unwrap_or_default()));
            }
            _ => (1..)
                .zip(&question.options)
                .for_each(|(number, it)| print_stderr(&format!("  {number}. {}", it.label))),
        }
        loop {
            print_stderr(&format!("  {}", questions::hint(&question)));
            let line = spawn_blocking(|| io::stdin().lines().next()).await.ok()??.ok()?;
            if let Some(answer) = questions::parse_answer(&question, &line) {
                return Some(answer);
            }
        }
    }
}
