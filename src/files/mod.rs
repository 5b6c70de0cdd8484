//! Files as the user sees them: a modified buffer's text where there is one, and else the disk's.

pub mod disk;
pub mod image;
pub mod merge;
mod pinned;
mod together;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use jiff::Timestamp;
pub use merge::Bytes;
pub use together::{Outcome, change_all};
use tokio::task::spawn_blocking;

use crate::{
    config::{paths, process::Umask},
    editor::{Buffer, EDITOR_TIMEOUT, Editors},
    id::Id,
    locks::{Guard, KeyedLocks},
    rpc::editor::Unsaved,
};

/// How often a change is worked out afresh because the user typed meanwhile.
const ATTEMPTS: usize = 20;

pub struct Files {
    pub editors: Arc<Editors>,
    /// One for each file in use, whatever name it is reached by and whichever agent reaches it.
    queues: KeyedLocks<PathBuf>,
}

/// The sole right to use a file.
pub struct File {
    /// With symlinks resolved.
    pub path: PathBuf,
    /// The agent's own editor's comes first.
    buffers: Vec<Buffer>,
    /// Unsaved text that already holds the next change on disk, so that merging it in would make it twice.
    pub ahead: Bytes,
    /// The file that is deleted from here or moved to here. It is held open, so that a change which creates this
    /// file can give it the same mode, owner and extended attributes.
    pub original: Option<Arc<fs::File>>,
    _guard: Option<Guard>,
}

/// Makes a file's new bytes from the present ones. It is also told whether those are unsaved text.
pub type Edit = Box<dyn Fn(&Bytes, bool) -> Result<Bytes> + Send + Sync>;

pub struct Changed {
    pub before: Bytes,
    pub after: Bytes,
    pub landed: Landed,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Landed {
    Disk,
    /// In the user's unsaved text, and not on disk.
    Buffer,
    /// On disk, and a modified buffer will follow when its editor is free.
    Pending,
    /// On disk, but not in a buffer in which the user has changed the same lines.
    Clashed,
}

impl Files {
    pub fn new(editors: Arc<Editors>) -> Self {
        Self { editors, queues: KeyedLocks::default() }
    }

    /// First come, first served, so one reply's calls on a file run in the order written.
    pub async fn lock(&self, path: &Path, agent: &Id) -> File {
        let path = paths::resolve(path);
        let guard = self.queues.lock(path.clone()).await;
        let buffers = self.editors.buffers(&path, Some(agent));
        File { path, buffers, ahead: None, original: None, _guard: Some(guard) }
    }

    /// For a look that need not wait its turn.
    pub fn peek(&self, path: &Path, agent: Option<&Id>) -> File {
        let path = paths::resolve(path);
        File { buffers: self.editors.buffers(&path, agent), path, ahead: None, original: None, _guard: None }
    }

    /// The unsaved text at or below `root`, by paths that begin as that is written.
    pub async fn unsaved_below(&self, root: &Path, agent: &Id) -> HashMap<PathBuf, Vec<u8>> {
        let real = paths::resolve(root);
        let texts = self.editors.modified().into_iter().map(async |path| {
            let below = path.strip_prefix(&real).ok()?.to_owned();
            Some((root.iter().chain(&below).collect(), self.peek(&path, Some(agent)).unsaved().await.ok()??))
        });
        join_all(texts).await.into_iter().flatten().collect()
    }
}

impl File {
    pub fn is_modified(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.state.modified)
    }

    pub fn is_loaded(&self) -> bool {
        !self.buffers.is_empty()
    }

