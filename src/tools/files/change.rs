//! What `edit` and `write` share: landing a change, and telling the model what came of it.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::Value;
use similar::TextDiff;

use crate::{
    agent::{Agent, Call},
    files::{Bytes, Changed, Landed},
    journal::{FileDiff, ToolOutput},
    storage::fingerprint,
    text,
    tools::{ToolServices, language::Watch},
};

const LARGEST_DIFF: usize = 100 << 10;

/// Whether a text is the one that the agent last read or wrote.
#[derive(Clone, Copy, PartialEq)]
pub enum Known {
    Yes,
    Changed,
    Never,
}

pub struct Found<'a> {
    pub bytes: &'a Bytes,
    pub is_unsaved: bool,
    pub known: Known,
}

/// Notes what the agent knows the file to hold.
pub fn see(agent: &Arc<Agent>, path: &Path, fingerprint: String) -> Result<()> {
    agent.remember(path.display().to_string(), fingerprint.into())
}

fn known(seen: &Value, bytes: &Bytes) -> Known {
    match (seen.as_str(), bytes) {
        (Some(seen), Some(bytes)) if seen == fingerprint(bytes) => Known::Yes,
        (Some(_), Some(_)) => Known::Changed,
        _ => Known::Never,
    }
}

/// `said` begins the result.
pub async fn make(
    call: &Call,
    services: &ToolServices,
    written: &str,
    said: String,
    edit: impl Fn(Found) -> Result<Vec<u8>> + Send + Sync + 'static,
) -> Result<ToolOutput> {
    let root = call.agent.root();
    let mut file = services.files.lock(&call.agent.locate(written), root.id()).await;
    let watch = Watch::begin(call, services, &file.path).await;
    file.refresh(&services.files, root.id());

    let seen = call.agent.recall(&file.path.display().to_string());
    let was_seen = seen.clone();
    let changing = file.change(move |bytes, is_unsaved| {
        edit(Found { bytes, is_unsaved, known: known(&seen, bytes) }).map(Some)
    });
    let changed = changing.await?;
    services.reviews.edited(&call.agent, &file.path, &changed).await;
    let Changed { before, after, landed } = changed;
    let after = after.unwrap_or_default();
    // An edit does not show the agent what else has changed in the file.
    let was_known = known(&was_seen, &before);
    if was_known == Known::Yes || (was_known == Known::Never && landed != Landed::Buffer) {
        see(&call.agent, &file.path, fingerprint(&after))?;
    }
    if landed == Landed::Buffer {
        services.unsaved.add(root.id(), file.path.clone());
    }
    drop(file);

    let place = match landed {
        Landed::Disk => "",
        Landed::Buffer => {
            " The user has unsaved changes there, so it went into their buffer: the disk lacks it, and commands will not see it until they save."
        }
        Landed::Pending => {
            " The user's Neovim is busy, so it is on disk, and joins their unsaved text later."
        }
        Landed::Clashed => {
            " It is on disk, but the user has just changed the same lines in a buffer, which lacks it."
        }
    };
    let introduced = match watch {
        Some(watch) => watch.introduced(call).await,
        None => String::new(),
    };
    let written = written.to_owned();
    let diff =
        tokio::task::spawn_blocking(move || diff(&written, &before.unwrap_or_default(), &after)).await?;
    Ok(ToolOutput { diffs: vec![diff], ..ToolOutput::text(format!("{said}{place}{introduced}")) })
}

/// The file as a change would find it.
pub async fn present(call: &Call, services: &ToolServices, written: &str) -> Result<Vec<u8>> {
    let file = services.files.peek(&call.agent.locate(written), Some(call.agent.root().id()));
    Ok(file.load().await?.unwrap_or_default())
}

/// The diff is only for people to read, so it is cut off after [`LARGEST_DIFF`] bytes.
pub fn diff(path: &str, before: &[u8], after: &[u8]) -> FileDiff {
    let [before, after] = [before, after].map(|bytes| text::decode(bytes).replace("\r\n", "\n"));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    let (mut hunks, mut room) = (Vec::new(), LARGEST_DIFF);
    for hunk in diff.unified_diff().iter_hunks() {
        let hunk = hunk.to_string();
        hunks.push(text::head(&hunk, room).to_owned());
        room = room.saturating_sub(hunk.len());
        if room == 0 {
            break;
        }
    }
    FileDiff { path: path.into(), hunks }
}
