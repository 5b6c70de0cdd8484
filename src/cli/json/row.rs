//! The elements of `rouse ls --json`.

use std::{collections::BTreeMap, path::Path};

use jiff::Timestamp;
use serde::Serialize;

use super::Usage;
use crate::{
    config::{Approval, Thinking},
    id::Id,
    journal::State,
    rpc,
    rpc::{Detail, Standing, Topic},
};

#[derive(Serialize)]
pub struct Row<'a> {
    id: &'a Id,
    name: &'a str,
    state: State,
    owner: Option<&'a Id>,
    project: &'a Path,
    title: &'a str,
    started: Timestamp,
    ended: Option<Timestamp>,
    #[serde(flatten)]
    detail: RowDetail<'a>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "a row lives only while it is written out")]
enum RowDetail<'a> {
    Agent {
        cwd: &'a Path,
        #[serde(skip_serializing_if = "Option::is_none")]
        worktree: Option<&'a Path>,
        #[serde(skip_serializing_if = "Option::is_none")]
        branch: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        unapplied: Option<bool>,
        model: &'a str,
        thinking: Option<Thinking>,
        approval: Approval,
        usage: Usage,
        context_tokens: u64,
        context_window: Option<u64>,
        tools: u32,
        activity: Option<&'a str>,
        error: Option<&'a str>,
        retry: Option<Retry<'a>>,
        progress: Option<&'a str>,
        questions: Vec<Question<'a>>,
        queued: &'a [String],
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        segments: BTreeMap<&'a str, &'a str>,
        loaded: bool,
        step: Option<&'a str>,
        todo: Vec<TodoItem<'a>>,
        unread: bool,
        dismissed: bool,
    },
    Job {
        log: &'a Path,
        pid: Option<u32>,
        worker_pid: Option<u32>,
        code: Option<i32>,
        signal: Option<&'a str>,
        service: bool,
    },
}

#[derive(Serialize)]
struct TodoItem<'a> {
    text: &'a str,
    status: String,
}

#[derive(Serialize)]
struct Retry<'a> {
    at: i64,
    attempt: u32,
    plan_limit: bool,
    reason: &'a str,
}

#[derive(Serialize)]
struct Question<'a> {
    id: u32,
    work: Option<&'a Id>,
    /// An approval has an action and a reason, and any other question a prompt.
    action: Option<&'a str>,
    reason: Option<&'a str>,
    prompt: Option<&'a str>,
    options: Vec<&'a str>,
}

impl<'a> Row<'a> {
    pub fn of(row: &'a rpc::Row) -> Self {
        let detail = match &row.detail {
            Detail::Agent(agent) => RowDetail::Agent {
                cwd: &agent.cwd,
                worktree: agent.worktree.as_deref(),
                branch: agent.branch.as_deref(),
                unapplied: agent.worktree.as_ref().map(|_| agent.unapplied),
                model: &agent.model,
                thinking: agent.thinking,
                approval: agent.approval,
                usage: Usage::of(agent.usage),
                context_tokens: agent.context_tokens,
                context_window: agent.context_window,
                tools: agent.tools,
                activity: agent.activity.as_deref(),
                error: agent.error.as_deref(),
                retry: (agent.retry.as_ref()).map(|retry| Retry {
                    at: retry.at,
                    attempt: retry.attempt,
                    plan_limit: retry.plan_limit,
                    reason: &retry.reason,
                }),
                progress: agent.progress.as_deref(),
                questions: agent.questions.iter().map(Question::of).collect(),
                queued: &agent.queued,
                segments: agent.segments.iter().map(|(key, segment)| (&**key, &*segment.text)).collect(),
                loaded: agent.loaded,
                step: agent.step.as_deref(),
                todo: (agent.todo.iter())
                    .map(|item| TodoItem { text: &item.text, status: item.status.to_string() })
                    .collect(),
                unread: agent.standing == Standing::Unread,
                dismissed: agent.standing == Standing::Dismissed,
            },
            Detail::Job(job) => RowDetail::Job {
                log: &job.log,
                pid: job.pid,
                worker_pid: job.worker_pid,
                code: job.code,
                signal: job.signal.as_deref(),
                service: job.service,
            },
        };
        let rpc::Row { id, name, state, owner, project, title, started, ended, detail: _ } = row;
        Self {
            id,
            name,
            state: *state,
            owner: owner.as_ref(),
            project,
            title,
            started: *started,
            ended: *ended,
            detail,
        }
    }
}

impl<'a> Question<'a> {
    fn of(question: &'a rpc::Question) -> Self {
        let (action, reason, prompt) = match &question.topic {
            Topic::Approval { action, reason, .. } => (Some(action.as_str()), Some(reason.as_str()), None),
            Topic::Choice { prompt } | Topic::Open { prompt } | Topic::Input { prompt, .. } => {
                (None, None, Some(prompt.as_str()))
            }
        };
        let options = question.options.iter().map(|option| option.label.as_str()).collect();
        Self { id: question.id, work: question.work.as_ref(), action, reason, prompt, options }
    }
}
