//! The approval mode as it applies on this machine, and keeping the model and the user told of it.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;

use super::{Agent, Core};
use crate::{
    config::{Approval, Config},
    journal::{Body, MODE_HEADING},
    sandbox,
    sandbox::{Place, Unavailable},
};

#[derive(Clone, Copy, PartialEq)]
pub struct Mode {
    /// `Edits` where `Sandbox` was chosen and cannot be had.
    pub approval: Approval,
    /// Whether commands run in the sandbox.
    pub confines: bool,
}

impl Mode {
    fn new(chosen: Approval, has_sandbox: bool) -> Self {
        let approval = if chosen == Approval::Sandbox && !has_sandbox { Approval::Edits } else { chosen };
        Self { approval, confines: has_sandbox && chosen.wants_sandbox() }
    }

    /// What the model is told.
    pub fn describe(self) -> String {
        let allows = match (self.approval, self.confines) {
            (Approval::Sandbox, _) => {
                "Edits in the project and commands need no approval. Commands are confined: they write only to \
                 the project, /tmp and package caches, cannot read credentials, and reach package registries \
                 and your own servers. Other hosts ask the user, as do git commands that write. Give \
                 `unsandboxed` only for what needs more, such as git push or gh; that asks too."
            }
            (Approval::Plan, true) => {
                "Change nothing: edits are refused, and commands find the project read-only. Investigate, then \
                 answer with a plan for the user to approve."
            }
            (Approval::Plan, false) => {
                "Change nothing: edits are refused, as are all commands but plain ones that read, such as git \
                 diff. Investigate, then answer with a plan for the user to approve."
            }
            (Approval::Edits, _) => {
                "Edits in the project need no approval. Commands ask the user unless they only read."
            }
            (Approval::Ask, _) => "Each edit and command asks the user.",
            (Approval::Auto, _) => "Nothing asks the user, and nothing confines commands.",
        };
        format!("{MODE_HEADING}{}. {allows}", self.approval)
    }
}

impl Agent {
    /// The mode by which to judge a call. This waits for the host's trial of the sandbox.
    pub async fn mode(self: &Arc<Self>, config: &Config) -> Mode {
        let chosen = self.approval();
        let problem = if chosen.wants_sandbox() { self.check_sandbox(config).await.err() } else { None };
        if let Some(problem) = &problem {
            self.root().warn_once(warning(problem));
        }
        Mode::new(chosen, problem.is_none())
    }

    /// Fails if this agent's commands cannot be confined, whatever its mode.
    pub async fn check_sandbox(&self, config: &Config) -> Result<(), Unavailable> {
        sandbox::check_project(&self.header.project, config)?;
        self.agents.probe.outcome().await
    }

    /// Like [`Self::mode`], but hopes for the best while the trial runs. Nothing may run on the strength of this.
    pub(super) fn presumed_mode(&self) -> Mode {
        Mode::new(self.approval(), self.known_problem().is_none())
    }

    /// Why the sandbox that the mode wants cannot be had, as far as is known yet.
    pub(super) fn known_problem(&self) -> Option<Unavailable> {
        let agent_env = self.env().filter(|_| self.approval().wants_sandbox())?;
        let checked = sandbox::check_project(&self.header.project, &agent_env.config);
        checked.and_then(|()| self.agents.probe.presumed()).err()
    }

    /// Tells the model of a mode that it does not know of. That is done in a notice, since changing the system
    /// prompt would cost the prompt cache.
    pub(super) fn tell_mode(&self, core: &mut Core) -> Result<()> {
        if let Some(problem) = self.known_problem().filter(|_| self.parent.is_none()) {
            core.warn_once(warning(&problem));
        }
        let text = self.presumed_mode().describe();
        if !last_told(core).is_some_and(|told| told.contains(&text)) {
            core.commit(Body::ModelNote { text })?;
        }
        Ok(())
    }

    /// The file that the agent's commands mean by a path. Confined ones have a `/tmp` of their own.
    pub(super) fn as_commands_see(&self, path: PathBuf) -> PathBuf {
        let is_elsewhere = !path.starts_with(&self.header.project) && Place::may_replace(&path);
        match self.env().filter(|_| is_elsewhere && self.presumed_mode().confines) {
            Some(agent_env) => Place::of(&self.header.project, &agent_env.config.state).translate(path),
            None => path,
        }
    }

    /// In plan mode, the mode in which the plan would be carried out.
    pub(super) fn after_plan(&self, core: &Core) -> Option<Approval> {
        if self.approval() != Approval::Plan || self.parent.is_some() {
            return None;
        }
        let earlier = core.before_plan.or_else(|| Some(self.env()?.config.approval));
        Some(earlier.filter(|mode| *mode != Approval::Plan).unwrap_or_default())
    }
}

/// The text that last described the mode. `None` if a compaction may have dropped it.
fn last_told(core: &Core) -> Option<&str> {
    let Some(note) = core.context.mode_note else { return core.instructions.as_deref() };
    match &core.journal.get(note)?.body {
        Body::ModelNote { text } if core.context.compacted_at() < note => Some(text),
        _ => None,
    }
}

fn warning(Unavailable { reason, .. }: &Unavailable) -> String {
    format!(
        "Commands cannot be confined ({reason}), so none runs unasked unless it only reads. :checkhealth rouse has \
         the remedy."
    )
}
