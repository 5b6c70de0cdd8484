//! `rouse attach` on an agent: prints its transcript into the terminal's scrollback, above a prompt.

use std::{
    io,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use rustyline::{
    Cmd, ConditionalEventHandler, DefaultEditor, EventContext, EventHandler, ExternalPrinter, KeyCode,
    KeyEvent, Modifiers, RepeatCount, error::ReadlineError,
};
use tokio::sync::mpsc;

use super::{
    connection::Connection,
    launch, output, print_stderr,
    printer::{Printer, retry_line},
    questions::{Questions, rows},
    terminal::Modes,
    timeline::{Step, Timeline},
    viewer,
    viewer::Parting,
};
use crate::{
    config::{Environment, paths::StateDir},
    id::Id,
    journal::State,
    rpc::{
        ClientKind, Draft, Event, Retry, Row,
        request::{Find, JobSocket, SendMessage, Snapshot, Stop, Wait},
    },
    text,
};

const PROMPT: &str = "❯ ";
const CHORD: Duration = Duration::from_secs(2);
/// Takes the prompt off the screen on the way out, and undoes the line editor's bracketed paste.
const LEAVE_PROMPT: &str = "\r\x1b[K\x1b[?2004l";

enum Input {
    Line(String),
    Pause,
    Detach,
}

pub async fn attach(target: String) -> Result<ExitCode> {
    let connection = launch::connect(ClientKind::Terminal).await?;
    let row = connection.call(Find { target }).await?;
    if row.agent().is_some() {
        return steer(connection, row).await.map(|()| ExitCode::SUCCESS);
    }
    let socket = connection.call(JobSocket { job: row.id.clone() }).await?;
    if let Parting::Detached = viewer::view(&socket).await? {
        print_stderr(&format!("Detached; {} runs on.", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    // The host may have been replaced in the meantime, or stopped for good.
    if launch::running_host(&StateDir::locate(&Environment::current())?).await?.is_none() {
        print_stderr(&format!("{} has ended.", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    let connection = launch::connect(ClientKind::Script).await?;
    connection.call(Wait { target: row.id.to_string() }).await?;
    output(&text::sanitize_for_terminal(&connection.call(Snapshot { target: row.id.to_string() }).await?))?;
    Ok(ExitCode::SUCCESS)
}

struct Session<P> {
    agent: Id,
    connection: Connection,
    screen: P,
    timeline: Timeline,
    printer: Printer,
    questions: Questions,
    last: Option<(State, Option<Retry>)>,
    /// The line that the user typed last, until something else is printed below it.
    echoed: Option<String>,
}

async fn steer(connection: Connection, row: Row) -> Result<()> {
    let modes = Modes::save()?;
    modes.hold_keys()?;
    let mut editor = DefaultEditor::new()?;
    let screen = editor.create_external_printer()?;
    let (questions, printer) = (Questions::of(row.id.clone()), Printer::new(io::stdout()));
    output(&printer.note(&format!(
        "{} ({}) · Enter sends · Ctrl-C pauses · Ctrl-\\ Ctrl-\\ detaches",
        row.name, row.id
    )))?;
    let mut session = Session {
        agent: row.id,
        connection,
        screen,
        timeline: Timeline::after(None),
        printer,
        questions,
        last: None,
        echoed: None,
    };
    let result = session.run(read_lines(editor)).await;
    output(LEAVE_PROMPT)?;
    result
}

impl<P: ExternalPrinter> Session<P> {
    async fn run(&mut self, mut inputs: mpsc::UnboundedReceiver<Input>) -> Result<()> {
        self.connection.follow(&self.agent, None).await?;
        loop {
            let lines = tokio::select! {
                event = self.connection.event() => match event {
                    Some(event) => self.show(&event),
                    None => {
                        launch::reconnect(&mut self.connection, ClientKind::Terminal).await?;
                        self.connection.follow(&self.agent, None).await?;
                        [self.printer.flush(), vec![self.printer.note("The host restarted.")]].concat()
                    }
                },
                input = inputs.recv() => {
                    let outcome = match input {
                        Some(Input::Line(line)) => self.submit(line).await,
                        Some(Input::Pause) => self.pause().await,
                        Some(Input::Detach) | None => return Ok(()),
                    };
                    outcome.unwrap_or_else(|error| vec![self.printer.error(&format!("Not sent: {error:#}"))])
                }
            };
            if !lines.is_empty() {
                self.echoed = None;
                self.screen.print(lines.join("\n") + "\n")?;
            }
        }
    }

    fn show(&mut self, event: &Event) -> Vec<String> {
        let mut lines = Vec::new();
        for steps in self.timeline.advance(event) {
            let printed = self.printer.steps(&steps);
            // The line editor has shown the message already.
            let is_echo =
                matches!(steps[..], [Step::Message { text, .. }] if Some(text) == self.echoed.as_deref());
            lines.extend(if is_echo { vec![String::new()] } else { printed });
        }
        lines.extend(self.printer.live(event));
        if let Some(row) = rows(event).iter().find(|row| row.id == self.agent) {
            let now = (row.state, row.agent().and_then(|agent| agent.retry.clone()));
            if self.last.replace(now.clone()).as_ref() != Some(&now) {
                lines.extend(status(now).map(|status| self.printer.note(&status)));
            }
        }
        if let Some((asker, question)) = self.questions.update(event) {
            lines.extend(self.printer.question(asker, question));
        }
        lines
    }

    async fn submit(&mut self, line: String) -> Result<Vec<String>> {
        self.echoed = Some(line.clone());
        if let Some(answer) = self.questions.answer(&line) {
            return self.connection.call(answer).await.map(|()| Vec::new());
        }
        if line.trim().is_empty() {
            return Ok(Vec::new());
        }
        let message = Draft { text: line.into(), typed: true, ..Draft::default() };
        let request =
            SendMessage { target: Some(self.agent.to_string()), message, origin: None, settings: None };
        let sent = self.connection.call(request).await?;
        let draft = sent.draft.map(|draft| format!("Taken out of the conversation: {draft}"));
        Ok(sent.output.into_iter().chain(draft).map(|note| self.printer.note(&note)).collect())
    }

    async fn pause(&self) -> Result<Vec<String>> {
        let unseen = self.connection.call(Stop { agent: self.agent.clone(), work: false }).await?;
        Ok(unseen.iter().map(|text| self.printer.note(&format!("Not delivered: {text}"))).collect())
    }
}

fn status((state, retry): (State, Option<Retry>)) -> Option<String> {
    Some(match (state, retry) {
        (_, Some(retry)) => retry_line(&retry),
        (State::Done | State::Failed | State::Killed, _) => {
            format!("── {state}; a message starts a follow-up")
        }
        (State::Paused, _) => "── paused; a message carries on".into(),
        (State::Waiting, _) => "── waiting for its work".into(),
        _ => return None,
    })
}

/// Acts on a key without touching the line being edited.
struct OnKey<F>(F);

impl<F: Fn() + Send + Sync> ConditionalEventHandler for OnKey<F> {
    fn handle(&self, _: &rustyline::Event, _: RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        self.0();
        Some(Cmd::Noop)
    }
}

fn read_lines(mut editor: DefaultEditor) -> mpsc::UnboundedReceiver<Input> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let (pauses, detaches, last_press) = (sender.clone(), sender.clone(), Mutex::new(None));
    let pause = move || {
        let _ = pauses.send(Input::Pause);
    };
    // Two presses are detected here, because rustyline treats Ctrl-\ as the quit key before it matches
    // sequences.
    let detach = move || {
        if last_press.lock().replace(Instant::now()).is_some_and(|first| first.elapsed() < CHORD) {
            let _ = detaches.send(Input::Detach);
        }
    };
    editor.bind_sequence(KeyEvent::ctrl('C'), EventHandler::Conditional(Box::new(OnKey(pause))));
    editor.bind_sequence(KeyEvent::ctrl('\\'), EventHandler::Conditional(Box::new(OnKey(detach))));
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    thread::spawn(move || {
        loop {
            match editor.readline(PROMPT) {
                Ok(line) => {
                    let _ = editor.add_history_entry(&line);
                    let _ = sender.send(Input::Line(line));
                }
                Err(ReadlineError::Interrupted) => {}
                Err(_) => return sender.send(Input::Detach),
            }
        }
    });
    receiver
}
