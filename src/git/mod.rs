//! `:AgentGit`: the user's own git, run and parsed here so that the editor never waits for it.

mod blame;
mod change;
mod command;
mod copy;
mod discard;
mod draft;
mod index;
mod job;
mod kept;
mod log;
mod object;
mod operation;
mod patch;
mod quoting;
mod redacted;
mod repo;
mod status;
mod turns;

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
pub use quoting::quote;
pub use repo::{Call, LINK, Repo, SUBMODULE};
use rmpv::Value;
use turns::{Arrival, Turns};

use crate::{
    agent::Agents,
    config::{Environment, paths::StateDir},
    editor::Editor,
    id::Id,
    job::Supervisor,
    rpc::{
        git::{Action, GitOp, Ran},
        wire::encode,
    },
};

pub struct Git {
    state: StateDir,
    jobs: Arc<Supervisor>,
    agents: Arc<Agents>,
    turns: Turns,
    running: Mutex<HashMap<Id, Arc<job::Running>>>,
}

impl Git {
    pub fn new(state: StateDir, jobs: Arc<Supervisor>, agents: Arc<Agents>) -> Self {
        Self { state, jobs, agents, turns: Turns::default(), running: Mutex::default() }
    }

    /// `dir` is any path in the repository, whether or not it exists.
    pub async fn handle(
        &self,
        dir: &BString,
        op: GitOp,
        mut arrival: Arrival<'_>,
        env: &Environment,
        editor: Option<Arc<Editor>>,
    ) -> Result<Value> {
        let dir = dir.to_path()?;
        let found = Repo::discover(dir, env).await;
        if let Ok(repo) = &found
            && op.is_ordered()
            && !op.may_write()
        {
            self.turns.read(repo, arrival.take()).await;
        }
        match op {
            GitOp::Run { words, key, keep, captures } => {
                // `init`, `clone` and `config` need no repository, and other commands report the lack of one
                // themselves.
                let repo = found.unwrap_or_else(|_| Repo::outside(dir, env));
                let command = command::Command::parse(&repo, words, captures).await;
                if command.only_reads() {
                    self.turns.read(&repo, arrival).await;
                    return encode(&command.read(&repo).await?);
                }
                let turn = self.turns.job(&repo, arrival).await;
                let recovery = copy::keep_uncommitted(&repo, &keep).await?;
                encode(&Ran { recovery, ..self.run_job(repo, command, turn, editor, key).await? })
            }
            GitOp::Change { action, targets } => {
                let repo = found?;
                let _turn = self.turns.write(&repo, arrival).await;
                encode(&match action {
                    Action::Stage => change::stage(&repo, &targets).await?,
                    Action::Unstage => change::unstage(&repo, &targets).await?,
                    Action::Discard | Action::Ours | Action::Theirs => {
                        discard::discard(&repo, action, &targets).await?
                    }
                })
            }
            GitOp::Add { paths, force } => {
                let repo = found?;
                let _turn = self.turns.write(&repo, arrival).await;
                encode(&index::add(&repo, &paths, force).await?)
            }
            GitOp::Write(write) => {
                let repo = found?;
                let _turn = self.turns.write(&repo, arrival).await;
                encode(&index::write(&repo, write).await?)
            }
            GitOp::Status { expanded } => encode(&status::read(&found?, &expanded).await?),
            GitOp::Diffs { files } => encode(&status::diffs(&found?, &files).await?),
            GitOp::Read { words } => encode(&command::output(&found?, &words).await?),
            GitOp::Log { words, limit } => encode(&log::read(&found?, &words, limit).await?),
            GitOp::Blame { words, path, contents } => {
                encode(&blame::read(&found?, &words, &path, contents).await?)
            }
            GitOp::Object { revision, path, is_brief } => {
                encode(&object::read(&found?, &revision, path, is_brief).await?)
            }
            GitOp::Words { command } => {
                encode(&command::words(&found.unwrap_or_else(|_| Repo::outside(dir, env)), command).await)
            }
            GitOp::Draft => encode(&draft::message(&found?, &self.agents).await?),
        }
    }
}
