//! Running `worktree.setup` in a new worktree. It is judged and confined as a command of the agent's, because it
//! runs the project's code.

use std::{fs, sync::Arc};

use anyhow::Result;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Worktrees, changes::Changes, others, place::Private};
use crate::{agent::Agent, config::Approval};

impl Worktrees {
    /// Has `agent` run the command in the worktree of `owner`, unless that was done before, and waits for it as for
    /// any command. The model hears how it ended in a notice.
    pub(super) async fn set_up(
        &self,
        agent: &Arc<Agent>,
        owner: &Arc<Agent>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let (top, since) = (owner.header.checkout(), agent.leaf());
        let marker = Private::beside(top).setup();
        // In plan mode the command could write nothing, so it waits for the plan to be carried out.
        let (Ok(call), false) = (fs::read_to_string(&marker), agent.approval() == Approval::Plan) else {
            return Ok(());
        };
        let command = agent.await_env().await.config.worktree.setup.clone();
        // A host that died while it waited has left the job running.
        let started = || agent.work().into_iter().find(|work| work.call.as_ref() == Some(&call));
        let is_put_off = || stop.is_cancelled() || agent.is_suspending();
        let mut was_untouched = false;
        if !command.trim().is_empty() && started().is_none() {
            // What somebody has put there since the worktree was made must not pass for the command's output.
            let worktree = self.hold(owner).await?.1;
            was_untouched = others::unprovided(&worktree, &Changes::of(&worktree).await?).is_empty();
            let arguments = json!({ "command": command, "name": "setup", "cwd": top });
            if let Err(error) =
                agent.call_unprompted(call.clone(), "background_monitor", arguments, stop).await
                && !is_put_off()
            {
                let text = format!("The worktree is not set up, because `{command}` was not run. {error:#}");
                agent.warn(text.clone());
                agent.notify_model(text);
            }
        }
        if let Some(job) = started() {
            agent.show_progress(Some("Setting up its worktree".into()));
            tokio::select! {
                () = agent.has_update(&job.id) => {}
                () = agent.steered_after(since) => {}
                () = stop.cancelled() => {}
            }
            agent.show_progress(None);
            if was_untouched && agent.outcome(&job.id).is_some() {
                let (_alone, worktree) = self.hold(owner).await?;
                others::discount(&worktree, Changes::of(&worktree).await?)?;
            }
        }
        if !is_put_off() {
            // Children that share the worktree may have got here together.
            let _ = fs::remove_file(marker);
        }
        Ok(())
    }
}
