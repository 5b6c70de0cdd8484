//! Which blobs of a project's store its journals name, and which of them the user has given up.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    fs::File,
    io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{
    config::paths::StateDir,
    id::{EntryId, Id},
    journal::{Change, saved},
    storage::{load_versioned, save_json},
};

const FREED_FORMAT: u32 = 1;
const ID_LENGTH: usize = 40;

/// Blobs by id, each with a path that it is a version of.
pub type Blobs = HashMap<String, PathBuf>;

/// `freed.json` in a store: for each conversation, the last entry whose checkpoints were freed.
#[derive(Default, Serialize, Deserialize)]
pub struct Freed {
    version: u32,
    conversations: BTreeMap<Id, EntryId>,
}

/// Reads a project's journals, and later what has been added to them.
pub struct Needed {
    pub blobs: Blobs,
    dir: PathBuf,
    project: PathBuf,
    freed: Freed,
    /// `None` for the journal of another project.
    journals: HashMap<Id, Option<Progress>>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    offset: u64,
    last_change: EntryId,
}

/// The part of a `Changed` entry that is the same in every format.
#[derive(Deserialize)]
struct Changed {
    id: EntryId,
    changes: Vec<Change>,
}

impl Freed {
    fn load(store: &Path) -> Result<Self> {
        load_versioned(&store.join("freed.json"), FREED_FORMAT)
    }

    /// [`Self::up_to`] for one conversation. If the record cannot be read, a missing blob is reported instead.
    pub fn last_entry(store: &Path, conversation: &Id) -> EntryId {
        Self::load(store).unwrap_or_default().up_to(conversation)
    }

    /// The conversation's changes up to this entry can no longer be taken back.
    fn up_to(&self, conversation: &Id) -> EntryId {
        self.conversations.get(conversation).copied().unwrap_or_default()
    }
}

impl Needed {
    pub fn new(state: &StateDir, project: &Path) -> Self {
        // Without the record more is kept, and never less.
        let freed = Freed::load(&state.checkpoints(project)).unwrap_or_default();
        let (blobs, journals) = Default::default();
        Self { blobs, dir: state.journals(), project: project.to_owned(), freed, journals }
    }

    /// After an error, some blobs may be missing from [`Self::blobs`].
    pub fn catch_up(&mut self) -> Result<()> {
        let mut result = Ok(());
        for file in fs::read_dir(&self.dir)? {
            let path = file?.path();
            let Some(id) = path.file_stem().and_then(|name| Id::parse(name.to_str()?)) else { continue };
            if let Err(error) = self.read(&id, &path) {
                result = Err(error);
            }
        }
        result
    }

    pub fn has_journals(&self) -> bool {
        self.journals.values().any(Option::is_some)
    }

    /// Records that these conversations no longer need the checkpoints that have been read so far.
    pub fn give_up(mut self, conversations: &[Id], store: &Path) -> Result<()> {
        let mut freed = Freed { version: FREED_FORMAT, ..Freed::load(store)? };
        freed.conversations.retain(|id, _| self.journals.contains_key(id));
        for id in conversations {
            if let Some(Progress { last_change, .. }) = self.journals.remove(id).flatten() {
                freed.conversations.insert(id.clone(), last_change);
            }
        }
        save_json(&store.join("freed.json"), &freed).context("cannot record which checkpoints are freed")
    }

    fn read(&mut self, id: &Id, path: &Path) -> Result<()> {
        let unreadable = || format!("cannot read {}", path.display());
        let mut progress = match self.journals.get(id) {
            Some(None) => return Ok(()),
            Some(Some(progress)) => *progress,
            None => Progress::default(),
        };
        let length = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            found => found.with_context(unreadable)?.len(),
        };
        if length == progress.offset {
            return Ok(());
        }
        if progress.offset == 0 && saved::header(path)?.project != self.project {
            self.journals.insert(id.clone(), None);
            return Ok(());
        }
        // A write that fails is cut off again.
        if length < progress.offset {
            progress.offset = 0;
        }
        let mut reader = BufReader::new(File::open(path).with_context(unreadable)?);
        reader.seek(SeekFrom::Start(progress.offset))?;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).with_context(unreadable)? > 0 {
            if line.contains_str(r#""type":"changed""#) {
                progress.last_change = progress.last_change.max(self.add_line(id, &line));
            }
            if !line.ends_with(b"\n") {
                break;
            }
            progress.offset += line.len() as u64;
            line.clear();
        }
        self.journals.insert(id.clone(), Some(progress));
        Ok(())
    }

    /// Returns the id of the line's entry, or 0 if the line is damaged.
    fn add_line(&mut self, conversation: &Id, line: &[u8]) -> EntryId {
        let Ok(Changed { id, changes }) = serde_json::from_slice(line) else {
            // The user may yet mend the line, so whatever looks like an id in it is kept.
            let ids = line.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| word.len() == ID_LENGTH);
            self.blobs.extend(ids.map(|id| (id.to_str_lossy().into_owned(), PathBuf::new())));
            return 0;
        };
        if id > self.freed.up_to(conversation) {
            self.blobs.extend(changes.iter().flat_map(blobs_of));
        }
        id
    }
}

pub fn blobs_of(change: &Change) -> impl Iterator<Item = (String, PathBuf)> {
    let ids = change.before.iter().chain(&change.after).filter_map(|blob| blob.id.clone());
    ids.map(|id| (id, change.path.clone()))
}
