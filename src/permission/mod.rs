//! Deciding which calls need a person's approval, and asking for it.

mod command;
mod detach;
mod globs;
mod grants;
mod places;
mod prefix;
mod reach;
mod reading;
mod readonly;
pub mod shell;

use anyhow::{Result, bail};
use async_trait::async_trait;
use grants::Grants;
use places::Places;
pub use places::is_secret;
use serde_json::Value;

use self::prefix::Prefix;
use crate::{
    agent::{Access, Asked, Call, Hook, Tool},
    config::{Approval, paths::StateDir},
    rpc::{Answer, Question},
};

pub struct Gate {
    state: StateDir,
    grants: Grants,
}

/// Why a call is not free.
#[derive(Debug, PartialEq)]
struct Objection {
    reason: String,
    /// The prefixes that, once granted, would free it.
    always: Vec<Prefix>,
}

impl From<String> for Objection {
    fn from(reason: String) -> Self {
        Self { reason, always: Vec::new() }
    }
}

impl Gate {
    pub fn new(state: StateDir) -> Self {
        Self { grants: Grants::new(state.grants()), state }
    }

    fn judge(&self, access: &Access, call: &Call) -> Result<Option<Objection>> {
        let (header, mode) = (&call.agent.header, call.agent.approval());
        if mode == Approval::Auto {
            return Ok(None);
        }
        let places = Places::of(call, &self.state);
        let verdict = match access {
            Access::Unknown if mode == Approval::Ask => {
                Err("an extension's tool asks in this mode".to_owned().into())
            }
            Access::Nothing | Access::Unknown => Ok(()),
            Access::Read(path) => places.read(path).map_err(Objection::from),
            Access::Write(_) if mode == Approval::Ask => {
                Err("every change asks in this mode".to_owned().into())
            }
            Access::Write(path) => places.write(path).map_err(Objection::from),
            Access::Command(line) => {
                command::judge(line, &header.cwd, &places, mode, &self.grants.of(&header.project)?)
            }
            Access::Input { .. } => Err("typing into a job can run anything".to_owned().into()),
        };
        Ok(verdict.err())
    }
}

#[async_trait]
impl Hook for Gate {
    async fn before_call(&self, tool: &dyn Tool, arguments: &mut Value, call: &Call) -> Result<()> {
        let access = tool.access(arguments, call)?;
        while let Some(Objection { reason, always }) = self.judge(&access, call)? {
            let question = Question {
                id: 0,
                action: describe(&access, tool, call),
                reason,
                // A preview that fails could quote the very file that is being asked about.
                diff: tool.preview(arguments, call).await.unwrap_or_default(),
                always: always.iter().map(|prefix| prefix.join(" ")).collect(),
            };
            match call.ask(question).await {
                Asked::RulesChanged => {}
                Asked::Answered(Answer::Once) => break,
                Asked::Answered(Answer::Always) => {
                    self.grants.add(&call.agent.header.project, always)?;
                    call.agent.rejudge();
                    break;
                }
                Asked::Answered(Answer::No { reason: Some(reason) }) => {
                    bail!("Denied, and not run: {reason}")
                }
                Asked::Answered(Answer::No { reason: None }) => bail!("Denied by the user, and not run."),
                Asked::Withdrawn(why) => bail!("Not run: {why}."),
            }
        }
        Ok(())
    }
}

fn describe(access: &Access, tool: &dyn Tool, call: &Call) -> String {
    let (name, header) = (&tool.spec().name, &call.agent.header);
    let project = header.worktree().unwrap_or(&header.project);
    match access {
        Access::Nothing | Access::Unknown => format!("use {name}"),
        Access::Read(path) | Access::Write(path) => {
            format!("{name} {}", path.strip_prefix(project).unwrap_or(path).display())
        }
        Access::Command(line) if header.cwd.starts_with(project) => format!("run {line}"),
        Access::Command(line) => format!("run, in {}, {line}", header.cwd.display()),
        Access::Input { job, text } => format!("type into {job}: {text}"),
    }
}
