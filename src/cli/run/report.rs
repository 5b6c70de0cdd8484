//! What `rouse run` prints: progress and an answer, or JSON events.

use std::{
    io,
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Result;

use crate::{
    cli::{
        json,
        json::RunEvent,
        output, print_stderr,
        printer::{Printer, retry_line},
        timeline::{Step, Timeline},
    },
    id::{EntryId, Id},
    journal::State,
    rpc::{Event, Question, Retry, Row},
    text,
};

pub struct Report {
    json: bool,
    printer: Printer,
    agent: Option<Id>,
    timeline: Timeline,
    retry: Option<Retry>,
    loading: Option<String>,
    answer: String,
    /// The model's latest text, held back when standard error is not a terminal. If more steps follow, the
    /// text is printed as progress. Otherwise it is the answer, which goes to standard output only.
    pending_text: Vec<String>,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            printer: Printer::new(io::stderr()),
            agent: None,
            timeline: Timeline::after(None),
            retry: None,
            loading: None,
            answer: String::new(),
            pending_text: Vec::new(),
        }
    }

    /// `command_output` is what a slash command answered. It is the run's answer unless the model replies.
    pub fn started(&mut self, agent: &Id, command_output: Option<String>, detached: bool) -> io::Result<()> {
        if let Some(text) = command_output.as_ref().filter(|_| !self.json && io::stderr().is_terminal()) {
            print_stderr(text);
        }
        self.agent = Some(agent.clone());
        self.answer = command_output.unwrap_or_default();
        match (self.json, detached) {
            (true, _) => json::print(&RunEvent::Start { id: agent }),
            (false, true) => output(agent.as_str()),
            (false, false) => Ok(()),
        }
    }

    /// Skips the entries up to `since`, which are from before this run.
    pub fn follow_from(&mut self, since: Option<EntryId>) {
        self.timeline = Timeline::after(since);
    }

    /// `row` is the row of the run's agent, if the event carries that row.
    pub fn event(&mut self, event: &Event, row: Option<&Row>) -> Result<()> {
        for steps in self.timeline.advance(event) {
            self.steps(&steps)?;
        }
        if self.json {
            if let Event::Delta { channel, text, .. } = event {
                json::print(&RunEvent::of_delta(*channel, text))?;
            }
        } else if io::stderr().is_terminal() {
            progress(&self.printer.live(event));
        }
        if let Event::Row { row: child } = event
            && child.owner == self.agent
            && child.state == State::Paused
        {
            print_stderr(&format!("{} is paused; `rouse send {} …` carries on.", child.name, child.id));
        }
        if let Some(agent) = row.and_then(Row::agent).filter(|agent| agent.progress != self.loading) {
            self.loading = agent.progress.clone();
            if let Some(line) = &self.loading {
                progress(&[self.printer.note(line)]);
            }
        }
        if let Some(agent) = row.and_then(Row::agent).filter(|agent| agent.retry != self.retry) {
            self.retry = agent.retry.clone();
            match &self.retry {
                Some(Retry { at, attempt, reason, .. }) if self.json => {
                    json::print(&RunEvent::Retry { at: *at, attempt: *attempt, reason })?;
                }
                Some(Retry { plan_limit: true, .. }) => {}
                Some(retry) => progress(&[self.printer.note(&retry_line(retry))]),
                None => {}
            }
        }
        Ok(())
    }

    /// Reports the steps of one journal entry.
    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        let texts: Vec<&str> = steps
            .iter()
            .filter_map(|step| if let Step::Text(text) = step { Some(*text) } else { None })
            .collect();
        if !texts.is_empty() {
            self.answer = texts.join("\n\n");
        }
        if self.json {
            for step in steps {
                json::print(&RunEvent::of_step(step))?;
            }
            return Ok(());
        }
        let lines = self.printer.steps(steps);
        // The user's own prompt is not repeated, and an error is printed when the run ends.
        if matches!(steps, [Step::Message { .. } | Step::Error(_)]) {
            return Ok(());
        }
        let may_be_answer = !texts.is_empty() && !steps.iter().any(|step| matches!(step, Step::Call(_)));
        if !lines.is_empty() {
            progress(&std::mem::take(&mut self.pending_text));
        }
        if may_be_answer && !io::stderr().is_terminal() {
            self.pending_text = lines;
        } else {
            progress(&lines);
        }
        Ok(())
    }

    pub fn question(&mut self, asker: &Row, question: &Question) {
        progress(&self.printer.question(asker, question));
    }

    pub fn denied(&self, asker: &Row, action: &str, reason: &str) -> io::Result<()> {
        if self.json {
            return json::print(&RunEvent::Denied { id: &asker.id, action, reason });
        }
        let action = text::headline(action, 100);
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
            let usage = agent.map(|agent| json::Usage::of(agent.usage));
            json::print(&RunEvent::Done { id: &row.id, answer: &self.answer, usage })?;
        }
        match (io::stdout().is_terminal(), io::stderr().is_terminal()) {
            _ if self.json || self.answer.is_empty() => {}
            _ if !done => progress(&self.pending_text),
            // The answer was already streamed to the same terminal.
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
            let _ = json::print(&RunEvent::Failed { id: self.agent.as_ref(), error });
        }
    }
}

/// Writes lines that the [`Printer`] has already sanitised and styled. A failed write is ignored.
fn progress(lines: &[String]) {
    for line in lines {
        let _ = writeln!(io::stderr(), "{line}");
    }
}
