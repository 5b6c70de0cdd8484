//! `rouse run`: one task, from a shell or a script.

mod input;
mod report;

use std::{
    fs::File,
    io,
    io::{BufRead, BufReader, IsTerminal},
    path::PathBuf,
    pin::pin,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use clap::{Args, CommandFactory, error::ErrorKind};
use report::Report;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{mpsc, oneshot},
};

use super::{
    Arguments,
    connection::Connection,
    is_broken_pipe, launch, one_of, print_stderr, questions,
    questions::{Questions, rows},
    setup,
};
use crate::{
    config::{AGENT_VARIABLE, Approval, Environment, ThinkingChoice, paths},
    id::{EntryId, Id},
    journal::{State, check_message_size},
    provider::AgentEnv,
    rpc::{
        Answer, Checkout, ClientKind, Disconnected, Draft, ErrorCode, Event, Origin, Row, Sent,
        SettingsChange, Topic,
        request::{AnswerQuestion, Fail, Find, Interrupt, Kill, ListSaved, SendMessage},
    },
    text,
};

const USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;
const UNATTENDED: &str = "it needs approval, and `rouse run` has no terminal to ask on. The user can answer \
    from one, or choose another `--approval`. Carry on without it, or say what you needed.";

#[derive(Args)]
pub struct Options {
    /// The task. Piped input is added to it, and @path attaches a file
    prompt: Vec<String>,
    /// What to call the agent; by default, the first words of its task
    #[arg(long)]
    name: Option<String>,
    /// The model, as provider/model
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks
    #[arg(long, value_name = "LEVEL", value_parser = one_of::<ThinkingChoice>())]
    thinking: Option<ThinkingChoice>,
    /// What may be done without asking
    #[arg(long, value_name = "MODE", value_parser = one_of::<Approval>())]
    approval: Option<Approval>,
    /// Load the project's own settings, extensions and skills in this conversation
    #[arg(long)]
    trust: bool,
    /// Also load this Lua file, or this directory's init.lua
    #[arg(long = "extension", value_name = "PATH", value_parser = existing)]
    extensions: Vec<PathBuf>,
    /// Go on with this project's latest conversation
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    latest: bool,
    /// Go on with this conversation
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Work in a git worktree of its own, on a branch of its own
    #[arg(long, conflicts_with_all = ["latest", "resume"])]
    worktree: bool,
    /// Print the agent's id and leave it running
    #[arg(long)]
    detach: bool,
    /// Print one JSON event a line
    #[arg(long)]
    json: bool,
}

fn existing(path: &str) -> io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let piped = input::read_piped().await?;
    let prompt = options.prompt.join(" ");
    if prompt.trim().is_empty() && piped.is_none() && !options.latest && options.resume.is_none() {
        let mut command = Arguments::command();
        command.build();
        let run = command.find_subcommand_mut("run").context("`run` is a subcommand")?;
        run.error(ErrorKind::MissingRequiredArgument, "give a prompt, as an argument or on standard input")
            .exit();
    }

    if options.model.is_none() && !options.latest && options.resume.is_none() && is_attended() {
        let env = project_env(options.trust)?;
        if env.default_model().is_err() {
            setup::offer().await?;
        }
    }
    let mut report = Report::new(options.json);
    let result = drive(options, prompt, piped, &mut report).await;
    if let Err(error) = &result {
        report.failed(&format!("{error:#}"));
    }
    result
}

