//! What a tool call is going to do. Approval, ordering, checkpoints and drawing all use this description.

use std::path::PathBuf;

use serde_json::Value;
use url::Url;

use crate::{id::Id, journal::ToolKind, text};

const WIDEST_TITLE: usize = 300;

#[derive(Clone, Debug)]
pub struct CallPlan {
    pub kind: ToolKind,
    /// One line that follows the tool's name in a transcript.
    pub title: String,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Reads a file, or whatever lies below a directory.
    Read(PathBuf),
    Write(PathBuf),
    /// Runs a shell command in `cwd`. `only_reads` is true if each of its parts is on the read-only list.
    /// `in_background` is true if the call returns as soon as the command has started.
    Command {
        line: String,
        cwd: PathBuf,
        only_reads: bool,
        in_background: bool,
        /// The model's reason, if it asks to leave the sandbox.
        unsandboxed: Option<String>,
    },
    /// Types into a running job, which `job` describes to a person.
    Input {
        id: Id,
        job: String,
        text: String,
    },
    /// Starts child agents or gives them work. Their own calls are planned in turn.
    Delegate,
    /// Makes a worktree for a child, for which rouse's own git runs the repository's filters.
    Checkout,
    /// Downloads a model from this Hugging Face repository.
    Download(String),
    /// Looks at, waits for or ends the agent's own work, or reloads its extensions.
    Control,
    /// Runs a tool that one of the user's extensions added. `only_reads` is the extension's own claim.
    Extension {
        only_reads: bool,
    },
    /// Calls a tool of an MCP server, which no sandbox holds. `only_reads` is the server's own claim.
    Mcp {
        server: String,
        tool: String,
        only_reads: bool,
    },
    /// Gets a web page.
    Fetch(Url),
    /// Nothing can be told about the call, so it is treated as able to do anything.
    Unknown,
}

impl Effect {
    /// Whether the effect can change files without rouse knowing which.
    pub fn may_change_files_unseen(&self) -> bool {
        match self {
            Self::Input { .. } | Self::Unknown => true,
            Self::Command { only_reads, .. }
            | Self::Extension { only_reads }
            | Self::Mcp { only_reads, .. } => !only_reads,
            Self::Read(_)
            | Self::Write(_)
            | Self::Delegate
            | Self::Checkout
            | Self::Download(_)
            | Self::Fetch(_)
            | Self::Control => false,
        }
    }
}

impl CallPlan {
    pub fn new(kind: ToolKind, title: &str, effects: impl IntoIterator<Item = Effect>) -> Self {
        Self { kind, title: text::headline(title, WIDEST_TITLE), effects: effects.into_iter().collect() }
    }

    pub fn runs_command(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Command { .. }))
    }
}

/// The values of all the arguments, as a title for a call whose tool cannot give a better one.
pub fn argument_text(arguments: &Value) -> String {
    let join = |values: Vec<String>| values.join(" ");
    match arguments {
        Value::String(text) => text.clone(),
        Value::Array(items) => join(items.iter().map(argument_text).collect()),
        Value::Object(fields) => join(fields.values().map(argument_text).collect()),
        other => other.to_string(),
    }
}