    /// Fails if there is some, and its editor does not answer.
    pub async fn unsaved(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.modified().await?.map(|(_, unsaved)| unsaved.contents.into()))
    }

    pub async fn load(&self) -> Result<Bytes> {
        let path = self.path.clone();
        match self.unsaved().await {
            Ok(Some(unsaved)) => Ok(Some(unsaved)),
            _ => spawn_blocking(move || disk::load_if_there(&path)).await?,
        }
    }

    async fn modified(&self) -> Result<Option<(&Buffer, Unsaved)>> {
        for buffer in self.buffers.iter().filter(|buffer| buffer.state.modified) {
            if let Some(unsaved) = buffer.editor.promptly(buffer.clone().unsaved()).await? {
                return Ok(Some((buffer, unsaved)));
            }
        }
        Ok(None)
    }

    /// Changes the unsaved text if there is any, else the disk. `edit` is told which it is given.
    /// The result replaces only the very text that it was worked out from.
    pub async fn change<F>(&self, umask: Umask, edit: F) -> Result<Changed>
    where
        F: Fn(&Bytes, bool) -> Result<Bytes> + Send + Sync + 'static,
    {
        let edit = Arc::new(edit);
        for _ in 0..ATTEMPTS {
            let Ok(Some((buffer, Unsaved { contents, tick }))) = self.modified().await else {
                return self.change_disk(umask, move |before| edit(before, false)).await;
            };
            let (before, editing) = (Some(contents.into()), edit.clone());
            let (after, before) = spawn_blocking(move || (editing(&before, true), before)).await?;
            let Some(after) = after? else { bail!("{} has unsaved changes", self.path.display()) };
            let (target, contents, deadline) =
                (buffer.clone(), after.clone(), Timestamp::now() + EDITOR_TIMEOUT / 2);
            let replacing = async move { target.replace(tick, &contents, Some(deadline)).await };
            if buffer.editor.promptly(replacing).await.unwrap_or(false) {
                return Ok(Changed { before, after: Some(after), landed: Landed::Buffer });
            }
        }
        bail!("Nothing was changed: {} keeps changing in the user's editor.", self.path.display())
    }

    /// Changes the disk, and then has every buffer of the file follow.
    pub async fn change_disk(
        &self,
        umask: Umask,
        edit: impl FnOnce(&Bytes) -> Result<Bytes> + Send + 'static,
    ) -> Result<Changed> {
        let (path, original) = (self.path.clone(), self.original.clone());
        let (before, after, stamps) = spawn_blocking(move || {
            let old = disk::stamp(&path);
            let before = disk::load_if_there(&path)?;
            let after = edit(&before)?;
            let is_as_it_was = disk::load_if_there(&path)? == before;
            ensure!(is_as_it_was, "Nothing was changed: another program is writing {}.", path.display());
            match &after {
                Some(bytes) => disk::save(&path, bytes, umask, original.as_deref())?,
                None if before.is_some() => disk::remove(&path)?,
                None => {}
            }
            Ok((before, after, [old, disk::stamp(&path)]))
        })
        .await??;

        let following = self.buffers.iter().map(async |buffer| {
            let change = [before.clone(), after.clone()];
            match buffer
                .editor
                .promptly(follow(buffer.clone(), change, self.ahead.clone(), stamps.clone()))
                .await
            {
                Ok(landed) => landed,
                Err(_) if buffer.state.modified => Landed::Pending,
                Err(_) => Landed::Disk,
            }
        });
        let landed = join_all(following).await.into_iter().max().unwrap_or(Landed::Disk);
        Ok(Changed { before, after, landed })
    }
}

/// Brings a change on disk into a buffer, however late that is and whatever has been typed by then.
async fn follow(
    buffer: Buffer,
    [before, after]: [Bytes; 2],
    ahead: Bytes,
    stamps: [String; 2],
) -> Result<Landed> {
    for _ in 0..ATTEMPTS {
        let Some(Unsaved { contents, tick }) = buffer.follow().await? else { return Ok(Landed::Disk) };
        let contents = Some(contents.into());
        if contents == ahead {
            buffer.merged(&stamps).await;
            return Ok(Landed::Disk);
        }
        let Ok(Some(merged)) = merge::carry(&before, &after, &contents) else { break };
        if buffer.replace(tick, &merged, None).await? {
            buffer.merged(&stamps).await;
            return Ok(Landed::Disk);
        }
    }
    buffer.clashed().await;
    Ok(Landed::Clashed)
}
