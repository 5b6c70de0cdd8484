//! What a server offers. The last catalogue is stored, so that searching and completing need start nothing.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::target::identity;
use crate::{
    config::{McpServer, paths::StateDir},
    storage::{load_existing, save_json},
    text,
};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Catalog {
    pub(super) version: u32,
    /// True if the server speaks a version of the protocol that begins with a handshake.
    pub(super) has_handshake: bool,
    pub instructions: String,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    description: Option<String>,
    #[serde(default)]
    input_schema: Value,
    #[serde(default)]
    annotations: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub description: Option<String>,
    arguments: Option<Vec<PromptArgument>>,
}

#[derive(Serialize, Deserialize)]
struct PromptArgument {
    name: String,
    required: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Resource {
    pub uri: String,
    #[serde(default)]
    pub name: String,
}

impl Catalog {
    /// The catalogue from the last time that a server ran with exactly this entry and these values.
    pub fn stored(server: &McpServer, state: &StateDir) -> Option<Self> {
        load_existing(&file(server, state), FORMAT).ok()
    }

    pub(super) fn store(&mut self, server: &McpServer, state: &StateDir) -> io::Result<()> {
        self.version = FORMAT;
        fs::create_dir_all(state.mcp())?;
        save_json(&file(server, state), self)
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Such as `13 tools, 1 prompt`.
    pub fn summary(&self) -> String {
        let others = [(self.prompts.len(), "prompt"), (self.resources.len(), "resource")];
        let counts = [(self.tools.len(), "tool")].into_iter().chain(others.into_iter().filter(|it| it.0 > 0));
        counts.map(|(count, noun)| text::count(count, noun)).collect::<Vec<_>>().join(", ")
    }
}

fn file(server: &McpServer, state: &StateDir) -> PathBuf {
    state.mcp().join(format!("{}.json", identity(server)))
}

impl Tool {
    /// The server's own claim.
    pub fn only_reads(&self) -> bool {
        self.annotations["readOnlyHint"] == true && self.annotations["destructiveHint"] != true
    }

    pub fn description(&self) -> &str {
        self.description.as_deref().unwrap_or_default().trim()
    }

    /// The schema of the arguments, as compact JSON.
    pub fn schema(&self) -> String {
        let mut schema = self.input_schema.clone();
        schema.as_object_mut().map(|fields| fields.shift_remove("$schema"));
        schema.to_string()
    }
}

impl Prompt {
    /// Such as `city [state]`.
    pub fn usage(&self) -> String {
        let word =
            |it: &PromptArgument| if it.is_required() { it.name.clone() } else { format!("[{}]", it.name) };
        self.arguments.iter().flatten().map(word).collect::<Vec<_>>().join(" ")
    }

    /// Reads what follows a slash command: `name=value` in any place, and other words in the arguments' order.
    /// The last argument takes all the words that are left.
    pub fn read_arguments(&self, line: &str) -> Result<BTreeMap<String, String>> {
        let declared = self.arguments.as_deref().unwrap_or_default();
        // An apostrophe in prose is no open quotation.
        let words = shlex::split(line).filter(|_| line.contains('"'));
        let words = words.unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        let (mut values, mut unnamed) = (BTreeMap::new(), Vec::new());
        for word in &words {
            match word.split_once('=').filter(|(name, _)| declared.iter().any(|it| it.name == *name)) {
                Some((name, value)) => drop(values.insert(name.to_owned(), value.to_owned())),
                None => unnamed.push(word.as_str()),
            }
        }
        let open: Vec<_> = declared.iter().filter(|it| !values.contains_key(&it.name)).collect();
        ensure!(unnamed.is_empty() || !open.is_empty(), "it takes no further arguments");
        for (index, (argument, word)) in open.iter().zip(&unnamed).enumerate() {
            let value = if index + 1 == open.len() { unnamed[index..].join(" ") } else { (*word).to_owned() };
            values.insert(argument.name.clone(), value);
        }
        let is_complete = declared.iter().all(|it| !it.is_required() || values.contains_key(&it.name));
        ensure!(is_complete, "it takes {}", self.usage());
        Ok(values)
    }
}

impl PromptArgument {
    fn is_required(&self) -> bool {
        self.required == Some(true)
    }
}
