//! `write`.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    change,
    change::{Found, Known},
    read,
};
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    journal::{FileDiff, ToolKind, ToolOutput},
    text,
    tools::{ToolServices, builtin::Builtin},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    path: String,
    content: String,
}

impl Builtin for Write {
    const NAME: &str = "write";
    const KIND: ToolKind = ToolKind::Edit;
    const DESCRIPTION: &str =
        "Create a file and any missing directories, or replace a file that you have read in full.";

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        Ok(CallPlan::new(Self::KIND, &self.path, [Effect::Write(agent.locate(&self.path))]))
    }

    async fn preview(&self, call: &Call, services: &ToolServices) -> Result<Vec<FileDiff>> {
        let before = change::present(call, services, &self.path).await?;
        Ok(vec![change::diff(&self.path, &before, self.content.as_bytes())])
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let Self { path, content } = self;
        ensure!(!path.ends_with('/'), "{path} names a directory");
        let said = format!("Wrote {} to {path}.", text::count(content.lines().count(), "line"));
        change::make(call, services, &path.clone(), said, move |found| match refusal(&path, &found) {
            Some(reason) => bail!("Not written: {reason}"),
            None => Ok(content.clone().into_bytes()),
        })
        .await
    }
}

/// Says why the text may not be replaced and what to do next, unless the model has seen all of it.
fn refusal(path: &str, found: &Found) -> Option<String> {
    Some(match &found.known {
        Known::Whole => return None,
        _ if !found.bytes.as_deref().is_some_and(read::can_show) => format!(
            "{path} exists, and read cannot show all of it, as it is binary or has a line over 50 KB. \
            Change it with edit. If it really must be replaced, first move or delete it with a command."
        ),
        Known::TooLate => {
            format!(
                "you wrote this before you had the result of reading {path}. Look at that, then write again."
            )
        }
        Known::Lacks(line) => format!(
            "you have seen only part of {path}. Read the rest, from offset={line}, or change it with edit."
        ),
        Known::Changed => format!("{path} has changed since you read it. Read it again."),
        Known::Never if found.is_unsaved => format!("the user has unsaved changes in {path}. Read it first."),
        Known::Never => {
            format!("{path} exists, and you have not read all of it. Read it first, or change it with edit.")
        }
    })
}
