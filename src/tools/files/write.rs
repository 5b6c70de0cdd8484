//! `write`.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{change, change::Known};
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
    const DESCRIPTION: &str = "Create or replace a file, and any missing directories.";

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
        change::make(call, services, &path.clone(), said, move |found| match found.known {
            Known::Changed => bail!("Not written: {path} has changed since you read it. Read it again."),
            Known::Never if found.is_unsaved => {
                bail!("Not written: the user has unsaved changes in {path}. Read it first.")
            }
            Known::Yes | Known::Never => Ok(content.clone().into_bytes()),
        })
        .await
    }
}
