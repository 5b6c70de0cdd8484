//! What `edit` and `write` share: landing a change, and telling the model what came of it.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use similar::TextDiff;

use crate::{
    agent::{Agent, Call},
    files::{Bytes, Changed, Landed},
    id::EntryId,
    journal::{FileDiff, Seen, ToolOutput},
    storage::fingerprint,
    text,
    tools::{ToolServices, language::Watch},
};

const LARGEST_DIFF: usize = 100 << 10;

/// How much the model has seen of the text that a change finds.
pub enum Known {
    Whole,
    /// The text was read in the reply that now changes it, so the model has not had the result.
    TooLate,
    /// The model has read some pages. This is the first line that it lacks.
    Lacks(u32),
    /// The model has seen the whole of another version.
    Changed,
    Never,
}

pub struct Found<'a> {
    pub bytes: &'a Bytes,
    pub is_unsaved: bool,
    pub known: Known,
}

/// Adds to the record of what the agent has seen of a file.
pub fn see(agent: &Arc<Agent>, path: &Path, seen: &Seen) -> Result<()> {
    let key = path.display().to_string();
    let record = seen.added_to(&agent.recall(&key));
    agent.remember(key, record)
}

/// A file that is missing or empty holds nothing to see, so it is always known.
fn known(seen: Option<&Seen>, bytes: &Bytes, reply: EntryId) -> Known {
    let Some(bytes) = bytes.as_ref().filter(|bytes| !bytes.is_empty()) else { return Known::Whole };
    let Some(seen) = seen else { return Known::Never };
    match (seen.fingerprint == fingerprint(bytes), seen.unread.first()) {
        (true, None) if seen.read_in == Some(reply) => Known::TooLate,
        (true, None) => Known::Whole,
        (true, Some(lines)) => Known::Lacks(lines.start),
        (false, None) => Known::Changed,
        (false, Some(_)) => Known::Never,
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

    let seen = Seen::from_value(&call.agent.recall(&file.path.display().to_string()));
    let (was_seen, reply) = (seen.clone(), call.reply);
    let changing = services.reviews.change(&call.agent, &file, move |bytes, is_unsaved| {
        edit(Found { bytes, is_unsaved, known: known(seen.as_ref(), bytes, reply) }).map(Some)
    });
    let Changed { before, after, landed } = changing.await?;
    let after = after.unwrap_or_default();
    // The model knows the new text only if it knew the old, because an edit does not show it the rest.
    let now = Seen::whole(fingerprint(&after));
    match known(was_seen.as_ref(), &before, reply) {
        Known::Whole => see(&call.agent, &file.path, &now)?,
        Known::TooLate => see(&call.agent, &file.path, &Seen { read_in: Some(reply), ..now })?,
        Known::Lacks(_) | Known::Changed | Known::Never => {}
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
