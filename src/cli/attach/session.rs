//! `rouse attach` on an agent: its transcript goes into the scrollback, above a live line and a prompt.

use std::{io, mem, ops::ControlFlow, path::PathBuf, time::Duration};

use anyhow::Result;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until},
};

use super::{
    completion::Menu,
    history::History,
    keys,
    keys::{Key, Motion},
    prompt::Prompt,
    screen::{Frame, Screen},
    status::{Status, TAIL_LINES},
};
use crate::{
    cli::{
        connection::Connection,
        launch,
        printer::Printer,
        questions,
        questions::Questions,
        styled::{ATTENTION, DIM, Line},
        terminal,
        timeline::Timeline,
    },
    config::{Environment, paths::StateDir},
    id::Id,
    rpc::{
        Answer, Checkout, ClientKind, Draft, ErrorCode, Event, Question, Row, SettingsChange, Standing,
        request::{Find, ListCommands, SendMessage, Stop, Tails, Unwatch},
    },
    storage,
};

/// Events that come faster than this are drawn together.
const FRAME: Duration = Duration::from_millis(30);
/// How often the clock and the commands' last lines are brought up to date.
const TICK: Duration = Duration::from_millis(250);
/// Dragging a window's edge sends many sizes, of which only the last is drawn.
const RESIZE_PAUSE: Duration = Duration::from_millis(100);
const MENU_ROWS: usize = 6;
const HINT: &str = "Tab completes · Ctrl-O expands · Ctrl-C pauses · Ctrl-D detaches";

/// How much of the transcript is printed when the host has sent it again.
#[derive(Clone, Copy, PartialEq)]
enum Reprint {
    Whole,
    /// What fills the screen, since the scrollback has the rest.
    End,
}

struct Session {
    connection: Connection,
    screen: Screen,
    status: Status,
    timeline: Timeline,
    printer: Printer,
    questions: Questions,
    reprint: Option<Reprint>,
    prompt: Prompt,
    menu: Option<Menu>,
    history: History,
    /// Why the message in the prompt is offered a worktree. The next key answers.
    offer: Option<String>,
    /// True if the last key was the first of the two that detach.
    is_quitting: bool,
    has_focus: bool,
}

pub async fn run(connection: Connection, row: Row, parting_file: Option<PathBuf>) -> Result<()> {
    let mut session = Session {
        connection,
        history: History::new(StateDir::locate(&Environment::current())?.history(&row.project)),
        screen: Screen::enter()?,
        timeline: Timeline::after(None),
        printer: Printer::new(io::stdout()),
        questions: Questions::of(row.id.clone()),
        status: Status::of(row),
        reprint: None,
        prompt: Prompt::default(),
        menu: None,
        offer: None,
        is_quitting: false,
        has_focus: true,
    };
    let result = session.serve().await;
    session.screen.print(session.printer.flush());
    // What was typed and not sent can be recalled after attaching again.
    let kept = session.history.add(session.prompt.text());
    // The chat that takes over gets that text too, and the agent, which a command such as `/new` changes.
    let parting = json!({ "agent": session.agent(), "unsent": session.prompt.text() });
    let handed = parting_file.map_or(Ok(()), |file| storage::save_json(&file, &parting));
    result.and(kept.and(handed).map_err(Into::into))
}

impl Session {
    fn agent(&self) -> Id {
        self.status.row.id.clone()
    }

    async fn serve(&mut self) -> Result<()> {
        let mut resized = signal(SignalKind::window_change())?;
        let (mut hung_up, mut terminated) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
        let mut keyboard = keys::read();
        self.introduce();
        self.connection.follow(&self.agent(), None).await?;
        let (mut tick, mut frame, mut resize) = (Instant::now(), None, None);
        loop {
            tokio::select! {
                event = self.connection.event() => match event {
                    Some(event) => self.take_in(&event).await?,
                    None => self.reconnect().await?,
                },
                keys = keyboard.recv() => {
                    let Some(keys) = keys else { return Ok(()) };
                    for key in keys {
                        match self.press(key).await {
                            Ok(ControlFlow::Break(())) => return Ok(()),
                            Ok(ControlFlow::Continue(())) => {}
                            Err(error) => self.screen.print([self.printer.error(&format!("✗ {error:#}"))]),
                        }
                    }
                    frame = Some(Instant::now());
                }
                () = sleep_until(tick), if self.status.has_clock() => {
                    self.fetch_tails().await;
                    tick = Instant::now() + TICK;
                }
                _ = resized.recv() => resize = Some(Instant::now() + RESIZE_PAUSE),
                () = sleep_until(resize.unwrap_or(tick)), if resize.is_some() => {
                    resize = None;
                    // The terminal may have rewrapped the frame, so nothing on the screen can be trusted.
                    self.start_reprint(Reprint::End).await?;
                }
                () = sleep_until(frame.unwrap_or(tick)), if frame.is_some() => {
                    frame = None;
                    if resize.is_none() && self.reprint.is_none() {
                        self.screen.draw(self.frame(), self.printer.has_colours)?;
                    }
                    continue;
                }
                _ = hung_up.recv() => return Ok(()),
                _ = terminated.recv() => return Ok(()),
            }
            frame.get_or_insert(Instant::now() + FRAME);
        }
    }

