//! What the host says about extensions, skills, prompts and presets.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Reloaded {
    /// What is now loaded, in one line.
    pub summary: String,
    /// The settings and extensions that failed to load. Only these make the reload a failure.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// Where the files were looked for, in one line.
    pub searched: String,
}

/// What a new conversation in a project would load.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inventory {
    pub project: PathBuf,
    pub is_trusted: bool,
    /// Each extension's file, with its tools and commands.
    pub extensions: Vec<String>,
    pub skills: Vec<String>,
    pub prompts: Vec<String>,
    pub presets: Vec<String>,
    pub report: Reloaded,
}

/// What came of `rouse extension call`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Called {
    pub result: Option<String>,
    pub error: Option<String>,
    /// A line for each thing that the extensions told the user or the model meanwhile.
    pub effects: Vec<String>,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.summary)?;
        for line in self.problems.iter().chain(&self.warnings).chain([&self.searched]) {
            write!(f, "\n{line}")?;
        }
        Ok(())
    }
}
