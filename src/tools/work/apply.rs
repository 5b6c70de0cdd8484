//! `apply`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{runtime::Handle, task::block_in_place};

use super::Target;
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    id::Kind,
    journal::{FileDiff, ToolKind, ToolOutput},
    review::{Contents, FileEdit},
    tools::{ToolServices, builtin::Builtin, files::change},
    worktree::Pending,
};

/// The diffs are only for people to read, so files past this many bytes of them are shown by name alone.
const LARGEST_DIFFS: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    id: String,
}

impl Builtin for Apply {
    const NAME: &str = "apply";
    const KIND: ToolKind = ToolKind::Edit;
    const DESCRIPTION: &str = "Merge the changes in a child's worktree into the project.";
    const FOR_CHILDREN: bool = false;

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        let child = self.child(agent)?;
        // Plans are made on a blocking thread, which may wait for git.
        let pending = Handle::current().block_on(Pending::of(&child))?;
        let writes = pending.edits.iter().map(|edit| write_of(edit, agent));
        // `Control` orders the call after a `send` or a `wait` in the same reply, and before a later one.
        Ok(CallPlan::new(Self::KIND, &child.header.name, writes.chain([Effect::Control])))
    }

    async fn preview(&self, call: &Call, _: &ToolServices) -> Result<Vec<FileDiff>> {
        Ok(diffs(&Pending::of(&self.child(&call.agent)?).await?.edits))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let child = self.child(&call.agent)?;
        let mut shown = Vec::new();
        let check = |pending: &Pending| {
            // Approval has judged only the files in the plan.
            let is_planned = |edit| call.plan.effects.contains(&write_of(edit, &call.agent));
            ensure!(
                pending.edits.iter().all(is_planned),
                "Not applied: more files have changed in the worktree since this call was made. Call it again."
            );
            shown = diffs(&pending.edits);
            Ok(())
        };
        let applied = services.worktrees.apply_for_parent(&child, check).await?;
        shown.retain(|diff| applied.files.contains(&diff.path));

        let (mut text, is_error) = (applied.to_string(), !applied.conflicts.is_empty());
        if is_error || applied.left_out.is_some() {
            text += &format!("\nThe worktree is {}.", child.header.checkout().display());
        }
        if is_error {
            text += &format!(
                " Make its changes yourself, or leave them for the user's :AgentReview {}.",
                child.id()
            );
        }
        Ok(ToolOutput { diffs: shown, is_error, ..ToolOutput::text(text) })
    }
}

impl Apply {
    fn child(&self, agent: &Arc<Agent>) -> Result<Arc<Agent>> {
        let (_, work) = Target::name(&self.id, agent)?;
        ensure!(work.id.kind() == Kind::Agent, "`{}` is not a child", self.id);
        agent.agents().load(&work.id)
    }
}

fn write_of(edit: &FileEdit, agent: &Agent) -> Effect {
    Effect::Write(agent.header.checkout().join(&edit.path))
}

fn diffs(edits: &[FileEdit]) -> Vec<FileDiff> {
    fn bytes(side: &Option<Contents>) -> &[u8] {
        side.as_ref().map_or(&[], |contents| &contents.bytes)
    }
    let (mut diffs, mut size) = (Vec::new(), 0);
    for FileEdit { path, before, after } in edits {
        let (before, after) = (bytes(before), bytes(after));
        let diff = if size > LARGEST_DIFFS || before.contains(&0) || after.contains(&0) {
            FileDiff { path: path.clone(), hunks: Vec::new() }
        } else {
            block_in_place(|| change::diff(&path.to_string_lossy(), before, after))
        };
        size += diff.hunks.iter().map(String::len).sum::<usize>();
        diffs.push(diff);
    }
    diffs
}
