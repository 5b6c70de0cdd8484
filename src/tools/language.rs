//! The user's language servers: the `lsp` tool, and the diagnostics that a change introduces.
//! The other half is `lua/rouse/editor/language/`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ToolServices, builtin::Builtin};
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    editor::Editor,
    journal::{ToolKind, ToolOutput},
    rpc::editor::{LspAction, NewDiagnostics, QueryServers, WatchDiagnostics},
};

/// The limit is generous because a language server may first have to start and index the project.
const QUERY_LIMIT: Duration = Duration::from_secs(15);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lsp {
    action: LspAction,
    /// Optional for diagnostics and symbols
    path: Option<String>,
    line: Option<u32>,
    /// A name on that line, or to search for
    symbol: Option<String>,
}

impl Builtin for Lsp {
    const NAME: &str = "lsp";
    const KIND: ToolKind = ToolKind::Search;
    const DESCRIPTION: &str = "Ask the user's language servers.";

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        let words = [Some(self.action.to_string()), self.path.clone(), self.symbol.clone()];
        // An answer can depend on any file, so the call waits for every earlier write in the directory.
        let paths = self.path.iter().map(|path| agent.locate(path)).chain([agent.header.cwd.clone()]);
        Ok(CallPlan::new(
            Self::KIND,
            &words.into_iter().flatten().collect::<Vec<_>>().join(" "),
            paths.map(Effect::Read),
        ))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let editor = services.files.editors.of(call.agent.root().id()).context("No editor is connected.")?;
        let has_arguments = match self.action {
            LspAction::Diagnostics => true,
            LspAction::Symbols => self.path.is_some() || self.symbol.is_some(),
            LspAction::Definition | LspAction::References | LspAction::Hover => {
                self.path.is_some() && self.symbol.is_some()
            }
        };
        ensure!(has_arguments, "Give `path` and `symbol`; symbols needs only one of them.");
        let path = self.path.as_deref().map(|path| call.agent.locate(path));
        if let Some(path) = &path {
            let file = services.files.lock(path, call.agent.root().id()).await;
            file.load().await?.with_context(|| format!("{} does not exist.", path.display()))?;
        }
        let query = QueryServers {
            action: self.action,
            path,
            line: self.line,
            symbol: self.symbol,
            cwd: call.agent.header.cwd.clone(),
            limit: QUERY_LIMIT.as_millis() as u64,
            wait: call.agent_env.config.editor.diagnostics_wait.0.as_millis() as u64,
        };
        let asking = editor.ask_within(QUERY_LIMIT, query);
        tokio::select! {
            answer = asking => answer.map(ToolOutput::text),
            () = call.stop.cancelled() => Ok(ToolOutput::error("Stopped by the user.")),
            () = call.interrupted() => Ok(ToolOutput::error("A message came before the answer.")),
        }
    }
}

/// Refers to the diagnostics that an editor recorded before a change to a file.
pub struct Watch {
    editor: Arc<Editor>,
    number: u64,
    cwd: PathBuf,
    wait: Duration,
}

impl Watch {
    /// Returns `None` if no language server would report on the file.
    pub async fn begin(call: &Call, services: &ToolServices, path: &Path) -> Option<Self> {
        let (header, wait) = (&call.agent.header, call.agent_env.config.editor.diagnostics_wait.0);
        // A worktree would need servers of its own.
        let is_wanted = !wait.is_zero() && header.worktree().is_none();
        let editor = services.files.editors.of(call.agent.root().id()).filter(|_| is_wanted)?;
        let request = WatchDiagnostics { path: path.to_str()?.to_owned(), wait: wait.as_millis() as u64 };
        let watching = editor.ask_within(wait, request);
        let number = call.stop.run_until_cancelled(watching).await?.ok()??;
        Some(Self { editor, number, cwd: header.cwd.clone(), wait })
    }

    /// The diagnostics that are new since [`Self::begin`], as text to append to the tool's result.
    pub async fn introduced(self, call: &Call) -> String {
        let request = NewDiagnostics { number: self.number, cwd: self.cwd.to_string_lossy().into_owned() };
        let asking = self.editor.ask_within(self.wait, request);
        match call.stop.run_until_cancelled(asking).await {
            Some(Ok(Some(found))) => format!("\n\nIt introduced these diagnostics:\n{found}"),
            _ => String::new(),
        }
    }
}
