//! What `rouse run` prints: progress and an answer, or JSON events.

use std::{
    io,
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::{
        output, print_stderr,
        printer::{Printer, retry_line},
    },
    id::{EntryId, Id},
    journal::State,
    rpc::{Event, Item, Question, Retry, Row, TranscriptEntry},
    text,
};

pub struct Report {
    json: bool,
    printer: Printer,
    agent: Option<Id>,
    seen: Option<EntryId>,
    retry: Option<Retry>,
    loading: Option<String>,
    answer: String,
    /// In a log, text is progress only if more follows; otherwise it is the answer, which goes elsewhere.
    held: Vec<String>,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            printer: Printer::new(io::stderr()),
            agent: None,
            seen: None,
            retry: None,
            loading: None,
            answer: String::new(),
            held: Vec::new(),
        }
    }

    /// `said` is a slash command's answer, which stands unless the model gives another.
    pub fn started(&mut self, agent: &Id, said: Option<String>, detached: bool) -> io::Result<()> {
        if let Some(said) = said.as_ref().filter(|_| !self.json && io::stderr().is_terminal()) {
            print_stderr(said);
        }
        (self.agent, self.answer) = (Some(agent.clone()), said.unwrap_or_default());
        match (self.json, detached) {
            (true, _) => emit(&json!({ "type": "start", "id": agent })),
            (false, true) => output(agent.as_str()),
            (false, false) => Ok(()),
        }
    }

    /// `row` is the agent's own, if the event carries it.
    pub fn event(&mut self, event: &Event, row: Option<&Row>) -> Result<()> {
        match event {
            Event::Transcript { entries, .. } => entries.iter().try_for_each(|entry| self.entry(entry))?,
            Event::Entry { entry, .. } => self.entry(entry)?,
            Event::Delta { channel, text, .. } if self.json => {
                emit(&json!({ "type": "delta", "channel": channel, "text": text }))?
            }
            _ => {}
        }
        // The entries are dealt with, which leaves the printer only the reply in progress.
        if !self.json && io::stderr().is_terminal() {
            progress(&self.printer.event(event));
        }
        if let Event::Row { row: child } = event
            && child.owner == self.agent
            && child.state == State::Paused
        {
            print_stderr(&format!("{} is paused; `rouse send {} …` carries on.", child.name, child.id));
        }
        if let Some(agent) = row.and_then(Row::agent).filter(|agent| agent.progress != self.loading) {
            self.loading = agent.progress.clone();
            progress(&Vec::from_iter(self.loading.as_ref().map(|line| self.printer.note(line))));
        }
        if let Some(agent) = row.and_then(Row::agent).filter(|agent| agent.retry != self.retry) {
            self.retry = agent.retry.clone();
            match &self.retry {
                Some(Retry { at, attempt, reason, .. }) if self.json => {
                    emit(&json!({ "type": "retry", "at": at, "attempt": attempt, "reason": reason }))?;
                }
                Some(Retry { plan_limit: true, .. }) => {}
                Some(retry) => progress(&[self.printer.note(&retry_line(retry))]),
                None => {}
            }
        }
        Ok(())
    }

    fn entry(&mut self, entry: &TranscriptEntry) -> Result<()> {
        if self.seen >= Some(entry.id) {
            return Ok(());
        }
        self.seen = Some(entry.id);
        let texts = entry
            .items
            .iter()
            .filter_map(|item| if let Item::Text { text } = item { Some(text.as_str()) } else { None });
        let texts: Vec<&str> = texts.collect();
        if !texts.is_empty() {
            self.answer = texts.join("\n\n");
        }
        if self.json {
            return entry.items.iter().try_for_each(|item| Ok(emit(&serde_json::to_value(item)?)?));
        }
        let lines = self.printer.entry(entry);
        // The user knows their own prompt, and a failure is told at the end.
        if matches!(entry.items[..], [Item::Message { .. } | Item::Error { .. }]) {
            return Ok(());
        }
        let may_be_answer =
            !texts.is_empty() && !entry.items.iter().any(|item| matches!(item, Item::ToolCall { .. }));
        if !lines.is_empty() {
            progress(&std::mem::take(&mut self.held));
        }
        if may_be_answer && !io::stderr().is_terminal() {
            self.held = lines
        } else {
            progress(&lines)
        }
        Ok(())
    }

    pub fn question(&mut self, asker: &Row, question: &Question) {
        progress(&self.printer.question(asker, question));
    }

    pub fn denied(&self, asker: &Row, question: &Question) -> io::Result<()> {
        if self.json {
            return emit(
                &json!({ "type": "denied", "id": asker.id, "action": question.action, "reason": question.reason }),
            );
        }
        let action = text::headline(&question.action, 100);
        print_stderr(&format!(
            "Denied, with no terminal to ask on: {} wants to {action}. See --approval.",
            asker.name
        ));
        Ok(())
    }

    pub fn restarted(&mut self) {
        progress(&self.printer.flush());
        print_stderr("The host restarted; carrying on.");
    }

    pub fn ended(&mut self, row: &Row) -> Result<ExitCode> {
        let agent = row.agent();
        let done = row.state == State::Done;
        if self.json && done {
            emit(
                &json!({ "type": "done", "id": row.id, "answer": self.answer, "usage": agent.map(|agent| agent.usage) }),
            )?;
        }
        match (io::stdout().is_terminal(), io::stderr().is_terminal()) {
            _ if self.json || self.answer.is_empty() => {}
            _ if !done => progress(&self.held),
            // It is on the screen already.
            (true, true) => {}
            (true, false) => output(&text::sanitize_for_terminal(self.answer.trim_end()))?,
            (false, _) => output(self.answer.trim_end())?,
        }
        let error =
            agent.and_then(|agent| agent.error.clone()).unwrap_or(format!("the agent was {}", row.state));
        anyhow::ensure!(done, error);
        Ok(ExitCode::SUCCESS)
    }

    pub fn failed(&self, error: &str) {
        if self.json {
            let _ = emit(&json!({ "type": "failed", "id": self.agent, "error": error }));
        }
    }
}

fn emit(event: &Value) -> io::Result<()> {
    output(&event.to_string())
}

fn progress(lines: &[String]) {
    let _ = lines.iter().try_for_each(|line| writeln!(io::stderr(), "{line}"));
}
