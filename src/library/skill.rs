//! Agent Skills: a directory with a `SKILL.md`, listed by its description and read on demand.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{frontmatter::Document, search};
use crate::{config::Config, text};

/// How many levels of directories are searched. Collections group their skills, but only a few levels deep.
const MAX_DEPTH: usize = 4;
const LONGEST_DESCRIPTION: usize = 1024;

pub struct Skill {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
    pub body: String,
    /// Whether the model is told about the skill. An unlisted skill is used only through `/skill:name`.
    pub is_listed: bool,
}

impl Skill {
    /// Each skill, or why its file cannot be used.
    pub fn all(config: &Config) -> Vec<Result<Self>> {
        let files = search::skill_dirs(config).into_iter().flat_map(|dir| find(&dir, MAX_DEPTH));
        search::read_all(files, Self::read, |skill| &skill.name)
    }

    fn read(file: &Path) -> Result<Self> {
        let document = Document::read(file)?;
        let dir = file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let description = document.get("description").context("its front matter has no `description`")?;
        let is_hidden =
            document.get("disable-model-invocation").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Ok(Self {
            name: search::one_word(document.get("name").unwrap_or(&dir)),
            description: text::head(description, LONGEST_DESCRIPTION).to_owned(),
            file: file.to_owned(),
            is_listed: !is_hidden,
            body: document.body,
        })
    }
}

fn find(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let entries = search::entries(dir);
    let is_skill =
        |file: &&PathBuf| file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
    match entries.iter().find(is_skill) {
        Some(file) => vec![file.clone()],
        None if depth == 0 => Vec::new(),
        None => entries.iter().flat_map(|entry| find(entry, depth - 1)).collect(),
    }
}
