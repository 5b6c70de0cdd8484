//! What a review shows of a worktree, and reverting changes in it. All of this can be done while the agent works.

use std::{slice, sync::Arc};

use anyhow::Result;
use bstr::BString;
use tokio::task::block_in_place;

use super::{
    Worktrees,
    changes::Changes,
    pending::Pending,
    place::Worktree,
    replay, start,
    tree::{Change, Version},
    undo,
};
use crate::{
    agent::Agent,
    journal::{Mode, WorktreeState},
    review::{AppliedBy, FileEdit},
    rpc::WorktreeReview,
};

impl Worktrees {
    /// `None` if the agent has no worktree at present.
    pub async fn review(&self, agent: &Arc<Agent>) -> Result<Option<WorktreeReview>> {
        let _alone = self.owners.lock(agent.id().clone()).await;
        let worktree = Worktree::of(agent).await?;
        if !worktree.exists() {
            agent.set_worktree_state(WorktreeState { unapplied: false, ..agent.worktree_state() })?;
            return Ok(None);
        }
        let mut changes = Changes::of(&worktree).await?;
        let Pending { edits, .. } = Pending::publish(&worktree, &mut changes).await?;
        let (project, origin) = (agent.header.project.clone(), worktree.project.top.clone());
        let commits = match worktree.project.resolve("HEAD").await.filter(|_| origin == project) {
            Some(head) => replay::unlanded(&worktree, &changes, &head).await?.len(),
            None => 0,
        };
        Ok(Some(WorktreeReview {
            project,
            dir: worktree.dir().to_owned(),
            origin,
            name: worktree.name(),
            commits,
            is_working: !worktree.is_at_rest(),
            files: block_in_place(|| edits.into_iter().map(FileEdit::describe).collect()),
            note: changes.left_out_names().map(|names| format!("Cannot be applied: {names}")),
            branch: worktree.branch,
        }))
    }

    /// A file's bytes as they would be without the changes that the project lacks.
    pub async fn base(&self, agent: &Arc<Agent>, path: &str) -> Result<Option<BString>> {
        let (_alone, worktree) = self.hold(agent).await?;
        let (edit, _) = Pending::among(&worktree, &Changes::of(&worktree).await?).await?.only(path)?;
        Ok(edit.before.map(|contents| contents.bytes.into()))
    }

    /// Takes those changes out of the worktree's file.
    pub async fn revert(&self, agent: &Arc<Agent>, path: &str) -> Result<()> {
        let (_alone, worktree) = self.hold(agent).await?;
        let (edit, change) = Pending::among(&worktree, &Changes::of(&worktree).await?).await?.only(path)?;
        let edit = FileEdit { before: edit.after, after: edit.before, ..edit };
        self.reviews.apply(&agent.root(), worktree.dir(), AppliedBy::User, slice::from_ref(&edit)).await?;
        agent.notify_model(format!("The user reverted the changes to {path}."));
        undo::record_revert(&worktree, Change { before: change.after, after: change.before, ..change }).await
    }

    /// Records the revert of a hunk that the user has made in an editor, so that undo can step it back.
    pub async fn reverted(
        &self,
        agent: &Arc<Agent>,
        path: String,
        [before, after]: [BString; 2],
    ) -> Result<()> {
        let (_alone, worktree) = self.hold(agent).await?;
        let store = start::store(&worktree);
        let put = async |text: BString| {
            anyhow::Ok(Version::new(Mode::File, start::put(&store, text.into()).await?))
        };
        agent.notify_model(format!("The user reverted a change to {path}."));
        undo::record_revert(
            &worktree,
            Change { path, before: Some(put(before).await?), after: Some(put(after).await?) },
        )
        .await
    }
}