    fn title(&self) -> String {
        format!("{} ({})", self.status.row.name, self.status.row.id)
    }

    fn introduce(&mut self) {
        self.screen.set_title(&self.title());
        self.screen.print([self.printer.note(&self.title())]);
    }

    async fn reconnect(&mut self) -> Result<()> {
        launch::reconnect(&mut self.connection, ClientKind::Terminal).await?;
        self.screen.print(self.printer.flush());
        self.screen.print([self.printer.note("The host restarted.")]);
        self.connection.follow(&self.agent(), None).await
    }

    async fn start_reprint(&mut self, reprint: Reprint) -> Result<()> {
        self.reprint = Some(self.reprint.filter(|asked| *asked == Reprint::Whole).unwrap_or(reprint));
        self.connection.follow(&self.agent(), None).await
    }

    /// Shows the event, and moves to the conversation that an extension has just started in this one's place.
    async fn take_in(&mut self, event: &Event) -> Result<()> {
        let before = self.status.row.handover().cloned();
        self.show(event).await;
        let handover = self.status.row.handover().filter(|now| Some(*now) != before.as_ref());
        let Some(successor) = handover.map(|handover| handover.to.clone()) else { return Ok(()) };
        self.screen.print(self.printer.flush());
        self.switch_to(successor).await
    }

    async fn show(&mut self, event: &Event) {
        if event.audience().is_some_and(|agent| *agent != self.status.row.id) {
            return;
        }
        let reprint = self.reprint.take_if(|_| matches!(event, Event::Transcript { .. }));
        if reprint.is_some() {
            self.screen.clear();
            self.forget_transcript();
        }
        let steps = self.timeline.advance(event);
        let mut lines: Vec<String> = steps.iter().flat_map(|steps| self.printer.steps(steps)).collect();
        lines.extend(self.printer.live(event));
        let question =
            self.questions.update(event).map(|(asker, question)| self.printer.question(asker, question));
        let (question, name) = (question.unwrap_or_default(), self.status.row.name.clone());
        self.status.take_in(event);
        if reprint == Some(Reprint::End) {
            let taken = self.frame().lines.len() + question.len();
            lines.drain(
                ..(lines.len() + taken).saturating_sub(terminal::own_size().rows.into()).min(lines.len()),
            );
        }
        self.screen.print(lines.into_iter().chain(question));
        if self.status.row.name != name {
            self.screen.set_title(&self.title());
        }
        self.mark_read().await;
    }

    async fn mark_read(&self) {
        if self.has_focus && self.status.row.standing() == Standing::Unread {
            self.connection.mark_read(&self.agent()).await;
        }
    }

    fn forget_transcript(&mut self) {
        let is_expanded = mem::replace(&mut self.printer, Printer::new(io::stdout())).is_expanded;
        self.printer.is_expanded = is_expanded;
        (self.timeline, self.questions) = (Timeline::after(None), Questions::of(self.agent()));
    }

    async fn fetch_tails(&mut self) {
        let jobs: Vec<Id> = self.status.jobs().iter().map(|job| job.id.clone()).collect();
        if !jobs.is_empty() {
            // A lost host is dealt with where events are read.
            let tails = self.connection.call(Tails { jobs: jobs.clone(), lines: TAIL_LINES }).await;
            self.status.tails = jobs.into_iter().zip(tails.unwrap_or_default()).collect();
        }
    }

    fn frame(&self) -> Frame {
        let size = terminal::own_size();
        // The last column stays empty, since terminals differ in where they leave the cursor after it.
        let (columns, rows) = (usize::from(size.columns).max(8) - 1, usize::from(size.rows));
        let (mut prompt, (row, column)) = self.prompt.draw(columns, (rows / 2).max(1));
        if self.prompt.text().is_empty() {
            prompt[0].push(DIM, &self.questions.shown().map_or(HINT.to_owned(), questions::hint));
        }
        let menu = self.menu.iter().flat_map(|menu| menu.draw(MENU_ROWS.min(rows / 4)));
        let offer = self.offer.iter().flat_map(|reason| {
            [Line::of(ATTENTION, &format!("? {reason}")), Line::of(DIM, "  Work in a worktree? y · n")]
        });
        let below: Vec<Line> = prompt.into_iter().chain(menu).chain(offer).collect();

        let mut above = self.printer.preview(columns);
        above.extend(self.status.work_lines());
        above.extend([Line::default(), self.status.live_line(columns)]);
        // A frame that is higher than the screen could not be erased.
        above.drain(..(above.len() + below.len()).saturating_sub(rows).min(above.len()));
        let cursor = (above.len() + row, column);
        Frame { lines: above.into_iter().chain(below).map(|line| line.fit(columns)).collect(), cursor }
    }

