//! `write`.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{diff, disk};
use crate::{
    agent::{Access, Call},
    protocol::ToolOutput,
    text,
    tools::{Kit, builtin::Builtin},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    path: String,
    content: String,
}

impl Write {
    fn change(&self, path: &Path) -> Result<String> {
        anyhow::ensure!(!self.path.ends_with('/'), "{} names a directory", self.path);
        let before = if path.exists() { disk::load(path)? } else { Vec::new() };
        Ok(diff(&before, self.content.as_bytes()))
    }
}

impl Builtin for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Create or replace a file, and any missing directories.";

    fn access(&self, call: &Call) -> Result<Access> {
        Ok(Access::Write(call.agent.locate(&self.path)))
    }

    fn preview(&self, call: &Call) -> Result<Option<String>> {
        self.change(&call.agent.locate(&self.path)).map(Some)
    }

    async fn run(self, call: &Call, kit: &Arc<Kit>) -> Result<ToolOutput> {
        let path = call.agent.locate(&self.path);
        let _turn = kit.locks.lock(&path).await;
        tokio::task::spawn_blocking(move || {
            let diff = self.change(&path)?;
            disk::save(&path, self.content.as_bytes())?;
            let lines = text::count(self.content.lines().count(), "line");
            Ok(ToolOutput {
                diff: Some(diff),
                ..ToolOutput::text(format!("Wrote {lines} to {}.", self.path))
            })
        })
        .await?
    }
}