async fn drive(
    options: Options,
    prompt: String,
    piped: Option<Vec<u8>>,
    report: &mut Report,
) -> Result<ExitCode> {
    // Signals are caught before the agent exists, so that an interrupt cannot leave the agent running.
    let mut interrupts = Interrupts::catch()?;
    let detach = options.detach;
    let kind = if detach { ClientKind::Script } else { client_kind() };
    let Some(connection) = interrupts.unless(launch::connect(kind)).await.transpose()? else {
        return Ok(interrupted(report));
    };
    let begun = {
        let mut beginning = pin!(begin(&connection, options, prompt, piped));
        let Some(begun) = interrupts.unless(&mut beginning).await else {
            // The message may be on its way, and only the reply names the agent to kill.
            let undo = async {
                let (_, begun) = tokio::join!(connection.call(Interrupt {}), beginning);
                kill(&begun?.0.id).await
            };
            interrupts.unless(undo).await.transpose()?;
            return Ok(interrupted(report));
        };
        begun
    };
    let (Sent { id: agent, output, .. }, since) = match begun {
        Err(error) if ErrorCode::of(&error) == ErrorCode::BadRequest => {
            report.failed(&format!("{error:#}"));
            print_stderr(&format!("rouse: {error:#}"));
            return Ok(USAGE.into());
        }
        begun => begun?,
    };
    if detach {
        report.started(&agent, output, true)?;
        return Ok(ExitCode::SUCCESS);
    }

    report.follow_from(since);
    let (typed, lines) = mpsc::unbounded_channel();
    let mut run = Run {
        connection,
        questions: Questions::of(agent.clone()),
        agent,
        since,
        report,
        typed,
        lines,
        reading: false,
    };
    let followed = async {
        run.report.started(&run.agent, output, false)?;
        run.follow().await
    };
    match interrupts.unless(followed).await {
        // A closed pipe, as in `rouse run --json | head`, counts as an interrupt.
        Some(Err(error)) if is_broken_pipe(&error) => {}
        Some(ended) => return run.report.ended(&ended?),
        None => {}
    }
    // After a second interrupt, the run exits without waiting for the host to finish the kill.
    interrupts.unless(kill(&run.agent)).await.transpose()?;
    Ok(interrupted(run.report))
}

/// Kills the agent, and those that its task has passed to. Uses a new connection, because the host may have died
/// meanwhile.
async fn kill(agent: &Id) -> Result<()> {
    let (connection, mut next) = (launch::connect(ClientKind::Script).await?, Some(agent.clone()));
    while let Some(agent) = next {
        next = successor(&connection.call(Kill { target: agent.to_string() }).await?);
    }
    Ok(())
}

/// The conversation to which an extension has passed the agent's task.
fn successor(row: &Row) -> Option<Id> {
    row.handover().filter(|handover| handover.is_part_of_task).map(|handover| handover.to.clone())
}

fn interrupted(report: &mut Report) -> ExitCode {
    report.failed("interrupted");
    INTERRUPTED.into()
}

/// Sends the prompt. Returns the host's reply, and the last journal entry from before this run.
async fn begin(
    connection: &Connection,
    options: Options,
    mut prompt: String,
    piped: Option<Vec<u8>>,
) -> Result<(Sent, Option<EntryId>)> {
    check_message_size(piped.as_ref().map_or(0, Vec::len))?;
    let origin = Origin::current()?;
    let mut target = options.resume;
    // Without a prompt, the run follows the agent's current or last task and prints it from the start.
    let mut follows = false;
    if options.latest {
        let saved =
            connection.call(ListSaved { cwd: origin.cwd.clone(), limit: Some(1), words: None }).await?;
        target = Some(saved.first().context("this project has no conversation to continue")?.id.to_string());
    }
    if let Some(target) = &target {
        let row = connection.call(Find { target: target.clone() }).await?;
        row.agent().with_context(|| format!("`{target}` is a job, not an agent"))?;
        if prompt.trim().is_empty() && piped.is_none() {
            follows = !matches!(row.state, State::Paused | State::Failed | State::Killed);
            prompt = if follows { "" } else { "Continue." }.into();
        }
    }
    let message = Draft { text: prompt.into(), verbatim: piped.map(Into::into), ..Draft::default() };
    let settings = SettingsChange {
        model: options.model,
        thinking: options.thinking,
        approval: options.approval,
        task_bound: Some(true),
        trust: options.trust.then_some(true),
        extensions: options.extensions,
        name: options.name,
        checkout: match options.worktree {
            true => Some(Checkout::Worktree),
            false => (terminal().is_some() && !options.json).then_some(Checkout::UnlessEdited),
        },
    };
    let send = |settings| {
        let (target, message, origin) = (target.clone(), message.clone(), Some(origin.clone()));
        connection.call(SendMessage { target, message, origin, settings: Some(settings) })
    };
    let sent = match send(settings.clone()).await {
        Err(error) if ErrorCode::of(&error) == ErrorCode::Edited => {
            send(SettingsChange { checkout: Some(offer_worktree(&error).await?), ..settings }).await?
        }
        sent => sent?,
    };
    let since = (!follows).then_some(sent.since);
    Ok((sent, since))
}

