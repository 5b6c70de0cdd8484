//! The user's language servers: the `lsp` tool, and the diagnostics that a change introduces.
//! The other half is `lua/rouse/editor/language/`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ToolServices, builtin::Builtin};
use crate::{
    agent::{Access, Call},
    editor::Editor,
    journal::ToolOutput,
};

/// A server may have to start, and read the project, first.
const QUERY_LIMIT: Duration = Duration::from_secs(15);

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lsp {
    action: Action,
    /// Optional for diagnostics and symbols
    path: Option<String>,
    line: Option<u32>,
    /// A name on that line, or to search for
    symbol: Option<String>,
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Diagnostics,
    Definition,
    References,
    Hover,
    Symbols,
}

impl Builtin for Lsp {
    const NAME: &str = "lsp";
    const DESCRIPTION: &str = "Ask the user's language servers.";

    fn access(&self, call: &Call) -> Result<Access> {
        Ok(Access::Read(call.agent.locate(self.path.as_deref().unwrap_or(""))))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let editor = services.files.editors.of(call.agent.root().id()).context("No editor is connected.")?;
        let is_whole = match self.action {
            Action::Diagnostics => true,
            Action::Symbols => self.path.is_some() || self.symbol.is_some(),
            Action::Definition | Action::References | Action::Hover => {
                self.path.is_some() && self.symbol.is_some()
            }
        };
        ensure!(is_whole, "Give `path` and `symbol`; symbols needs only one of them.");
        let path = self.path.as_deref().map(|path| call.agent.locate(path));
        if let Some(path) = &path {
            // After the edits that the same reply made to it.
            let file = services.files.lock(path, call.agent.root().id()).await;
            file.load().await?.with_context(|| format!("{} does not exist.", path.display()))?;
        }
        let query = json!({
            "action": self.action, "path": path, "line": self.line, "symbol": self.symbol,
            "cwd": call.agent.header.cwd, "limit": QUERY_LIMIT.as_millis() as u64,
            "wait": call.agent_env.config.editor.diagnostics_wait.0.as_millis() as u64,
        });
        let asking = editor.ask_within::<String>(QUERY_LIMIT, "language.query", &query);
        tokio::select! {
            answer = asking => answer.map(ToolOutput::text),
            () = call.stop.cancelled() => Ok(ToolOutput::error("Stopped by the user.")),
            () = call.interrupted() => Ok(ToolOutput::error("A message came before the answer.")),
        }
    }
}

/// An editor's memory of its diagnostics before a change.
pub struct Watch {
    editor: Arc<Editor>,
    number: u64,
    cwd: PathBuf,
    wait: Duration,
}

impl Watch {
    /// `None` where no server would speak of the file.
    pub async fn begin(call: &Call, services: &ToolServices, path: &Path) -> Option<Self> {
        let (header, wait) = (&call.agent.header, call.agent_env.config.editor.diagnostics_wait.0);
        // A worktree would need servers of its own.
        let is_wanted = !wait.is_zero() && header.worktree().is_none();
        let editor = services.files.editors.of(call.agent.root().id()).filter(|_| is_wanted)?;
        let request = json!({ "path": path.to_str()?, "wait": wait.as_millis() as u64 });
        let watching = editor.ask_within::<Option<u64>>(wait, "language.watch", &request);
        let number = call.stop.run_until_cancelled(watching).await?.ok()??;
        Some(Self { editor, number, cwd: header.cwd.clone(), wait })
    }

    /// To go at the end of a tool's result.
    pub async fn introduced(self, call: &Call) -> String {
        let request = json!({ "number": self.number, "cwd": self.cwd.to_string_lossy() });
        let asking = self.editor.ask_within::<Option<String>>(self.wait, "language.introduced", &request);
        match call.stop.run_until_cancelled(asking).await {
            Some(Ok(Some(found))) => format!("\n\nIt introduced these diagnostics:\n{found}"),
            _ => String::new(),
        }
    }
}
