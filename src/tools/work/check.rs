//! `check`.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Context, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Subject, Target};
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    job::{Job, log, report},
    journal::{ToolKind, ToolOutput},
    secrets::Mask,
    text,
    tools::{ToolServices, builtin::Builtin},
};

const DEFAULT_LINES: usize = 40;
const MOST_LINES: usize = 500;
const LARGEST_CHECK: usize = 16 << 10;
const ENDED_LISTED: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    id: Option<String>,
    lines: Option<usize>,
    /// Show the rendered terminal
    #[serde(default)]
    screen: bool,
    /// Regex; show the log's matching lines
    pattern: Option<String>,
}

impl Builtin for Check {
    const NAME: &str = "check";
    const KIND: ToolKind = ToolKind::Other;
    const DESCRIPTION: &str =
        "See a job's state and latest output, or a child's progress. With no id, list all your work.";

    fn plan(&self, _: &Arc<Agent>) -> Result<CallPlan> {
        let words: Vec<&str> = self.id.iter().chain(&self.pattern).map(String::as_str).collect();
        Ok(CallPlan::new(Self::KIND, &words.join(" "), [Effect::Control]))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let Some(id) = self.id.as_deref().filter(|id| !id.is_empty()) else {
            return Ok(ToolOutput::text(list(call, services)));
        };
        let target = Target::find(id, call, services)?;
        Ok(ToolOutput::text(match &target.subject {
            Subject::Function => target.function_state(),
            Subject::Child(child) => child.progress(),
            Subject::Job(job) => {
                let shown = self.show(job, call, services.mask(&call.agent).await).await?;
                format!("{}\n{}", report::status(job), text::tail(shown.trim_end(), LARGEST_CHECK))
            }
        }))
    }
}

impl Check {
    async fn show(&self, job: &Job, call: &Call, mask: Arc<Mask>) -> Result<String> {
        let lines = self.lines.unwrap_or(DEFAULT_LINES).clamp(1, MOST_LINES);
        if self.screen {
            job.mark_seen().await;
            return job.screen(&mask).await;
        }
        if let Some(pattern) = &self.pattern {
            let (pattern, path, stop) =
                (Regex::new(pattern).context("Bad pattern")?, job.log(), call.stop.clone());
            let (found, total) =
                tokio::task::spawn_blocking(move || log::search(&path, &pattern, lines, &mask, &stop))
                    .await??;
            let shown = if total > lines { format!("; these are the last {lines}") } else { String::new() };
            return Ok(format!("{found}[{} matched{shown}]", text::count(total, "line")));
        }
        let tail = mask.apply(log::tail(&job.log())?.text);
        let all: Vec<&str> = tail.lines().collect();
        Ok(if all.is_empty() {
            "(no output)".into()
        } else {
            all[all.len().saturating_sub(lines)..].join("\n")
        })
    }
}

/// Lists all running work, and the work that ended most recently.
fn list(call: &Call, services: &ToolServices) -> String {
    let (mut seen, mut ended) = (HashSet::new(), 0);
    let mut lines = Vec::new();
    for (owner, work) in call.agent.subtree().iter().rev().filter(|(_, work)| seen.insert(&work.id)) {
        ended += usize::from(!owner.is_running(&work.id));
        if ended > ENDED_LISTED && !owner.is_running(&work.id) {
            continue;
        }
        let state = match (services.jobs.get(&work.id), call.agent.agents().get(&work.id)) {
            (Some(job), _) => job.row().state.to_string(),
            (_, Some(child)) => child.state().to_string(),
            (None, None) if owner.is_running(&work.id) => "running".to_owned(),
            (None, None) => "ended".to_owned(),
        };
        let of = if Arc::ptr_eq(owner, &call.agent) {
            String::new()
        } else {
            format!(" of {}", owner.header.name)
        };
        lines.push(format!(
            "{} \"{}\" ({}){of}: {state}: {}",
            work.id.kind(),
            work.name,
            work.id,
            text::headline(&work.title, 80)
        ));
    }
    lines.reverse();
    if lines.is_empty() { "You have no jobs or children.".into() } else { lines.join("\n") }
}
