//! An agent's append-only record on disk: a header line, then a tree of entries, one JSON object a line.

mod call;
mod change;
pub mod consulted;
mod entry;
mod limit;
mod message;
pub mod saved;
mod search;
mod seen;
mod state;
#[cfg(test)]
mod tests;
mod upgrade;
mod work;

use std::{
    borrow::Cow,
    fs::{File, OpenOptions},
    io,
    io::{BufRead, BufReader, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub use call::*;
pub use change::*;
pub use entry::*;
use jiff::Timestamp;
pub use limit::*;
pub use message::*;
pub use search::*;
pub use seen::Seen;
pub use state::State;
pub use work::*;

use self::upgrade::FromFormat1;
use crate::id::EntryId;

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 2;
/// Begins each description of an approval mode, and so marks the notes that tell the model of a change.
pub const MODE_HEADING: &str = "Approval mode: ";
/// A model note that begins with "The user" and one of these tells of something that the user did. They see its first
/// line after "You", so that line must have no pronoun.
const USERS_DEEDS: [&str; 7] =
    ["applied ", "paused ", "rebased ", "restored ", "reverted ", "saved ", "went "];

pub struct Journal {
    path: PathBuf,
    /// Kept open for appending, so that an agent does not fail while the host is out of file descriptors.
    file: Option<File>,
    entries: Vec<Arc<Entry>>,
    /// How many of the entries are on disk.
    written: usize,
    next_id: EntryId,
    /// Whether the file stops in the middle of a line.
    torn: bool,
    damaged_lines: Vec<usize>,
}

impl Journal {
    /// `past` is empty, except for a fork.
    pub fn create(path: PathBuf, header: &Header, past: Vec<Arc<Entry>>) -> Result<Self> {
        let line = serde_json::to_string(header)? + "\n";
        let file = (OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path))
            .and_then(|mut file| file.write_all(line.as_bytes()).map(|()| file))
            .with_context(|| format!("cannot create {}", path.display()))?;
        let next_id = past.last().map_or(1, |last| last.id + 1);
        Ok(Self { next_id, entries: past, ..Self::empty(path, Some(file)) })
    }

    /// Reads all that can be read. Damaged lines are skipped, and stay in the file.
    pub fn open(path: PathBuf) -> Result<(Header, Self)> {
        let (header, mut reader) = read_header(&path)?;
        // A journal that cannot be written to can still be read.
        let file = OpenOptions::new().append(true).open(&path).ok();
        let mut journal = Self::empty(path, file);
        let mut upgrade = (header.version == 1).then(FromFormat1::default);
        let mut line = Vec::new();
        for number in 2.. {
            line.clear();
            if reader.read_until(b'\n', &mut line)? == 0 {
                break;
            }
            journal.torn = !line.ends_with(b"\n");
            match parse_entry(&line, upgrade.as_mut()) {
                Ok(mut entry) if journal.leaf() < Some(entry.id) => {
                    if let Body::ToolResult { output, told, repeats_told: true, .. } = &mut entry.body {
                        output.text = journal.joined_updates(told);
                    }
                    journal.next_id = entry.id + 1;
                    journal.entries.push(Arc::new(entry));
                }
                _ => {
                    journal.next_id += 1;
                    journal.damaged_lines.push(number);
                }
            }
        }
        journal.written = journal.entries.len();
        Ok((header, journal))
    }

    fn empty(path: PathBuf, file: Option<File>) -> Self {
        Self {
            path,
            file,
            entries: Vec::new(),
            written: 0,
            next_id: 1,
            torn: false,
            damaged_lines: Vec::new(),
        }
    }

    /// Adds an entry below the leaf. It reaches the file with the next [`Self::flush`] that succeeds.
    pub fn push(&mut self, body: Body) -> Arc<Entry> {
        self.push_below(self.leaf(), body)
    }

    fn push_below(&mut self, parent: Option<EntryId>, body: Body) -> Arc<Entry> {
        let entry = Arc::new(Entry { id: self.next_id, parent, at: Timestamp::now(), body });
        self.next_id += 1;
        self.entries.push(entry.clone());
        entry
    }

    /// Adds an entry and writes it. If the write fails, the entry is removed again.
    pub fn commit(&mut self, body: Body) -> Result<Arc<Entry>> {
        self.commit_below(self.leaf(), body)
    }

    pub fn commit_below(&mut self, parent: Option<EntryId>, body: Body) -> Result<Arc<Entry>> {
        let entry = self.push_below(parent, body);
        if let Err(error) = self.flush() {
            self.entries.pop();
            return Err(error);
        }
        Ok(entry)
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.written == self.entries.len() {
            return Ok(());
        }
        let mut lines = if self.torn { b"\n".to_vec() } else { Vec::new() };
        for entry in &self.entries[self.written..] {
            serde_json::to_writer(&mut lines, &without_repeated_text(entry))?;
            lines.push(b'\n');
        }
        self.append(&lines).with_context(|| format!("cannot write {}", self.path.display()))?;
        self.written = self.entries.len();
        self.torn = false;
        Ok(())
    }

    /// Appends all of the lines or none. They go to the file that has the journal's name now, so a deleted file
    /// is noticed.
    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let named = self.path.metadata()?;
        self.file.take_if(|file| !file.metadata().is_ok_and(|open| open.ino() == named.ino()));
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(OpenOptions::new().append(true).open(&self.path)?),
        };
        let length = file.metadata()?.len();
        file.write_all(lines).or_else(|error| file.set_len(length).and(Err(error)))
    }

    /// Syncs the file to the disk in the background.
    pub fn sync_later(&self) {
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || {
            if let Err(error) = File::open(&path).and_then(|file| file.sync_data()) {
                tracing::warn!(%error, path = %path.display(), "cannot sync a journal");
            }
        });
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn damaged_lines(&self) -> &[usize] {
        &self.damaged_lines
    }

    /// Every entry of every branch, oldest first.
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub fn leaf(&self) -> Option<EntryId> {
        self.entries.last().map(|entry| entry.id)
    }

    pub fn get(&self, id: EntryId) -> Option<&Arc<Entry>> {
        self.entries.binary_search_by_key(&id, |entry| entry.id).ok().map(|index| &self.entries[index])
    }

    /// The message that the entry `id` queued.
    pub fn message(&self, id: EntryId) -> Option<&Message> {
        if let Body::Queued { message, .. } = &self.get(id)?.body { Some(message) } else { None }
    }

    /// The work that the entry `id` started.
    pub fn work(&self, id: EntryId) -> Option<&Work> {
        if let Body::WorkStarted { work } = &self.get(id)?.body { Some(work) } else { None }
    }

    /// The update in the entry `id`, and the work that the update is about.
    pub fn update(&self, id: EntryId) -> Option<(&Work, &WorkUpdate)> {
        if let Body::WorkUpdate { work, update } = &self.get(id)?.body {
            Some((self.work(*work)?, update))
        } else {
            None
        }
    }

    /// What the model reads of the work update or the model note in the entry `id`.
    pub fn notice(&self, id: EntryId) -> Option<String> {
        self.get(id)?.notice()
    }

    /// Like [`Self::notice`], for people. They see the mode in the chat's bar, and not as the model is told it.
    pub fn shown_notice(&self, id: EntryId) -> Option<String> {
        let text = self.notice(id).filter(|text| !text.starts_with(MODE_HEADING))?;
        let is_deed =
            |rest: &&str| self.update(id).is_none() && USERS_DEEDS.iter().any(|it| rest.starts_with(it));
        let deed = text.strip_prefix("The user ").filter(is_deed).and_then(|rest| rest.lines().next());
        Some(deed.map(|deed| format!("You {deed}")).unwrap_or(text))
    }

    /// The text of a tool result that says nothing but the work updates in these entries.
    pub fn joined_updates(&self, entries: &[EntryId]) -> String {
        WorkUpdate::join(entries.iter().filter_map(|id| Some(self.update(*id)?.1)))
    }

    /// The entries from the root to the leaf. If a parent is damaged, the entry before it takes its place.
    pub fn branch(&self) -> Vec<&Arc<Entry>> {
        let mut branch = Vec::new();
        let mut wanted = self.leaf();
        for entry in self.entries.iter().rev() {
            if Some(entry.id) <= wanted {
                wanted = entry.parent;
                branch.push(entry);
            }
        }
        branch.reverse();
        branch
    }
}