/// The question is read on a thread of its own, so that an interrupt need not wait for the answer.
async fn offer_worktree(reason: &anyhow::Error) -> Result<Checkout> {
    let question = format!("{}. Work in a worktree? (y/n)", text::sanitize_for_terminal(&reason.to_string()));
    let (sender, answer) = oneshot::channel();
    std::thread::spawn(move || sender.send(setup::ask(&question, "y")));
    let answer = tokio::select! {
        answer = answer => answer??,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    };
    Ok(if answer.starts_with(['n', 'N']) { Checkout::Shared } else { Checkout::Worktree })
}

fn project_env(trust: bool) -> Result<Arc<AgentEnv>> {
    let env = Environment::current();
    let project = paths::project_of(&std::env::current_dir()?, env.home().as_deref());
    AgentEnv::for_project(env, &project, trust)
}

fn client_kind() -> ClientKind {
    if terminal().is_some() { ClientKind::Terminal } else { ClientKind::Script }
}

/// The terminal at which a person can answer questions, if there is one.
fn terminal() -> Option<File> {
    is_attended().then(|| File::open("/dev/tty").ok()).flatten()
}

/// True if a person is at the terminal. An agent's job has a terminal too, but only the agent types into it.
fn is_attended() -> bool {
    io::stderr().is_terminal() && std::env::var_os(AGENT_VARIABLE).is_none()
}

struct Interrupts([Signal; 3]);

impl Interrupts {
    fn catch() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    /// The result of `work`, or `None` if an interrupt comes first.
    async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let next = futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv())));
        tokio::select! {
            done = work => Some(done),
            _ = next => None,
        }
    }
}

struct Run<'a> {
    connection: Connection,
    agent: Id,
    since: Option<EntryId>,
    report: &'a mut Report,
    questions: Questions,
    /// Lines typed at the terminal, which is read only while a question waits.
    typed: mpsc::UnboundedSender<String>,
    lines: mpsc::UnboundedReceiver<String>,
    reading: bool,
}

