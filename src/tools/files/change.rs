//! What the tools that change files share: landing the changes, and telling the model what came of them.

use std::{path::Path, sync::Arc};

use anyhow::Result;

use crate::{
    agent::{Agent, Call},
    files::{Bytes, Changed, Edit, File, Landed},
    id::EntryId,
    journal::{FileDiff, Seen, ToolOutput},
    storage::fingerprint,
    text,
    tools::ToolServices,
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

/// A file that a call is about to change.
pub struct Target {
    /// The path as the model wrote it.
    pub written: String,
    pub file: File,
    /// True if the change moves text here that the model has not seen in full.
    pub gets_unseen_text: bool,
    seen: Option<Seen>,
}

/// The changes that a call has made.
pub struct Made {
    diffs: Vec<FileDiff>,
    /// What the model must know about where the changes landed.
    remarks: String,
}

impl Target {
    /// Whoever locks several files must do so in the order of their resolved paths.
    pub async fn lock(call: &Call, services: &ToolServices, written: &str) -> Result<Self> {
        let file = services.files.lock(&call.agent.locate(written), call.agent.root().id()).await;
        call.check_judged(&file.path)?;
        Ok(Self::new(call, written, file))
    }

    /// For a preview, which must not keep others from the file.
    pub fn peek(call: &Call, services: &ToolServices, written: &str) -> Self {
        Self::new(
            call,
            written,
            services.files.peek(&call.agent.locate(written), Some(call.agent.root().id())),
        )
    }

    fn new(call: &Call, written: &str, file: File) -> Self {
        let seen = Seen::from_value(&call.agent.recall(&file.path.display().to_string()));
        Self { written: written.to_owned(), file, gets_unseen_text: false, seen }
    }

    pub fn found<'a>(&self, call: &Call, bytes: &'a Bytes, is_unsaved: bool) -> Found<'a> {
        Found { bytes, is_unsaved, known: known(self.seen.as_ref(), bytes, call.reply) }
    }

    /// `change` may run more than once, if the user types meanwhile.
    pub fn edit(&self, call: &Call, change: impl Fn(Found) -> Result<Bytes> + Send + Sync + 'static) -> Edit {
        let (seen, reply) = (self.seen.clone(), call.reply);
        Box::new(move |bytes, is_unsaved| {
            change(Found { bytes, is_unsaved, known: known(seen.as_ref(), bytes, reply) })
        })
    }
}

impl Made {
    /// `said` begins the result.
    pub fn output(self, said: &str) -> ToolOutput {
        ToolOutput { diffs: self.diffs, ..ToolOutput::text(format!("{said}{}", self.remarks)) }
    }
}

/// Makes all of the changes, or none.
pub async fn make(call: &Call, services: &ToolServices, changes: Vec<(Target, Edit)>) -> Result<Made> {
    let (targets, edits): (Vec<Target>, Vec<Edit>) = changes.into_iter().unzip();
    let files = targets.iter().map(|target| &target.file);
    let changes = services.reviews.change(&call.agent, files.zip(edits).collect()).await?;

    let (mut remarks, mut versions, is_alone) = (String::new(), Vec::new(), targets.len() == 1);
    for (target, Changed { before, after, landed }) in targets.into_iter().zip(changes) {
        let Target { written, file, gets_unseen_text, seen } = target;
        let after = after.unwrap_or_default();
        // The model knows the new text only if it knew the old, because an edit does not show it the rest.
        let now = Seen::whole(fingerprint(&after));
        match known(seen.as_ref(), &before, call.reply) {
            _ if gets_unseen_text => {}
            Known::Whole => see(&call.agent, &file.path, &now)?,
            Known::TooLate => see(&call.agent, &file.path, &Seen { read_in: Some(call.reply), ..now })?,
            Known::Lacks(_) | Known::Changed | Known::Never => {}
        }
        if landed == Landed::Buffer {
            services.unsaved.add(call.agent.root().id(), file.path.clone());
        }
        if let Some(remark) = remark(landed) {
            remarks += &if is_alone { format!(" {remark}") } else { format!("\n{written}: {remark}") };
        }
        versions.push((written, before.unwrap_or_default(), after));
    }
    let diffing = move || versions.iter().map(|(path, before, after)| diff(path, before, after)).collect();
    Ok(Made { diffs: tokio::task::spawn_blocking(diffing).await?, remarks })
}

fn remark(landed: Landed) -> Option<&'static str> {
    Some(match landed {
        Landed::Disk => return None,
        Landed::Buffer => {
            "The user has unsaved changes there, so it went into their buffer: the disk lacks it, and commands will not see it until they save."
        }
        Landed::Pending => "The user's Neovim is busy, so it is on disk, and joins their unsaved text later.",
        Landed::Clashed => {
            "It is on disk, but the user has just changed the same lines in a buffer, which lacks it."
        }
    })
}

/// The file as a change would find it.
pub async fn present(call: &Call, services: &ToolServices, written: &str) -> Result<Vec<u8>> {
    Ok(Target::peek(call, services, written).file.load().await?.unwrap_or_default())
}

/// The diff is only for people to read, so it is cut off after [`LARGEST_DIFF`] bytes, and a binary file has
/// none.
pub fn diff(path: &str, before: &[u8], after: &[u8]) -> FileDiff {
    let [before, after] = [before, after].map(|bytes| text::decode(bytes).replace("\r\n", "\n"));
    if before.contains('\0') || after.contains('\0') {
        return FileDiff { path: path.into(), hunks: Vec::new() };
    }
    let diff = text::LineDiff::of(before.as_bytes(), after.as_bytes());
    let (mut hunks, mut room) = (Vec::new(), LARGEST_DIFF);
    for hunk in diff.hunks() {
        hunks.push(text::head(&hunk, room).to_owned());
        room = room.saturating_sub(hunk.len());
        if room == 0 {
            break;
        }
    }
    FileDiff { path: path.into(), hunks }
}
