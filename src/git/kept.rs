//! Keeping the message of a commit that failed, for the next.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Repo;
use crate::config::stored::{load_json, save_json};

/// A message that was written, and the text that git had proposed in its place.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    proposed: BString,
    written: BString,
}

impl Kept {
    /// Puts the kept message in the file, if git proposes the same as it did then.
    pub fn offer(repo: &Repo, file: &Path) -> Result<Self> {
        let contents = fs::read(file)?;
        let (proposed, comments) = split(&contents);
        if let Some(kept) = load_json::<Self>(&Self::path(repo)).ok().filter(|kept| kept.proposed == proposed)
        {
            fs::write(file, [kept.written.as_slice(), b"\n\n", comments].concat())?;
        }
        Ok(Self { proposed: proposed.into(), written: BString::default() })
    }

    pub fn keep(self, repo: &Repo, file: &Path) -> Result<()> {
        match split(&fs::read(file)?).0 {
            [] => Self::forget(repo),
            written => save_json(&Self::path(repo), &Self { written: written.into(), ..self })?,
        }
        Ok(())
    }

    pub fn forget(repo: &Repo) {
        // Usually there is none.
        let _ = fs::remove_file(Self::path(repo));
    }

    fn path(repo: &Repo) -> PathBuf {
        repo.git_dir.join("ROUSE_MESSAGE")
    }
}

/// The message, and git's comments below it.
fn split(contents: &[u8]) -> (&[u8], &[u8]) {
    let comments = if contents.starts_with(b"#") { Some(0) } else { contents.find("\n#").map(|at| at + 1) };
    let (message, comments) = contents.split_at(comments.unwrap_or(contents.len()));
    (message.trim(), comments)
}
