//! `write`.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{change, change::Known};
use crate::{
    agent::{Access, Call},
    journal::ToolOutput,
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
    const DESCRIPTION: &str = "Create or replace a file, and any missing directories.";

    fn access(&self, call: &Call) -> Result<Access> {
        Ok(Access::Write(call.agent.locate(&self.path)))
    }

    async fn preview(&self, call: &Call, services: &ToolServices) -> Result<Option<String>> {
        Ok(Some(change::diff(&change::present(call, services, &self.path).await?, self.content.as_bytes())))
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
