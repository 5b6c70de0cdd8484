//! What a client submits to an agent, and what comes back at once.

use std::path::PathBuf;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Approval, ThinkingChoice},
    id::{EntryId, Id},
    journal::Delivery,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientKind {
    /// A Neovim that runs the plugin.
    Editor,
    /// A command at which a person can answer questions.
    Terminal,
    #[default]
    Script,
}

/// A message as the user wrote it, before the host has looked up its mentions and commands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    pub text: BString,
    /// True if the text comes from a prompt, where `!command` is run and an unknown `/command` is a mistake.
    pub typed: bool,
    pub collected: Vec<Collected>,
    /// The text of mentions such as `@buffer`, by name.
    pub context: Vec<Supplied>,
    /// Text to add unchanged, with no `@path` looked up in it.
    pub verbatim: Option<BString>,
    pub delivery: Delivery,
}

/// The text of a mention that only the editor can look up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supplied {
    pub name: String,
    pub text: BString,
    /// The file that `text` shows in full, if there is one.
    #[serde(default)]
    pub file: Option<BufferFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BufferFile {
    pub path: BString,
    /// The bytes that writing the buffer would give.
    pub contents: BString,
}

/// Something that the user has collected to go with a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Collected {
    Selection {
        path: BString,
        first: u32,
        last: u32,
        text: BString,
    },
    /// A file, an image or a directory, by its absolute path.
    Path {
        path: BString,
    },
    Text {
        label: BString,
        text: BString,
    },
}

/// Some lines of a buffer, with the text on either side of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Passage {
    pub path: BString,
    pub before: BString,
    pub text: BString,
    pub after: BString,
}

/// New values for some of an agent's [`crate::journal::Settings`]. `extensions` are added to the current
/// ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsChange {
    pub model: Option<String>,
    pub thinking: Option<ThinkingChoice>,
    pub approval: Option<Approval>,
    pub task_bound: Option<bool>,
    pub trust: Option<bool>,
    pub extensions: Vec<PathBuf>,
    pub name: Option<String>,
    /// Where a new agent works. With `None` it shares the checkout, and notes any agent that is editing it.
    pub checkout: Option<Checkout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checkout {
    Worktree,
    Shared,
    /// Shared, but a message is refused while another agent is editing there.
    UnlessEdited,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sent {
    /// The agent that the client should show from now on.
    pub id: Id,
    /// The agent's last entry before this request.
    pub since: EntryId,
    /// What a slash command answered.
    pub output: Option<String>,
    /// A message that was taken out of the conversation, for the client to put back in its prompt.
    pub draft: Option<String>,
    /// True if the text was a message and not a command, so that what was collected has gone with it.
    pub is_message: bool,
}

/// A slash command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub description: String,
    pub arguments: Vec<String>,
}
