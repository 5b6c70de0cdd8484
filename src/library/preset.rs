//! `agents/*.md`: named settings for child agents.

use std::path::Path;

use anyhow::{Context, Result};

use super::{frontmatter::Document, search};
use crate::config::{Config, Thinking};

#[derive(Debug, Default)]
pub struct Preset {
    pub name: String,
    pub description: String,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub tools: Option<Vec<String>>,
    pub system_prompt: Option<String>,
}

impl Preset {
    /// Each preset, or why its file cannot be used.
    pub fn all(config: &Config) -> Vec<Result<Self>> {
        search::read_all(search::documents(config, "agents"), Self::read, |preset| &preset.name)
    }

    pub fn find(config: &Config, name: &str) -> Result<Self> {
        let mut others = Vec::new();
        for preset in Self::all(config) {
            match preset {
                Ok(preset) if preset.name.eq_ignore_ascii_case(name) => return Ok(preset),
                Ok(preset) => others.push(preset.name),
                Err(error) => others.push(format!("(unusable: {error:#})")),
            }
        }
        let others = if others.is_empty() { "none".to_owned() } else { others.join(", ") };
        anyhow::bail!("there is no preset named `{name}`; leave `agent` out, or use one of these: {others}")
    }

    fn read(file: &Path) -> Result<Self> {
        let document = Document::read(file)?;
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self {
            name: document.get("name").unwrap_or(&stem).to_owned(),
            description: document.get("description").unwrap_or_default().to_owned(),
            model: document.get("model").filter(|model| *model != "inherit").map(str::to_owned),
            thinking: document
                .get("thinking")
                .map(str::parse)
                .transpose()
                .context("`thinking` is not a level")?,
            tools: document.words("tools"),
            system_prompt: Some(document.body).filter(|body| !body.is_empty()),
        })
    }
}
