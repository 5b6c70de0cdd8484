//! `listed/` has a file for each unfinished or recently ended agent, so that a new host need not open every
//! journal to list them.

use std::{collections::HashMap, fs, mem, path::PathBuf, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Approval, Thinking},
    id::Id,
    journal::{State, Usage},
    rpc::{AgentDetail, Detail, Row, Standing, TodoItem},
    storage::{load_existing, save_json},
};

/// A file without a version is version 1.
const FORMAT: u32 = 1;

pub struct Listed {
    dir: PathBuf,
    /// Pending changes by agent: the contents to write, or `None` to remove the file.
    pending: Mutex<HashMap<Id, Option<ListedAgent>>>,
    /// Held while writing, so that an older row never overwrites a newer one.
    writing: Mutex<()>,
}

/// The stored part of an agent's [`Row`]. It is a separate type because rows belong to the RPC, which may
/// change in any release.
#[derive(Serialize, Deserialize)]
struct ListedAgent {
    version: Option<u32>,
    id: Id,
    name: String,
    state: State,
    owner: Option<Id>,
    project: PathBuf,
    title: String,
    started: Timestamp,
    ended: Option<Timestamp>,
    cwd: PathBuf,
    worktree: Option<PathBuf>,
    branch: Option<String>,
    #[serde(default)]
    unapplied: bool,
    model: String,
    thinking: Option<Thinking>,
    approval: Approval,
    usage: Usage,
    context_tokens: u64,
    context_window: Option<u64>,
    tools: u32,
    activity: Option<String>,
    error: Option<String>,
    #[serde(default)]
    todo: Vec<TodoItem>,
    #[serde(default)]
    standing: Standing,
    #[serde(default)]
    has_timers: bool,
}

impl Listed {
    pub fn new(dir: PathBuf) -> Arc<Self> {
        Arc::new(Self { dir, pending: Mutex::default(), writing: Mutex::default() })
    }

    /// A file that cannot be read is logged, and left as it is.
    pub fn load(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for file in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            match load_existing::<ListedAgent>(&file.path(), FORMAT) {
                Ok(agent) => rows.push(agent.into_row()),
                Err(error) => tracing::warn!("cannot list an agent: {:#}", anyhow::Error::from(error)),
            }
        }
        rows
    }

    /// Writes the agent's file, or removes it if `row` is `None`. The work is done on another thread, because
    /// callers hold the locks of the board and the agent.
    pub fn queue(self: &Arc<Self>, id: &Id, row: Option<&Row>) {
        self.pending.lock().insert(id.clone(), row.and_then(ListedAgent::of));
        let listed = self.clone();
        tokio::task::spawn_blocking(move || listed.flush());
    }

    /// Returns once everything that was queued is on disk.
    pub fn flush(&self) {
        let _writing = self.writing.lock();
        let pending = mem::take(&mut *self.pending.lock());
        for (id, agent) in pending {
            let file = self.dir.join(format!("{id}.json"));
            let updated = match agent {
                Some(agent) => save_json(&file, &agent),
                None => fs::remove_file(&file),
            };
            if let Err(error) = updated {
                tracing::warn!(%error, agent = %id, "cannot update the list of agents");
            }
        }
    }
}

impl ListedAgent {
    fn of(row: &Row) -> Option<Self> {
        let Row { id, name, state, owner, project, title, started, ended, detail: Detail::Agent(agent) } =
            row.clone()
        else {
            return None;
        };
        let AgentDetail {
            cwd,
            worktree,
            branch,
            unapplied,
            model,
            thinking,
            approval,
            usage,
            context_tokens,
            context_window,
            tools,
            activity,
            error,
            todo,
            standing,
            has_timers,
            ..
        } = *agent;
        Some(Self {
            version: Some(FORMAT),
            id,
            name,
            state,
            owner,
            project,
            title,
            started,
            ended,
            cwd,
            worktree,
            branch,
            unapplied,
            model,
            thinking,
            approval,
            usage,
            context_tokens,
            context_window,
            tools,
            activity,
            error,
            todo,
            standing,
            has_timers,
        })
    }

    fn into_row(self) -> Row {
        let agent = AgentDetail {
            cwd: self.cwd,
            worktree: self.worktree,
            branch: self.branch,
            unapplied: self.unapplied,
            model: self.model,
            thinking: self.thinking,
            approval: self.approval,
            usage: self.usage,
            context_tokens: self.context_tokens,
            context_window: self.context_window,
            tools: self.tools,
            activity: self.activity,
            error: self.error,
            todo: self.todo,
            standing: self.standing,
            has_timers: self.has_timers,
            ..AgentDetail::default()
        };
        let Self { id, name, state, owner, project, title, started, ended, .. } = self;
        Row { id, name, state, owner, project, title, started, ended, detail: Detail::Agent(agent.into()) }
    }
}
