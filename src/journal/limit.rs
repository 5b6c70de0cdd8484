//! The commands and paths to which a preset confines a child.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub on: Limited,
    /// Patterns in which `*` stands for any text. The last that matches decides, and with none the call is
    /// allowed.
    pub rules: Vec<(String, Ruling)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limited {
    Commands,
    Reads,
    Writes,
    /// The tools of MCP servers. The patterns are a preset's names for tools, in lower case.
    Mcp,
}

/// In order of strictness. What a preset allows still needs whatever approval the mode asks for.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Ruling {
    Allow,
    Ask,
    Deny,
}
