//! The events of `rouse run --json`.

use std::path::Path;

use serde::Serialize;

use super::Usage;
use crate::{
    cli::timeline::Step,
    id::{Id, Kind},
    journal,
    journal::{Role, State, ToolKind, diff_text},
    rpc,
    rpc::{CallItem, Channel, ResultItem},
};

/// One line of the output.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RunEvent<'a> {
    Start {
        id: &'a Id,
    },
    Message {
        text: &'a str,
        attachments: &'a [String],
    },
    Delta {
        channel: &'static str,
        text: &'a str,
    },
    Text {
        text: &'a str,
    },
    Thinking {
        text: &'a str,
    },
    ToolCall {
        call: &'a str,
        name: &'a str,
        summary: &'a str,
        kind: ToolKind,
    },
    ToolResult {
        call: &'a str,
        text: &'a str,
        is_error: bool,
        diff: Option<String>,
        details: Option<ResultDetails<'a>>,
    },
    WorkStarted {
        work: Work<'a>,
    },
    WorkEnded {
        work: Work<'a>,
        outcome: Outcome<'a>,
        text: Option<&'a str>,
    },
    Notice {
        text: &'a str,
    },
    Note {
        text: &'a str,
    },
    Warning {
        text: &'a str,
    },
    Summary {
        text: &'a str,
    },
    Error {
        text: &'a str,
    },
    Retry {
        at: i64,
        attempt: u32,
        reason: &'a str,
    },
    Denied {
        id: &'a Id,
        action: &'a str,
        reason: &'a str,
    },
    Done {
        id: &'a Id,
        answer: &'a str,
        usage: Option<Usage>,
    },
    Failed {
        id: Option<&'a Id>,
        error: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ResultDetails<'a> {
    One(Details<'a>),
    Several { work: Vec<Details<'a>> },
}

#[derive(Serialize)]
pub struct Details<'a> {
    id: &'a Id,
    kind: Kind,
    name: &'a str,
    state: State,
    code: Option<i32>,
    seconds: Option<f64>,
    log: Option<&'a Path>,
    output: Option<&'a str>,
    truncated: bool,
    error: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Work<'a> {
    id: &'a Id,
    kind: Kind,
    name: &'a str,
    title: &'a str,
    role: Role,
    call: Option<&'a str>,
    task_bound: bool,
}

#[derive(Serialize)]
pub struct Outcome<'a> {
    state: State,
    succeeded: bool,
    seconds: f64,
    code: Option<i32>,
    error: Option<&'a str>,
    tools: u32,
    usage: Usage,
}

impl<'a> RunEvent<'a> {
    pub fn of_step(step: &Step<'a>) -> Self {
        match *step {
            Step::Message { text, attachments } => Self::Message { text, attachments },
            Step::Text(text) => Self::Text { text },
            Step::Thinking(text) => Self::Thinking { text },
            Step::Call(CallItem { call, name, title, kind, .. }) => {
                Self::ToolCall { call, name, summary: title, kind: *kind }
            }
            Step::Result(call, result) => Self::ToolResult {
                call: &call.call,
                text: &result.text,
                is_error: result.is_error,
                diff: (!result.diffs.is_empty()).then(|| diff_text(&result.diffs)),
                details: ResultDetails::of(call.kind, result),
            },
            Step::WorkStarted(item) => Self::WorkStarted { work: Work::of(&item.work) },
            Step::WorkEnded(item, ending) => Self::WorkEnded {
                work: Work::of(&item.work),
                outcome: Outcome::of(&ending.outcome),
                text: ending.text.as_deref(),
            },
            Step::Notice { text, .. } => Self::Notice { text },
            Step::Note(text) => Self::Note { text },
            Step::Warning(text) => Self::Warning { text },
            Step::Summary(text) => Self::Summary { text },
            Step::Error(text) => Self::Error { text },
        }
    }

    pub fn of_delta(channel: Channel, text: &'a str) -> Self {
        let channel = match channel {
            Channel::Text => "text",
            Channel::Thinking => "thinking",
        };
        Self::Delta { channel, text }
    }
}

impl<'a> ResultDetails<'a> {
    /// A command reports one job, which is the last if the command was run again. A delegation always reports
    /// a list.
    fn of(kind: ToolKind, result: &'a ResultItem) -> Option<Self> {
        let details = |details: &'a rpc::Details| Details {
            id: &details.id,
            kind: details.kind,
            name: &details.name,
            state: details.state,
            code: details.code,
            seconds: details.seconds,
            log: details.log.as_deref(),
            // An extension may have removed a secret from the result's text, so output that the text lacks is
            // omitted.
            output: Some(details.output.as_str()).filter(|output| result.text.contains(output)),
            truncated: details.truncated,
            error: details.error.as_deref(),
        };
        match (kind, &result.details[..]) {
            (_, []) => None,
            (ToolKind::Execute, [.., last]) => Some(Self::One(details(last))),
            (kind, [only]) if kind != ToolKind::Delegate => Some(Self::One(details(only))),
            (_, all) => Some(Self::Several { work: all.iter().map(details).collect() }),
        }
    }
}

impl<'a> Work<'a> {
    fn of(journal::Work { id, name, title, role, call, task_bound, .. }: &'a journal::Work) -> Self {
        Self { id, kind: id.kind(), name, title, role: *role, call: call.as_deref(), task_bound: *task_bound }
    }
}

impl<'a> Outcome<'a> {
    fn of(outcome: &'a journal::Outcome) -> Self {
        let journal::Outcome { state, succeeded, seconds, code, tools, usage, .. } = *outcome;
        Self {
            state,
            succeeded,
            seconds,
            code,
            error: outcome.error.as_deref(),
            tools,
            usage: Usage::of(usage),
        }
    }
}
