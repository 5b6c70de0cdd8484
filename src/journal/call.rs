//! A model's tool calls, and what tools give back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in the conversation.
    pub id: String,
    /// The id that the model gave the call, if that was a repeat and so could not be `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wire_id: Option<String>,
    pub name: String,
    /// The arguments exactly as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// The kind and the title come from the call's plan. They are stored so that a transcript can be drawn
    /// without the tool, which may belong to an extension that is gone.
    #[serde(default)]
    pub kind: ToolKind,
    #[serde(default)]
    pub title: String,
    /// The tool that took the call, if the model called it by another name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
}

/// What a call does, in the broad terms that clients and extensions go by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    Execute,
    Delegate,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolOutput {
    pub text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The changes that the call made, for people to read. The model is not sent them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diffs: Vec<FileDiff>,
    /// The result in a few words, for people to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    /// Base64.
    pub data: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    /// The path as the model wrote it.
    pub path: PathBuf,
    /// In the unified format, each with its `@@` line.
    pub hunks: Vec<String>,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// Every hunk of the diffs, as one text. If there are several files, each is named.
pub fn diff_text(diffs: &[FileDiff]) -> String {
    let text = |FileDiff { path, hunks }: &FileDiff| match diffs.len() {
        1 => hunks.concat(),
        _ => format!("--- {0}\n+++ {0}\n{1}", path.display(), hunks.concat()),
    };
    diffs.iter().map(text).collect()
}