impl Run<'_> {
    /// Returns the row of the last agent that the task passes to, once that agent has finished.
    async fn follow(&mut self) -> Result<Row> {
        loop {
            let row = self.follow_one_agent().await?;
            let Some(next) = successor(&row) else { return Ok(row) };
            self.report.follow_from(None);
            self.report.started(&next, None, false)?;
            (self.questions, self.agent, self.since) = (Questions::of(next.clone()), next, None);
        }
    }

    /// Returns the agent's row once the agent has finished, reconnecting whenever the host restarts.
    async fn follow_one_agent(&mut self) -> Result<Row> {
        loop {
            match self.follow_one_host().await {
                Err(error) if error.is::<Disconnected>() => {}
                ended => return ended,
            }
            launch::reconnect(&mut self.connection, client_kind()).await?;
            self.report.restarted();
        }
    }

    async fn follow_one_host(&mut self) -> Result<Row> {
        self.connection.follow(&self.agent, self.since).await?;
        let mut has_transcript = false;
        loop {
            tokio::select! {
                event = self.connection.event() => {
                    let event = event.ok_or(Disconnected)?;
                    if event.audience().is_some_and(|agent| *agent != self.agent) {
                        continue;
                    }
                    // Rows from before the transcript may tell of an ending whose answer has yet to come.
                    has_transcript |= matches!(event, Event::Transcript { .. });
                    let row = rows(&event).iter().find(|row| row.id == self.agent);
                    self.report.event(&event, row)?;
                    if let Some(row) = row.filter(|row| has_transcript && row.state.is_over()) {
                        self.connection.mark_read(&self.agent).await;
                        return Ok(row.clone());
                    }
                    self.refuse_to_sleep(&event).await?;
                    self.ask(&event).await?;
                }
                Some(line) = self.lines.recv() => {
                    self.reading = false;
                    if let Some(answer) = self.questions.answer(&line) {
                        self.answer(answer).await?;
                    } else if let Some(hint) = self.questions.shown().map(questions::hint) {
                        self.read_line(File::open("/dev/tty")?);
                        print_stderr(&format!("  {hint}"));
                    }
                }
            }
        }
    }

    /// Fails the agent if it or a child has hit a plan's usage limit, or has been told to retry much later.
    /// That may be hours away, and a script should not hang until then.
    async fn refuse_to_sleep(&self, event: &Event) -> Result<()> {
        let family =
            rows(event).iter().filter(|row| row.id == self.agent || row.owner.as_ref() == Some(&self.agent));
        let mut retries = family.filter_map(|row| row.agent()?.retry.as_ref());
        let Some(retry) = retries.find(|retry| retry.plan_limit) else { return Ok(()) };
        self.connection.call(Fail { agent: self.agent.clone(), error: retry.reason.clone() }).await
    }

    async fn ask(&mut self, event: &Event) -> Result<()> {
        let Some((asker, question)) = self.questions.update(event) else { return Ok(()) };
        if let Some(terminal) = terminal() {
            // Reading starts by discarding earlier input, which must not take a quick answer with it.
            let (asker, question) = (asker.clone(), question.clone());
            self.read_line(terminal);
            self.report.question(&asker, &question);
        } else {
            match &question.topic {
                Topic::Approval { action, reason, .. } => self.report.denied(asker, action, reason)?,
                // The refusal fails the agent, with an error that names the budget.
                _ if question.is_about_budget() => {}
                // Other questions are asked only if another client is there to answer them.
                Topic::Choice { .. } | Topic::Open { .. } | Topic::Input { .. } => return Ok(()),
            }
            let answer = Answer::Decline { reason: Some(UNATTENDED.into()) };
            let request = AnswerQuestion { agent: asker.id.clone(), question: question.id, answer };
            self.answer(request).await?;
        }
        Ok(())
    }

    async fn answer(&self, request: AnswerQuestion) -> Result<()> {
        let decline = Answer::Decline { reason: Some(UNATTENDED.into()) };
        let decline =
            AnswerQuestion { agent: request.agent.clone(), question: request.question, answer: decline };
        match self.connection.call(request).await {
            // Another client answered first.
            Err(error) if ErrorCode::of(&error) == ErrorCode::NotFound => Ok(()),
            // The host has identified this process as part of an agent's job, which may only decline.
            Err(error) if ErrorCode::of(&error) == ErrorCode::Refused => {
                print_stderr(&format!("rouse: {error}"));
                self.connection.call(decline).await
            }
            answered => answered,
        }
    }

    fn read_line(&mut self, terminal: File) {
        if !std::mem::replace(&mut self.reading, true) {
            // Discard what was typed before the question appeared, so that it is not taken for the answer.
            let _ = rustix::termios::tcflush(&terminal, rustix::termios::QueueSelector::IFlush);
            let typed = self.typed.clone();
            std::thread::spawn(move || {
                typed
                    .send(BufReader::new(terminal).lines().map_while(Result::ok).next().unwrap_or("n".into()))
            });
        }
    }
}
