//! Noticing that the user has brought a finished agent's work home without rouse, as with `git merge`, or has thrown
//! it out again.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use tokio::task::block_in_place;

use super::{
    Worktrees, pending,
    place::{Private, Worktree},
    start::{self, Start},
};
use crate::{
    agent::Agents,
    config::{Environment, repository},
    journal::WorktreeState,
    rpc::Row,
    storage::fingerprint,
};

impl Worktrees {
    /// Brings a row's `unapplied` up to date. No git runs unless a file that decides it has changed since the last
    /// time. An agent that has no environment borrows `env`, and does not keep it.
    pub async fn recheck(&self, agents: &Arc<Agents>, row: &Row, env: &Environment) -> Result<()> {
        let dir = row.agent().and_then(|agent| agent.worktree.as_deref()).filter(|_| row.state.is_over());
        let Some(mark) = dir.and_then(|dir| block_in_place(|| mark(row, dir))) else { return Ok(()) };
        let _alone = self.owners.lock(row.id.clone()).await;
        if self.checked.lock().insert(row.id.clone(), mark.clone()) == Some(mark) {
            return Ok(());
        }
        let agent = agents.load(&row.id)?;
        let agent_env = agent.env().map_or_else(|| agent.load_env(env.clone()), Ok)?;
        let worktree = Worktree::with(&agent, &agent_env).await?;
        if worktree.exists() {
            pending::publish(&worktree).await
        } else {
            agent.set_worktree_state(WorktreeState { unapplied: false, ..agent.worktree_state() })
        }
    }
}

/// Changes whenever the project's HEAD moves, or one of the agent's changed files is written on either side. `None`
/// if the worktree has been removed.
fn mark(row: &Row, dir: &Path) -> Option<String> {
    let Start { lacking, applied, .. } = Start::stored(&Private::beside(dir)).ok()?;
    let git_dir = repository::own_git_dir(&row.project)?;
    let mut files = vec![git_dir.join("logs/HEAD"), git_dir.join("MERGE_HEAD"), dir.join(".git")];
    let parents = row.owner.as_ref().map(|parent| dir.with_file_name(parent.as_str()));
    for top in [dir, &row.project].into_iter().chain(parents.as_deref()) {
        files.extend(lacking.iter().chain(applied.keys()).map(|path| top.join(path)));
    }
    let stamp = |file: &Path| file.symlink_metadata().map(|found| start::stamp(&found)).unwrap_or_default();
    Some(fingerprint(files.iter().map(|file| stamp(file) + "\n").collect::<String>().as_bytes()))
}
