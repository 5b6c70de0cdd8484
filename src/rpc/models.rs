//! The models that a user can pick from, and the ways to set up more.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Thinking, ThinkingChoice};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// `provider/model`.
    pub model: String,
    pub context: Option<u64>,
    /// Dollars per million tokens.
    pub input: Option<f64>,
    pub output: Option<f64>,
    /// The thinking levels that the model takes. It has all of them if that is not known.
    pub levels: Vec<Thinking>,
    pub images: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ModelList {
    pub offers: Vec<Offer>,
    /// Why some providers could not be asked for their models.
    pub problems: Vec<String>,
    pub thinking_levels: Vec<String>,
}

/// What `:checkhealth` reports.
#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    pub config: PathBuf,
    pub log: PathBuf,
    /// The model that a new agent would use. If there is none, `problem` says why.
    pub model: Option<String>,
    pub problem: Option<String>,
    pub no_sandbox: Option<crate::sandbox::Unavailable>,
    pub servers: Vec<ServerState>,
}

/// How one MCP server is doing.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServerState {
    /// Begins with the server's name.
    pub text: String,
    pub is_fault: bool,
}

/// One line of `rouse doctor`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub subject: String,
    pub text: String,
    /// What the user should change.
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fact,
    Passed,
    Warning,
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SetupChoices {
    pub ways: Vec<LabelledWay>,
    /// The providers that take an API key.
    pub key_providers: Vec<String>,
    /// The address to suggest for a local server.
    pub server: String,
    /// The model to suggest for running locally, and the size of its download.
    pub local_model: String,
    pub local_size: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LabelledWay {
    pub way: SetupWay,
    pub label: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupWay {
    SignIn,
    SignInAnew,
    Key,
    Server,
    Local,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Picked {
    /// The name under which the model was stored.
    pub model: Option<String>,
    pub thinking: Option<ThinkingChoice>,
    /// Set if the configuration names another model or level, which new conversations will use instead.
    pub warning: Option<String>,
}