fn parse_entry(line: &[u8], upgrade: Option<&mut FromFormat1>) -> serde_json::Result<Entry> {
    let Some(upgrade) = upgrade else { return serde_json::from_slice(line) };
    let mut entry = serde_json::from_slice(line)?;
    upgrade.upgrade(&mut entry);
    serde_json::from_value(entry)
}

fn without_repeated_text(entry: &Entry) -> Cow<'_, Entry> {
    let mut entry = Cow::Borrowed(entry);
    if let Body::ToolResult { repeats_told: true, .. } = entry.body
        && let Body::ToolResult { output, .. } = &mut entry.to_mut().body
    {
        output.text.clear();
    }
    entry
}

/// The header, and a reader at the first entry.
fn read_header(path: &Path) -> Result<(Header, BufReader<File>)> {
    let mut reader =
        BufReader::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?);
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let damaged = || format!("{}:1: damaged header", path.display());
    // The version is read first, because a newer header may have other fields.
    let header: serde_json::Value = serde_json::from_slice(&line).with_context(damaged)?;
    let is_known = header["version"].as_u64() <= Some(FORMAT.into());
    ensure!(is_known, "{} was written by a newer rouse; update to open it", path.display());
    Ok((serde_json::from_value(header).with_context(damaged)?, reader))
}
