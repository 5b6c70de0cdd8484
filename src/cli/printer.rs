//! A transcript as lines for a terminal's scrollback.

use std::{
    collections::HashMap,
    io::IsTerminal,
    mem,
    os::fd::{AsFd, OwnedFd},
};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthChar;

use super::terminal;
use crate::{
    id::EntryId,
    journal::{Block, Role, Work},
    rpc::{Channel, Event, Item, Question, Retry, Row, TranscriptEntry},
    text,
};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const CODE: Style = AnsiColor::Cyan.on_default();
const USER: Style = AnsiColor::Blue.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const ATTENTION: Style = AnsiColor::Yellow.on_default().bold();

const RESULT_LINES: usize = 4;
const DIFF_LINES: usize = 40;

pub struct Printer {
    /// Absent when the output is not a terminal, and so gets no colours and no wrapping.
    terminal: Option<OwnedFd>,
    lines: Vec<String>,
    /// The last entry printed, so that a snapshot repeats nothing.
    printed: Option<EntryId>,
    /// The reply in progress: how many bytes of it have come, and its unfinished line.
    streamed: usize,
    partial: String,
    /// Whether the next entry's text has been printed as it streamed.
    text_was_streamed: bool,
    markdown: Markdown,
    /// The calls that await their result, and the one whose line was printed last.
    calls: HashMap<String, String>,
    last_call: Option<String>,
}

#[derive(Default)]
struct Markdown {
    in_fence: bool,
    in_code: bool,
    in_bold: bool,
}

pub fn retry_line(retry: &Retry) -> String {
    if retry.plan_limit {
        return format!("Asleep until {}: {}", text::local_time(retry.at), retry.reason);
    }
    let seconds = (retry.at - jiff::Timestamp::now().as_second()).max(0);
    format!("Retry {} in {seconds}s: {}", retry.attempt, retry.reason)
}

impl Printer {
    pub fn new(stream: impl AsFd + IsTerminal) -> Self {
        Self {
            terminal: stream.is_terminal().then(|| stream.as_fd().try_clone_to_owned().ok()).flatten(),
            lines: Vec::new(),
            printed: None,
            streamed: 0,
            partial: String::new(),
            text_was_streamed: false,
            markdown: Markdown::default(),
            calls: HashMap::new(),
            last_call: None,
        }
    }

    /// The lines that the event completes.
    pub fn event(&mut self, event: &Event) -> Vec<String> {
        match event {
            Event::Transcript { entries, live, .. } => {
                self.lines = entries.iter().flat_map(|entry| self.entry(entry)).collect();
                let live: String = live
                    .iter()
                    .filter_map(
                        |block| if let Block::Text { text } = block { Some(text.as_str()) } else { None },
                    )
                    .collect();
                self.stream(live.get(self.streamed..).unwrap_or_default());
            }
            Event::Entry { entry, .. } => return self.entry(entry),
            Event::Delta { channel: Channel::Text, text, .. } => self.stream(text),
            Event::LiveEnded { .. } => {
                self.text_was_streamed = self.streamed > 0;
                self.end_text();
            }
            _ => {}
        }
        mem::take(&mut self.lines)
    }

    /// What is left of a reply in progress.
    pub fn flush(&mut self) -> Vec<String> {
        self.end_text();
        mem::take(&mut self.lines)
    }

    pub fn note(&self, note: &str) -> String {
        self.paint(DIM, note)
    }

    pub fn error(&self, error: &str) -> String {
        self.paint(BAD, error)
    }

    pub fn question(&mut self, asker: &Row, question: &Question) -> Vec<String> {
        self.push(ATTENTION, &format!("? {} wants to {}", asker.name, question.action));
        // All of it: nobody can approve what they have not been shown.
        self.diff(question.diff.as_deref().unwrap_or_default(), usize::MAX);
        self.push(DIM, &format!("  ({})", question.reason));
        let always = match question.always.join("`, `") {
            none if none.is_empty() => none,
            prefixes => format!(" · a: always for `{prefixes}`"),
        };
        self.push(BOLD, &format!("  y: once{always} · n [reason]: no"));
        mem::take(&mut self.lines)
    }

    pub fn entry(&mut self, entry: &TranscriptEntry) -> Vec<String> {
        if self.printed >= Some(entry.id) {
            return Vec::new();
        }
        self.printed = Some(entry.id);
        let text_was_streamed = mem::take(&mut self.text_was_streamed);
        for item in
            entry.items.iter().filter(|item| !(text_was_streamed && matches!(item, Item::Text { .. })))
        {
            self.item(item);
        }
        mem::take(&mut self.lines)
    }

