//! Keeps the message of a failed commit, so that the next commit can offer it again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Repo;
use crate::storage::{load_json, save_json};

/// The message that the user wrote, and the text that git had proposed for that commit.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    proposed: BString,
    written: BString,
}

impl Kept {
    /// Starts a record for the commit whose message is in `file`. If a message was kept for the same proposed
    /// text, also returns the file's contents with that message in place.
    pub fn offer(repo: &Repo, file: &Path) -> Result<(Self, Option<BString>)> {
        let contents = fs::read(file)?;
        let (proposed, comments) = split(&contents);
        let kept = load_json::<Self>(&Self::path(repo)).ok().filter(|kept| kept.proposed == proposed);
        let offered = kept.map(|kept| [kept.written.as_slice(), b"\n\n", comments].concat().into());
        Ok((Self { proposed: proposed.into(), written: BString::default() }, offered))
    }

    /// Stores the message that the user wrote. If the user wrote none, the earlier message is forgotten, but
    /// only if the user `closed` the file normally.
    pub fn keep(self, repo: &Repo, file: &Path, closed: bool) -> Result<()> {
        let contents = fs::read(file)?;
        let written = split(&contents).0;
        if !written.is_empty() && written != self.proposed {
            save_json(&Self::path(repo), &Self { written: written.into(), ..self })?;
        } else if closed {
            Self::forget(repo);
        }
        Ok(())
    }

    pub fn forget(repo: &Repo) {
        // The file usually does not exist.
        let _ = fs::remove_file(Self::path(repo));
    }

    fn path(repo: &Repo) -> PathBuf {
        repo.git_dir.join("ROUSE_MESSAGE")
    }
}

/// Splits a commit message file into the message and git's comments below it.
fn split(contents: &[u8]) -> (&[u8], &[u8]) {
    let comments = if contents.starts_with(b"#") { Some(0) } else { contents.find("\n#").map(|at| at + 1) };
    let (message, comments) = contents.split_at(comments.unwrap_or(contents.len()));
    (message.trim(), comments)
}
