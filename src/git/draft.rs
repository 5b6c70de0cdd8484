//! Commit messages: drafted by a model, and kept from a commit that failed for the next.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Repo;
use crate::{
    agent::{Agents, Surroundings},
    config::paths::{load_json, save_json},
    text,
};

const INSTRUCTIONS: &str = "Write the commit message for the staged changes, in the style of the repository's recent \
    ones. Say why where the diff shows it. Reply with the message alone: no quotes, fences or remarks.";
const LARGEST_DIFF: usize = 60_000;

pub async fn message(repo: &Repo, agents: &Arc<Agents>) -> Result<String> {
    let diff =
        repo.git(["diff", "--cached", "--stat", "--patch", "--no-color", "--no-ext-diff"]).text().await?;
    ensure!(!diff.is_empty(), "nothing is staged");
    // There is none before the first commit.
    let recent = repo
        .git(["log", "--no-merges", "--max-count=12", "--format=%B----"])
        .text()
        .await
        .unwrap_or_default();
    let request = format!(
        "Recent messages:\n{}\n\nStaged changes:\n{}",
        text::head(&recent, 6000),
        text::head(&diff, LARGEST_DIFF)
    );
    let surroundings = Surroundings::load(repo.env.clone(), &repo.top, false)?;
    agents.consult(&surroundings, &repo.top, INSTRUCTIONS, &request).await
}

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
