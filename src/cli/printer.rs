//! A transcript as lines for a terminal's scrollback.

use std::{
    mem,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use anstyle::Style;

use super::{
    markdown::Markdown,
    questions,
    styled::{ATTENTION, BAD, BOLD, DIM, GOOD, Line, PLAIN, USER},
    terminal,
    timeline::Step,
};
use crate::{
    journal::{Block, FileDiff, Role, diff_text},
    rpc::{CallItem, Channel, Details, Event, Question, ResultItem, Retry, Row, Topic, WorkEnding, WorkItem},
    text,
};

const RESULT_LINES: usize = 4;
const DIFF_LINES: usize = 40;
/// How much of an unfinished line is drawn, so that drawing it again and again stays cheap.
const LONGEST_PREVIEW: usize = 4 << 10;

pub struct Printer {
    /// `None` if the output is not a terminal, in which case lines are not wrapped.
    terminal: Option<OwnedFd>,
    pub has_colours: bool,
    /// True if output and diffs are printed whole.
    pub is_expanded: bool,
    lines: Vec<String>,
    /// How many bytes of the reply in progress have arrived.
    streamed: usize,
    /// The unfinished last line of the reply in progress.
    partial: String,
    /// Whether the next entry's text has been printed as it streamed.
    text_was_streamed: bool,
    markdown: Markdown,
    /// The call whose line was printed last. The result of any other call is preceded by that call's name.
    last_call: Option<String>,
}

pub fn retry_line(retry: &Retry) -> String {
    if retry.plan_limit {
        return format!("Asleep until {}: {}", text::local_time(retry.at), retry.reason);
    }
    let seconds = (retry.at - jiff::Timestamp::now().as_second()).max(0);
    format!("Retry {} in {seconds}s: {}", retry.attempt, retry.reason)
}

/// One line with the kind, name, id and state of a piece of work.
fn heading(details: &Details) -> String {
    format!("{} {} ({}): {}", details.kind, details.name, details.id, state_of(details))
}

fn state_of(Details { state, code, seconds, error, .. }: &Details) -> String {
    let Some(seconds) = seconds else { return format!("{state} in the background") };
    let code = code.map(|code| format!(" with code {code}")).unwrap_or_default();
    let error = error.as_ref().map(|error| format!(": {}", text::headline(error, 200))).unwrap_or_default();
    let duration = Duration::try_from_secs_f64(*seconds).unwrap_or_default();
    format!("{state}{code} after {}{error}", text::duration(duration))
}

impl Printer {
    pub fn new(stream: impl AsFd + RawStream) -> Self {
        Self {
            has_colours: AutoStream::choice(&stream) != ColorChoice::Never,
            terminal: stream.is_terminal().then(|| stream.as_fd().try_clone_to_owned().ok()).flatten(),
            is_expanded: false,
            lines: Vec::new(),
            streamed: 0,
            partial: String::new(),
            text_was_streamed: false,
            markdown: Markdown::default(),
            last_call: None,
        }
    }

    /// The lines of the reply in progress that the event completes.
    pub fn live(&mut self, event: &Event) -> Vec<String> {
        match event {
            Event::Transcript { live, .. } => {
                let live: String = live
                    .iter()
                    .filter_map(
                        |block| if let Block::Text { text } = block { Some(text.as_str()) } else { None },
                    )
                    .collect();
                self.stream(live.get(self.streamed..).unwrap_or_default());
            }

            Event::Delta { channel: Channel::Text, text, .. } => self.stream(text),
            Event::LiveEnded { .. } => {
                self.text_was_streamed = self.streamed > 0;
                self.end_text();
            }
            _ => {}
        }
        mem::take(&mut self.lines)
    }

    /// Ends the reply in progress, and returns its unfinished line.
    pub fn flush(&mut self) -> Vec<String> {
        self.end_text();
        mem::take(&mut self.lines)
    }

    /// How the part of the reply that has yet to be printed would look if the reply ended here.
    pub fn preview(&self, columns: usize) -> Vec<Line> {
        let mut markdown = self.markdown.clone();
        let partial = text::tail(&self.partial, LONGEST_PREVIEW);
        let mut lines = if partial.is_empty() { Vec::new() } else { markdown.line(partial, columns) };
        lines.extend(markdown.end(columns));
        lines
    }

    pub fn note(&self, note: &str) -> String {
        self.paint(DIM, note)
    }

    pub fn error(&self, error: &str) -> String {
        self.paint(BAD, error)
    }

    pub fn question(&mut self, asker: &Row, question: &Question) -> Vec<String> {
        self.push(ATTENTION, &format!("? {} {}", asker.name, question.phrase()));
        match &question.topic {
            Topic::Approval { reason, preview, .. } => {
                // The preview is never cut short, because nobody can approve what they have not been shown.
                self.diff(&preview.diffs, usize::MAX);
                for line in preview.arguments.iter().flat_map(|arguments| arguments.lines()) {
                    self.push(DIM, &format!("  {line}"));
                }
                self.push(DIM, &format!("  ({reason})"));
            }
            Topic::Choice { .. } | Topic::Open { .. } => {
                for (option, number) in question.options.iter().zip(1..) {
                    self.push(PLAIN, &format!("  {number}. {}", option.label));
                }
            }
            Topic::Input { .. } => {}
        }
        self.push(BOLD, &format!("  {}", questions::hint(question)));
        mem::take(&mut self.lines)
    }

    /// The lines for the steps of one journal entry.
    pub fn steps(&mut self, steps: &[Step]) -> Vec<String> {
        let text_was_streamed = mem::take(&mut self.text_was_streamed);
        for step in steps.iter().filter(|step| !(text_was_streamed && matches!(step, Step::Text(_)))) {
            self.step(*step);
        }
        mem::take(&mut self.lines)
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Message { text, attachments } => {
                self.end_text();
                self.lines.push(String::new());
                for line in text.lines() {
                    self.push(USER, &format!("❯ {line}"));
                }
                for label in attachments {
                    self.push(DIM, &format!("  + {label}"));
                }
                self.lines.push(String::new());
            }
            Step::Text(text) => {
                self.end_text();
                self.stream(text);
                self.end_text();
            }
            Step::Call(CallItem { call, name, title, .. }) => {
                let title = self.paint(PLAIN, &self.fit(title, name.len() + 3));
                self.lines.push(format!("{} {title}", self.paint(BOLD, &format!("● {name}"))));
                self.last_call = Some(call.clone());
            }
            Step::Result(call, result) => self.result(call, result),
            Step::WorkEnded(WorkItem { work, .. }, WorkEnding { details: Some(details), .. })
                if work.role == Role::Shared =>
            {
                self.push(ATTENTION, &format!("◆ !{}: {}", work.title, state_of(details)));
                self.excerpt(DIM, &details.output);
            }
            Step::Notice { details: Some(details), .. } if details.state.is_over() => {
                self.push(ATTENTION, &format!("◆ {}", heading(details)));
                self.excerpt(DIM, &details.output);
            }
            Step::Notice { text, details } => {
                let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
                self.push(ATTENTION, &format!("◆ {first}"));
                self.excerpt(DIM, details.map_or(rest, |details| &details.output));
            }
            Step::Note(text) => self.push(DIM, text),
            Step::Warning(text) => self.push(ATTENTION, &format!("! {text}")),
            Step::Summary(text) => {
                self.push(ATTENTION, "◆ Compacted");
                self.excerpt(DIM, text);
            }
            Step::Error(text) => self.push(BAD, &format!("✗ {text}")),
            Step::Thinking(_) | Step::WorkStarted(_) | Step::WorkEnded(..) => {}
        }
    }

    fn result(&mut self, call: &CallItem, result: &ResultItem) {
        if self.last_call.as_ref() != Some(&call.call) {
            self.push(PLAIN, &self.fit(&format!("↳ {} {}", call.name, call.title), 0));
        }
        let style = if result.is_error { BAD } else { DIM };
        if !result.diffs.is_empty() {
            self.diff(&result.diffs, self.most(DIFF_LINES));
        } else if result.details.is_empty() {
            self.excerpt(style, result.summary.as_ref().unwrap_or(&result.text));
        }
        for details in &result.details {
            let style = if details.error.is_some() { BAD } else { style };
            self.push(style, &format!("  {}", self.fit(&heading(details), 2)));
            self.excerpt(style, &details.output);
        }
    }

    fn excerpt(&mut self, style: Style, text: &str) {
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in lines.iter().take(self.most(RESULT_LINES)) {
            self.push(style, &format!("  │ {}", self.fit(line, 4)));
        }
        self.elide(lines.len().saturating_sub(self.most(RESULT_LINES)));
    }

    fn most(&self, lines: usize) -> usize {
        if self.is_expanded { usize::MAX } else { lines }
    }

    /// A terminal gets line numbers, and anything else the unified format.
    fn diff(&mut self, diffs: &[FileDiff], most: usize) {
        let lines: Vec<(Style, String)> = match self.terminal {
            Some(_) => diffs.iter().flat_map(|diff| numbered(diff, diffs.len() > 1)).collect(),
            None => diff_text(diffs).lines().map(|line| (diff_style(line), line.to_owned())).collect(),
        };
        for (style, line) in lines.iter().take(most) {
            self.push(*style, &format!("  {line}"));
        }
        self.elide(lines.len().saturating_sub(most));
    }

    fn elide(&mut self, lines: usize) {
        if lines > 0 {
            self.push(DIM, &format!("  │ … {}", text::count(lines, "more line")));
        }
    }

    /// Prints each line as soon as it is complete, and on a terminal a long one row by row.
    fn stream(&mut self, piece: &str) {
        self.streamed += piece.len();
        for part in piece.split_inclusive('\n') {
            self.partial.push_str(part.trim_end_matches(['\r', '\n']));
            if part.ends_with('\n') {
                self.end_line();
            }
        }
        if let Some(columns) = self.columns().filter(|_| self.partial.len() <= LONGEST_PREVIEW) {
            let rows = self.markdown.settled(&self.partial, columns);
            self.draw(rows);
        }
    }

    fn end_line(&mut self) {
        let line = mem::take(&mut self.partial);
        match self.columns() {
            Some(columns) => {
                let rows = self.markdown.line(&line, columns);
                self.draw(rows);
            }
            None => self.push(PLAIN, &line),
        }
    }

    fn end_text(&mut self) {
        if !self.partial.is_empty() {
            self.end_line();
        }
        self.streamed = 0;
        if let Some(columns) = self.columns() {
            let rows = self.markdown.end(columns);
            self.draw(rows);
        }
    }

    fn draw(&mut self, lines: Vec<Line>) {
        for line in lines {
            self.lines.push(line.paint(self.has_colours));
            self.last_call = None;
        }
    }

    fn push(&mut self, style: Style, line: &str) {
        self.lines.push(self.paint(style, line));
        self.last_call = None;
    }

    fn paint(&self, style: Style, text: &str) -> String {
        let style = if self.has_colours { style } else { PLAIN };
        format!("{style}{}{style:#}", text::sanitize_for_terminal(text))
    }

    fn fit(&self, line: &str, margin: usize) -> String {
        let room = self.columns().unwrap_or(200).saturating_sub(margin + 1).max(10);
        text::fit(&line.replace('\t', "    "), self.most(room))
    }

    fn columns(&self) -> Option<usize> {
        terminal::columns(self.terminal.as_ref()?)
    }
}

