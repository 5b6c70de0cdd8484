//! The files that `:AgentReview` lists.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Review {
    pub project: PathBuf,
    pub files: Vec<Reviewed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reviewed {
    pub path: PathBuf,
    /// `A`, `M` or `D`.
    pub status: char,
    pub added: usize,
    pub removed: usize,
    /// False for a binary file or a symlink, which can be kept or reverted only as a whole.
    pub is_text: bool,
}
