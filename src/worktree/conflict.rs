//! Merging a change into a file that has changed in the same place, with markers for somebody to resolve.

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{pending::bytes, tree};
use crate::{
    files::merge,
    git::Repo,
    journal::Mode,
    review::{Contents, FileEdit},
    text,
};

/// The labels on the markers that an agent is asked to resolve.
pub const FOR_AGENT: [&str; 2] = ["user", "agent"];

pub enum Merged {
    Clean(Option<Contents>),
    Marked(Contents),
    /// One side is missing, or is not text, so that only a whole version can win.
    Impossible,
}

/// Makes an edit in `onto`. `labels` name the side of `onto`, and then that of the edit.
pub async fn merge(
    store: &Repo,
    edit: &FileEdit,
    onto: &Option<Contents>,
    labels: [&str; 2],
) -> Result<Merged> {
    let FileEdit { before, after, .. } = edit;
    if onto == before || onto == after {
        return Ok(Merged::Clean(after.clone()));
    }
    let is_text = |side: &&Contents| side.mode != Mode::Symlink && !side.bytes.contains(&0);
    let (Some(ours), Some(theirs)) = (onto.as_ref().filter(is_text), after.as_ref().filter(is_text)) else {
        return Ok(Merged::Impossible);
    };
    let keeps_mode = before.as_ref().is_some_and(|before| before.mode == theirs.mode);
    let mode = if keeps_mode { ours.mode } else { theirs.mode };
    // This merge comes first because it takes changes to neighbouring lines, which git would call a conflict.
    let [from, to, present] = [before, after, onto].map(|side| Some(bytes(side).to_owned()));
    if let Ok(Some(bytes)) = merge::carry(&from, &to, &present) {
        return Ok(Merged::Clean(Some(Contents { bytes, mode })));
    }
    let merged = tree::merge_file(store, [&ours.bytes, bytes(before), &theirs.bytes], labels).await?;
    let contents = Contents { bytes: merged.stdout, mode };
    // Git exits with the number of conflicts, up to 127.
    Ok(match merged.status.code() {
        Some(0) => Merged::Clean(Some(contents)),
        Some(1..=127) => Merged::Marked(contents),
        _ => Merged::Impossible,
    })
}

/// Fails if an edit brings markers that the agent has yet to resolve, as when it was stopped after a rebase.
pub fn check_resolved(edits: &[FileEdit]) -> Result<()> {
    let markers = [format!("<<<<<<< {}", FOR_AGENT[0]), format!(">>>>>>> {}", FOR_AGENT[1])];
    let count = |side: &Option<Contents>| {
        bytes(side).lines().filter(|line| markers.iter().any(|marker| marker.as_bytes() == *line)).count()
    };
    let marked: Vec<_> = edits.iter().filter(|edit| count(&edit.after) > count(&edit.before)).collect();
    let names = text::list(marked.iter().map(|edit| edit.path.display()));
    ensure!(marked.is_empty(), "first resolve the conflict markers in the worktree's {names}");
    Ok(())
}