fn diff_style(line: &str) -> Style {
    match line.as_bytes().first() {
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        _ => DIM,
    }
}

/// As in the chat, a removed line has its old number, and any other its new one.
fn numbered(diff: &FileDiff, is_named: bool) -> Vec<(Style, String)> {
    let mut lines = Vec::from_iter(is_named.then(|| (BOLD, diff.path.display().to_string())));
    for (index, hunk) in diff.hunks.iter().enumerate() {
        let (heading, body) = hunk.split_once('\n').unwrap_or((hunk, ""));
        let [mut old, mut new] = ['-', '+'].map(|side| {
            let start = heading.split_once(side).and_then(|(_, range)| range.split([',', ' ']).next());
            start.and_then(|start| start.parse::<usize>().ok()).unwrap_or(1)
        });
        lines.extend((index > 0).then(|| (DIM, "   ⋮".to_owned())));
        for line in body.lines() {
            let number = match line.as_bytes().first() {
                Some(b'\\') => String::new(),
                Some(b'-') => old.to_string(),
                _ => new.to_string(),
            };
            old += usize::from(!line.starts_with(['+', '\\']));
            new += usize::from(!line.starts_with(['-', '\\']));
            lines.push((diff_style(line), format!("{number:>4} {line}")));
        }
    }
    lines
}
