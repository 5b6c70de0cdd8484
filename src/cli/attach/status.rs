//! What an attached agent is doing now: the live line, and the work and messages listed above it.

use std::collections::HashMap;

use anstyle::Style;
use jiff::Timestamp;

use crate::{
    cli::{
        printer::retry_line,
        questions::rows,
        styled::{ATTENTION, BAD, BOLD, CODE, DIM, GOOD, Line},
    },
    id::Id,
    journal::State,
    rpc::{AgentDetail, Event, Row, TodoStatus},
};

pub const TAIL_LINES: usize = 5;
const MOST_JOBS: usize = 2;
const MOST_CHILDREN: usize = 4;
/// The room that the step keeps before the model's name is left out.
const STEP_COLUMNS: usize = 16;

pub struct Status {
    pub row: Row,
    /// The agent's unfinished jobs and children, oldest first.
    work: Vec<Row>,
    pub tails: HashMap<Id, Vec<String>>,
}

impl Status {
    pub fn of(row: Row) -> Self {
        Self { row, work: Vec::new(), tails: HashMap::new() }
    }

    pub fn take_in(&mut self, event: &Event) {
        if matches!(event, Event::Rows { .. }) {
            self.work.clear();
        }
        for row in rows(event) {
            if row.id == self.row.id {
                self.row = row.clone();
            } else if row.owner.as_ref() == Some(&self.row.id) {
                self.work.retain(|known| known.id != row.id);
                self.work.extend((!row.state.is_over()).then(|| row.clone()));
            }
        }
        self.work.sort_by_key(|row| row.started);
    }

    /// The newest commands that are running. A service is left out, since it would stay there all day.
    pub fn jobs(&self) -> Vec<&Row> {
        let jobs: Vec<_> = self.work.iter().filter(|row| row.job().is_some_and(|job| !job.service)).collect();
        jobs[jobs.len().saturating_sub(MOST_JOBS)..].to_vec()
    }

    pub fn has_clock(&self) -> bool {
        !self.row.state.is_over() || !self.jobs().is_empty()
    }

    pub fn work_lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        let children: Vec<_> = self.work.iter().filter_map(|row| Some((row, row.agent()?))).collect();
        for (row, agent) in children.iter().take(MOST_CHILDREN) {
            let facts = format!("  {} · {}", elapsed(row), step(agent).unwrap_or(row.state.to_string()));
            lines.push(Line::of(style(row.state), "  ● ").and(BOLD, &row.name).and(DIM, &facts));
        }
        if children.len() > MOST_CHILDREN {
            lines.push(Line::of(DIM, &format!("  … {} more", children.len() - MOST_CHILDREN)));
        }
        for job in self.jobs() {
            // A command that the agent waits for has its call's line right above.
            let step = self.row.agent().and_then(|agent| agent.step.as_deref());
            if step.and_then(|step| step.strip_prefix("bash ")) != Some(&job.title) {
                let facts = format!("  {} · {}", elapsed(job), job.title);
                lines.push(Line::of(CODE, "  ● ").and(BOLD, &job.name).and(DIM, &facts));
            }
            let tail = self.tails.get(&job.id).into_iter().flatten();
            lines.extend(tail.map(|line| Line::of(DIM, &format!("  │ {line}"))));
        }
        let queued = self.row.agent().into_iter().flat_map(|agent| &agent.queued);
        lines.extend(queued.map(|text| Line::of(DIM, &format!("❯ (queued) {text}"))));
        lines
    }

    /// A rule across the terminal, with the state on its left and the model on its right.
    pub fn live_line(&self, columns: usize) -> Line {
        let Some(agent) = self.row.agent() else { return Line::default() };
        let mut left = Line::of(DIM, "── ").and(style(self.row.state), &self.row.state.to_string());
        if self.row.state != State::Paused {
            left.push(DIM, &format!(" {}", elapsed(&self.row)));
        }
        let done = agent.todo.iter().filter(|item| item.status == TodoStatus::Done).count();
        if done < agent.todo.len() {
            left.push(DIM, &format!(" · todo {done}/{}", agent.todo.len()));
        }
        let step = step(agent).map(|step| Line::of(DIM, &format!(" · {step}"))).unwrap_or_default();
        let short_model = agent.model.rsplit('/').next().unwrap_or_default();
        let least = step.width().min(STEP_COLUMNS);
        // Each form of the right side, with the room that it must leave for the step.
        let forms = [
            (format!(" {} ·", agent.model), step.width()),
            (format!(" {short_model} ·"), least),
            (String::new(), least),
        ];
        let right = forms.into_iter().find_map(|(model, kept)| {
            let form = Line::of(DIM, &format!("{model} {} ──", figures(agent)));
            (left.width() + kept + form.width() + 2 <= columns).then_some(form)
        });
        let right = right.unwrap_or_default();
        let left = left.then(step).fit(columns.saturating_sub(right.width() + 2));
        let rule = "─".repeat(columns.saturating_sub(left.width() + right.width() + 1));
        left.and(DIM, &format!(" {rule}")).then(right)
    }
}

fn style(state: State) -> Style {
    match state {
        State::Asking | State::Paused => ATTENTION,
        State::Done => GOOD,
        State::Failed | State::Killed => BAD,
        _ => CODE,
    }
}

fn step(agent: &AgentDetail) -> Option<String> {
    agent.retry.as_ref().map(retry_line).or(agent.progress.clone()).or(agent.step.clone())
}

fn elapsed(row: &Row) -> String {
    match row.ended.unwrap_or_else(Timestamp::now).duration_since(row.started).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// The context that is used, and the cost.
fn figures(agent: &AgentDetail) -> String {
    let context = match agent.context_window.filter(|window| *window > 0) {
        Some(window) => format!("{}% of {}k", 100 * agent.context_tokens / window, window / 1000),
        None => format!("{}k tokens", agent.context_tokens / 1000),
    };
    format!("{context} · ${:.2}", agent.usage.cost)
}
