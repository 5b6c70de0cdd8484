//! Keeping the message of a commit that failed, for the next.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Repo;
use crate::storage::{load_json, save_json};

/// A message that was written, and the text that git had proposed in its place.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    proposed: BString,
    written: BString,
}

impl Kept {
    /// Also returns the file's text with the kept message in it, if git proposes the same as it did then.
    pub fn offer(repo: &Repo, file: &Path) -> Result<(Self, Option<BString>)> {
        let contents = fs::read(file)?;
        let (proposed, comments) = split(&contents);
        let kept = load_json::<Self>(&Self::path(repo)).ok().filter(|kept| kept.proposed == proposed);
        let offered = kept.map(|kept| [kept.written.as_slice(), b"\n\n", comments].concat().into());
        Ok((Self { proposed: proposed.into(), written: BString::default() }, offered))
    }

    /// The earlier message is given up only by a user who `closed` the file without it.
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