    async fn press(&mut self, key: Key) -> Result<ControlFlow<()>> {
        let (menu, was_quitting) = (self.menu.take(), mem::replace(&mut self.is_quitting, key == Key::Quit));
        let is_offered = self.offer.take_if(|_| !matches!(key, Key::Focus(_))).is_some();
        match key {
            Key::Enter if is_offered => self.submit(Checkout::Worktree).await?,
            Key::Text(text) if is_offered && text.eq_ignore_ascii_case("y") => {
                self.submit(Checkout::Worktree).await?
            }
            Key::Text(text) if is_offered && text.eq_ignore_ascii_case("n") => {
                self.submit(Checkout::Shared).await?
            }
            Key::Quit if was_quitting => return Ok(ControlFlow::Break(())),
            Key::Quit => {}
            Key::EndOfInput if self.prompt.text().is_empty() => return Ok(ControlFlow::Break(())),
            Key::EndOfInput => self.prompt.delete(Motion::Right),
            Key::Text(text) => self.prompt.insert(&text),
            Key::Move(motion) => self.prompt.go(motion),
            Key::Delete(motion) => self.prompt.delete(motion),
            Key::Yank => self.prompt.yank(),
            Key::Up | Key::Down => self.go_vertically(key == Key::Up),
            Key::Complete | Key::CompleteBack => {
                let mut menu = match menu {
                    Some(menu) => menu,
                    None => Menu::for_word(&self.connection, &self.status.row, &self.prompt).await?,
                };
                self.menu = menu.step(key == Key::Complete, &mut self.prompt).then_some(menu);
            }
            Key::Enter => self.submit(Checkout::UnlessEdited).await?,
            Key::Pause => {
                let undelivered = self.connection.call(Stop { agent: self.agent(), work: false }).await?;
                self.prompt.give_back(undelivered);
            }
            Key::Expand => {
                self.printer.is_expanded ^= true;
                self.start_reprint(Reprint::Whole).await?;
            }
            Key::Focus(has_focus) => {
                self.has_focus = has_focus;
                self.mark_read().await;
            }
            Key::Redraw => self.start_reprint(Reprint::End).await?,
        }
        Ok(ControlFlow::Continue(()))
    }

    fn go_vertically(&mut self, is_up: bool) {
        let has_moved = if is_up { self.prompt.go_up() } else { self.prompt.go_down() };
        if !has_moved && let Some(text) = self.history.recall(self.prompt.text(), if is_up { -1 } else { 1 })
        {
            self.prompt.set(text);
        }
    }

    /// Sends what is in the prompt, which keeps it if that fails. `checkout` is where a new conversation works.
    async fn submit(&mut self, checkout: Checkout) -> Result<()> {
        let line = self.prompt.set(String::new());
        let Err(error) = self.send(&line, checkout).await else { return Ok(()) };
        self.prompt.give_back([line]);
        if ErrorCode::of(&error) != ErrorCode::Edited {
            return Err(error);
        }
        self.offer = Some(error.to_string());
        Ok(())
    }

    /// Whether a line that would do as a question's text is rather a message or a command. As in the chat, a message
    /// answers the model's own question, so its mentions are attached.
    async fn is_message(&self, line: &str) -> Result<bool> {
        if self.questions.shown().is_some_and(Question::is_open) {
            return Ok(true);
        }
        let Some(name) = line.strip_prefix('/').and_then(|rest| rest.split_whitespace().next()) else {
            return Ok(false);
        };
        let listing = ListCommands { agent: Some(self.agent()), cwd: self.status.row.project.clone() };
        Ok(self.connection.call(listing).await?.iter().any(|command| command.name == name))
    }

    async fn send(&mut self, line: &str, checkout: Checkout) -> Result<()> {
        let echo = self.printer.note(&format!("❯ {line}"));
        if let Some(request) = self.questions.answer(line)
            && !(matches!(request.answer, Answer::Text { .. }) && self.is_message(line).await?)
        {
            self.screen.print([echo]);
            return self.connection.call(request).await;
        }
        if line.trim().is_empty() {
            return Ok(());
        }
        let message = Draft { text: line.into(), typed: true, ..Draft::default() };
        let target = Some(self.agent().to_string());
        let settings = Some(SettingsChange { checkout: Some(checkout), ..SettingsChange::default() });
        let sent = self.connection.call(SendMessage { target, message, origin: None, settings }).await?;
        // The message is on its way, so a history that cannot be written is not worth an error.
        let _ = self.history.add(line);
        // A message is printed once the model has it.
        self.screen.print((!sent.is_message).then_some(echo));
        self.screen.print(sent.output.map(|output| self.printer.note(&output)));
        self.prompt.give_back(sent.draft);
        if sent.id != self.agent() {
            self.switch_to(sent.id).await?;
        }
        Ok(())
    }

    async fn switch_to(&mut self, agent: Id) -> Result<()> {
        self.connection.call(Unwatch { agent: self.agent() }).await?;
        self.status = Status::of(self.connection.call(Find { target: agent.to_string() }).await?);
        self.forget_transcript();
        self.introduce();
        self.connection.follow(&agent, None).await
    }
}