    fn item(&mut self, item: &Item) {
        match item {
            Item::Message { text, attachments } => {
                self.end_text();
                self.lines.push(String::new());
                text.lines().for_each(|line| self.push(USER, &format!("❯ {line}")));
                attachments.iter().for_each(|label| self.push(DIM, &format!("  + {label}")));
                self.lines.push(String::new());
            }
            Item::Text { text } => {
                self.end_text();
                self.stream(text);
                self.end_text();
            }
            Item::ToolCall { call, name, summary } => {
                let line = format!(
                    "{} {}",
                    self.paint(BOLD, &format!("● {name}")),
                    self.paint(PLAIN, &self.fit(summary, name.len() + 3))
                );
                self.lines.push(line);
                self.calls.insert(call.clone(), format!("{name} {summary}"));
                self.last_call = Some(call.clone());
            }
            Item::ToolResult { call, text, is_error, diff } => {
                if let Some(label) = self.calls.remove(call).filter(|_| self.last_call.as_ref() != Some(call))
                {
                    self.push(PLAIN, &self.fit(&format!("↳ {label}"), 0));
                }
                match diff {
                    Some(diff) => self.diff(diff, DIFF_LINES),
                    None => self.excerpt(if *is_error { BAD } else { DIM }, text),
                }
            }
            Item::Notice { text }
            | Item::WorkEnded { text: Some(text), work: Work { role: Role::Shared, .. }, .. } => {
                let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
                self.push(ATTENTION, &format!("◆ {}", first.trim_start_matches("### ")));
                self.excerpt(DIM, rest);
            }
            Item::Note { text } => self.push(DIM, text),
            Item::Warning { text } => self.push(ATTENTION, &format!("! {text}")),
            Item::Summary { text } => {
                self.push(ATTENTION, "◆ Compacted");
                self.excerpt(DIM, text);
            }
            Item::Error { text } => self.push(BAD, &format!("✗ {text}")),
            Item::Thinking { .. } | Item::WorkStarted { .. } | Item::WorkEnded { .. } => {}
        }
    }

    fn excerpt(&mut self, style: Style, text: &str) {
        let lines: Vec<&str> =
            text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Log: ")).collect();
        for line in lines.iter().take(RESULT_LINES) {
            self.push(style, &format!("  │ {}", self.fit(line, 4)));
        }
        self.elide(lines.len().saturating_sub(RESULT_LINES));
    }

    fn diff(&mut self, diff: &str, most: usize) {
        for line in diff.lines().take(most) {
            let style = match line.as_bytes().first() {
                Some(b'+') => GOOD,
                Some(b'-') => BAD,
                _ => DIM,
            };
            self.push(style, &format!("  {line}"));
        }
        self.elide(diff.lines().count().saturating_sub(most));
    }

    fn elide(&mut self, lines: usize) {
        if lines > 0 {
            self.push(DIM, &format!("  │ … {}", text::count(lines, "more line")));
        }
    }

    /// Prints each line as soon as it is complete or fills the terminal's width.
    fn stream(&mut self, piece: &str) {
        self.streamed += piece.len();
        for part in piece.split_inclusive('\n') {
            self.partial.push_str(part.trim_end_matches(['\r', '\n']));
            while let Some(at) = self.wrap_point() {
                let rest = self.partial.split_off(at);
                let line = mem::replace(&mut self.partial, rest.trim_start_matches(' ').to_owned());
                self.prose(&line);
            }
            if part.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn wrap_point(&self) -> Option<usize> {
        let columns = self.columns().filter(|_| !self.markdown.in_fence)?;
        let mut used = 0;
        let (full, _) = self.partial.char_indices().find(|(at, c)| {
            used += c.width().unwrap_or(1);
            used >= columns && *at > 0
        })?;
        Some(self.partial[..full].rfind(' ').filter(|space| *space > full / 2).unwrap_or(full))
    }

    fn end_line(&mut self) {
        let line = mem::take(&mut self.partial);
        let is_fence = line.trim_start().starts_with("```");
        match (is_fence, self.markdown.in_fence) {
            (true, _) => self.push(DIM, &line),
            (false, true) => self.push(CODE, &line),
            (false, false) if line.starts_with('#') => self.push(BOLD, &line),
            (false, false) => self.prose(&line),
        }
        self.markdown = Markdown { in_fence: self.markdown.in_fence != is_fence, ..Markdown::default() };
    }

    fn end_text(&mut self) {
        if !self.partial.is_empty() {
            self.end_line();
        }
        (self.streamed, self.markdown) = (0, Markdown::default());
    }

    /// Shows `code` and **bold** by style instead of by their marks.
    fn prose(&mut self, line: &str) {
        if self.terminal.is_none() {
            return self.push(PLAIN, line);
        }
        let mut painted = String::new();
        for (index, span) in line.split('`').enumerate() {
            self.markdown.in_code ^= index > 0;
            if self.markdown.in_code {
                painted += &self.paint(CODE, span);
                continue;
            }
            for (index, run) in span.split("**").enumerate() {
                self.markdown.in_bold ^= index > 0;
                painted += &self.paint(if self.markdown.in_bold { BOLD } else { PLAIN }, run);
            }
        }
        self.lines.push(painted);
        self.last_call = None;
    }

    fn push(&mut self, style: Style, line: &str) {
        self.lines.push(self.paint(style, line));
        self.last_call = None;
    }

    fn paint(&self, style: Style, text: &str) -> String {
        let style =
            if self.terminal.is_some() && std::env::var_os("NO_COLOR").is_none() { style } else { PLAIN };
        format!("{style}{}{style:#}", text::sanitize_for_terminal(text))
    }

    fn fit(&self, line: &str, margin: usize) -> String {
        text::fit(
            &line.replace('\t', "    "),
            self.columns().unwrap_or(200).saturating_sub(margin + 1).max(10),
        )
    }

    fn columns(&self) -> Option<usize> {
        terminal::columns(self.terminal.as_ref()?)
    }
}
