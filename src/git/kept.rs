//! Keeps the message of a failed commit, so that the next commit can offer it again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Repo;
use crate::storage::{fingerprint, load_json, save_json};

/// Marks the line below which `git commit --verbose` puts the diff.
const SCISSORS: &str = "------------------------ >8 ------------------------";

/// The message that the user wrote, and the text that git had proposed for that commit.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    proposed: BString,
    written: BString,
}

impl Kept {
    /// Starts a record for the commit whose message is in `file`. If a message was kept for the same proposed
    /// text, also returns the file's contents with that message in place.
    pub fn offer(repo: &Repo, file: &Path, comment: &[u8]) -> Result<(Self, Option<BString>)> {
        let contents = fs::read(file)?;
        let (proposed, comments) = split(&contents, comment);
        let kept = load_json::<Self>(&path(repo, proposed)).ok().filter(|kept| kept.proposed == proposed);
        let offered = kept.map(|kept| [kept.written.as_slice(), b"\n\n", comments].concat().into());
        Ok((Self { proposed: proposed.into(), written: BString::default() }, offered))
    }

    /// Stores the message that the user wrote. If the user wrote none, the earlier message is forgotten, but
    /// only if the user `closed` the file normally.
    pub fn keep(self, repo: &Repo, file: &Path, comment: &[u8], closed: bool) -> Result<()> {
        let contents = fs::read(file)?;
        let written = split(&contents, comment).0;
        if !written.is_empty() && written != self.proposed {
            save_json(&self.path(repo), &Self { written: written.into(), ..self })?;
        } else if closed {
            Self::forget(&self.path(repo));
        }
        Ok(())
    }

    pub fn forget(path: &Path) {
        // The file usually does not exist.
        let _ = fs::remove_file(path);
    }

    pub fn path(&self, repo: &Repo) -> PathBuf {
        path(repo, &self.proposed)
    }
}

/// Each proposed text has a file of its own, so that an amend does not displace the message of a new commit.
fn path(repo: &Repo, proposed: &[u8]) -> PathBuf {
    let suffix = if proposed.is_empty() { String::new() } else { format!("-{}", fingerprint(proposed)) };
    repo.git_dir.join(format!("ROUSE_MESSAGE{suffix}"))
}

/// What git's comments begin with in a file that it has just written.
pub async fn comment_prefix(repo: &Repo, file: &Path) -> BString {
    let settings = repo.git(["config", "--get-regexp", r"^core\.comment(char|string)$"]).run().await;
    let settings = settings.unwrap_or_default();
    match settings.lines().next_back().and_then(|line| line.split_once_str(" ")) {
        // Git has picked one of these characters, and its comments come last.
        Some((_, prefix)) if prefix.eq_ignore_ascii_case(b"auto") => {
            let contents = fs::read(file).unwrap_or_default();
            let above = contents.split_str(SCISSORS).next().unwrap_or_default();
            let first = above.trim_end().lines().next_back().and_then(<[u8]>::first);
            [*first.filter(|first| b";@!$%^&|:".contains(first)).unwrap_or(&b'#')].into()
        }
        Some((_, prefix)) => prefix.into(),
        None => "#".into(),
    }
}

/// Splits a commit message file into the message and git's comments below it. The message may itself have
/// lines that look like comments, so it ends only at its last line of text above the scissors.
fn split<'a>(contents: &'a [u8], comment: &[u8]) -> (&'a [u8], &'a [u8]) {
    let (mut offset, mut end) = (0, 0);
    for line in contents.lines_with_terminator().take_while(|line| !line.contains_str(SCISSORS)) {
        offset += line.len();
        if !line.starts_with(comment) && !line.trim().is_empty() {
            end = offset;
        }
    }
    let (message, comments) = contents.split_at(end);
    (message.trim(), comments.trim_start())
}
