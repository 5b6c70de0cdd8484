//! The project's files as they were at the last scan.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    fs,
    fs::Metadata,
    num::NonZero,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
};

use serde::{Deserialize, Serialize};

use crate::{journal::Mode, review::version::split_mode};

/// Fewer entries than this are checked in about the time that it takes to start a thread.
const ENTRIES_PER_THREAD: usize = 100;
/// Counting the cores reads several files of the process's control group, so it is done once.
static MOST_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(8));

/// The directories that are looked into, by their paths from the project.
#[derive(Default)]
pub struct Tree(pub BTreeMap<PathBuf, Directory>);

pub type Directory = HashMap<OsString, Entry>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub stat: Stat,
    pub content: Content,
    /// True if an equal `stat` would not prove that the content is the same.
    pub is_doubtful: bool,
    /// For a directory that is not looked into, how many entries it has. If that falls, something was lost.
    pub entries: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Directory,
    /// A blob in the checkpoint store.
    Copied(String),
    /// A blob in the project's own repository. It is copied if the file changes.
    Tracked(String),
    /// Git ignores it. Nothing is known of what lies in an ignored directory.
    Ignored,
    TooLarge,
    /// It has a secret's name, or was renamed from one.
    Secret,
    /// It cannot be read or stored.
    Withheld,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    pub inode: u64,
    pub mode: u32,
    pub size: u64,
    pub modified: (i64, i64),
    /// The time of the last change to the inode, in seconds and nanoseconds. No program can set it.
    pub changed: (i64, i64),
}

impl Stat {
    pub fn of(file: &Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        let size = if file.is_dir() { 0 } else { file.len() };
        Self { inode: file.ino(), mode: file.mode(), size, modified, changed }
    }

    pub fn is_directory(&self) -> bool {
        split_mode(self.mode).0 == Mode::Directory
    }

    /// What stays the same when a file is renamed.
    pub fn identity(&self) -> Identity {
        (self.inode, self.size, self.modified)
    }

    /// The types are compared too, because a new directory may get the inode of the file that it replaces.
    pub fn is_same_file(&self, other: &Self) -> bool {
        const TYPE: u32 = 0o170000;
        (self.inode, self.mode & TYPE) == (other.inode, other.mode & TYPE)
    }
}

pub type Identity = (u64, u64, (i64, i64));

impl Content {
    pub fn is_covered(&self) -> bool {
        matches!(self, Self::Directory | Self::Copied(_) | Self::Tracked(_))
    }
}

impl Tree {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.0.get(path.parent()?)?.get(path.file_name()?)
    }

    pub fn secrets(&self) -> HashSet<Identity> {
        let entries = self.0.values().flat_map(Directory::values);
        entries.filter(|entry| entry.content == Content::Secret).map(|entry| entry.stat.identity()).collect()
    }

    /// The directories in which anything may have changed, each before those below it.
    pub fn stale(&self, project: &Path) -> Vec<PathBuf> {
        let dirs: Vec<_> = self.0.iter().collect();
        let entries = self.0.values().map(Directory::len).sum();
        let mut stale = share_out(&dirs, entries, |&(path, known)| {
            (!is_unchanged(&project.join(path), known)).then(|| path.clone())
        });
        stale.sort();
        stale
    }
}

/// A `filter_map` over directories, in no order, on as many threads as their number of `entries` is worth.
pub fn share_out<D: Sync, T: Send>(
    dirs: &[D],
    entries: usize,
    visit: impl Fn(&D) -> Option<T> + Sync,
) -> Vec<T> {
    let threads = entries.div_ceil(ENTRIES_PER_THREAD).clamp(1, *MOST_THREADS);
    let share = |first| dirs.iter().skip(first).step_by(threads).filter_map(&visit).collect::<Vec<_>>();
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|first| scope.spawn(move || share(first))).collect();
        let others = others.into_iter().flat_map(|thread| thread.join().expect("a visit does not panic"));
        share(0).into_iter().chain(others).collect()
    })
}

/// A directory's entries. Symlinks are not followed, and an entry that vanishes meanwhile is left out.
pub fn list(dir: &Path) -> std::io::Result<impl Iterator<Item = (OsString, Metadata)> + use<>> {
    Ok(fs::read_dir(dir)?.flatten().filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))))
}

fn is_unchanged(dir: &Path, known: &Directory) -> bool {
    let Ok(mut entries) = list(dir) else { return false };
    let mut count = 0;
    let are_known = entries.all(|(name, file)| {
        count += 1;
        known.get(&name).is_some_and(|entry| !entry.is_doubtful && entry.stat == Stat::of(&file))
    });
    are_known && count == known.len()
}
