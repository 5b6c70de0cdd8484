//! Brings the tree up to date with the disk, copies what is new, and says what differs.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs,
    fs::Metadata,
    io,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::{
    coverage,
    coverage::{IgnoreRules, LARGEST_COPY, LARGEST_SCAN, Size},
    index::Index,
    tree,
    tree::{Content, Directory, Entry, Identity, Stat, Tree},
};
use crate::{
    files::disk::LARGEST_FILE,
    review::{store, store::Store, version::Version},
    secrets::is_secret,
};

/// File times come from a coarse clock, so a file can change again within this long and keep its times.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The same, on a file system that stores whole seconds.
const SLOW_CLOCK_TICK: Duration = Duration::from_secs(2);
/// A save waits for the disk to sync.
const LONGEST_SAVE: Duration = Duration::from_secs(5);

type Listing = Vec<(OsString, Metadata)>;

pub struct Scan<'a> {
    pub project: &'a Path,
    pub home: Option<&'a Path>,
    pub store: &'a Store,
    pub index: &'a Index,
    /// True if the index was read for this scan, so that what it calls clean still is.
    pub is_index_fresh: bool,
    pub rules: IgnoreRules<'a>,
    pub began: SystemTime,
    pub previous_began: SystemTime,
    /// How many files the scan has listed, for showing progress.
    pub count: &'a AtomicUsize,
    /// The secret files that the previous scan saw, so that none is copied under a new name.
    pub secrets: HashSet<Identity>,
    pub listed_ahead: HashMap<&'a Path, Listing>,
    pub copied: Size,
    pub found: Found,
}

#[derive(Default)]
pub struct Found {
    pub differences: Vec<Difference>,
    /// The directories that were listed anew, or that are gone.
    pub dirs: Vec<PathBuf>,
    pub too_large: Vec<PathBuf>,
    /// Why a file could not be copied.
    pub error: Option<anyhow::Error>,
}

pub struct Difference {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// True if `after` existed before the previous scan, under some other name.
    pub was_moved_in: bool,
}

/// What is already known of a directory that is about to be listed.
#[derive(Clone, Copy, Default)]
struct Known {
    /// Its entries were there before, unseen, so they are no differences.
    was_unseen: bool,
    is_small_enough: bool,
}

impl Scan<'_> {
    /// With `rules_changed`, unchanged directories are listed too, since other files may now be covered.
    pub fn run(mut self, tree: &mut Tree, rules_changed: bool) -> Found {
        if tree.0.is_empty() {
            self.list_ahead();
            self.update(tree, Path::new(""), Known { was_unseen: true, ..Known::default() });
            return self.found;
        }
        let dirs = if rules_changed { tree.0.keys().cloned().collect() } else { tree.stale(self.project) };
        self.update_all(tree, dirs);
        if !rules_changed && self.found.differences.iter().any(|it| it.path.ends_with(".gitignore")) {
            let has_ignored = |dir: &Directory| dir.values().any(|entry| entry.content == Content::Ignored);
            let dirs =
                tree.0.iter().filter(|(path, dir)| has_ignored(dir) && !self.found.dirs.contains(path));
            self.update_all(tree, dirs.map(|(path, _)| path.clone()).collect());
        }
        self.found
    }

    /// Listing is most of a first scan, and the index says which directories several threads can start on.
    fn list_ahead(&mut self) {
        let dirs: Vec<&Path> = self.index.dirs().collect();
        let listings =
            tree::share_out(&dirs, self.index.file_count(), |&dir| Some((dir, self.list(dir).ok()?)));
        self.listed_ahead.extend(listings);
    }

    fn list(&self, dir: &Path) -> io::Result<Listing> {
        let listing: Listing = tree::list(&self.project.join(dir))?.collect();
        self.count.fetch_add(listing.len(), Ordering::Relaxed);
        Ok(listing)
    }

    fn update_all(&mut self, tree: &mut Tree, dirs: Vec<PathBuf>) {
        for dir in dirs {
            if tree.0.contains_key(&dir) {
                self.update(tree, &dir, Known::default());
            }
        }
    }

    fn update(&mut self, tree: &mut Tree, dir: &Path, known: Known) {
        let listing = match self.listed_ahead.remove(dir).map_or_else(|| self.list(dir), Ok) {
            Ok(listing) => listing,
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            // The files of a directory that cannot be read for now are not gone.
            Err(_) => return,
        };
        let mut old = tree.0.remove(dir).unwrap_or_default();
        let mut new = Directory::with_capacity(listing.len());
        for (name, file) in listing {
            let (path, before) = (dir.join(&name), old.remove(&name));
            if before.is_none() && self.is_part_of_save(&path, &file) {
                continue;
            }
            let after = self.examine(&path, &file, before.as_ref(), known);
            let was_directory = before.as_ref().is_some_and(|it| it.content == Content::Directory);
            let is_same_file = before.as_ref().is_some_and(|it| it.stat.is_same_file(&after.stat));
            if was_directory && after.content != Content::Directory {
                self.remove_below(tree, &path);
            } else if after.content == Content::Directory && !tree.0.contains_key(&path) {
                // A new directory may be given the inode of a file that was just deleted.
                let was_unseen = known.was_unseen
                    || (is_same_file && before.as_ref().is_some_and(|it| it.stat.is_directory()));
                self.update(tree, &path, Known { was_unseen, is_small_enough: !self.index.tracks(&path) });
            }
            if !known.was_unseen && before.as_ref().is_none_or(|before| differs(before, &after)) {
                let born = file.created().or(file.modified());
                let was_moved_in = !is_same_file
                    && !file.is_dir()
                    && born.is_ok_and(|born| born + clock_tick(&after.stat) < self.previous_began);
                self.found.differences.push(Difference {
                    path,
                    before,
                    after: Some(after.clone()),
                    was_moved_in,
                });
            }
            new.insert(name, after);
        }
        for (name, before) in old {
            self.remove(tree, dir.join(name), before);
        }
        tree.0.insert(dir.to_owned(), new);
        self.found.dirs.push(dir.to_owned());
    }

    /// Whether Neovim may have made the file for the length of a save: a backup, or its test of the directory. A
    /// scan that took one in would blame its removal on a command.
    fn is_part_of_save(&self, path: &Path, file: &Metadata) -> bool {
        (path.as_os_str().as_encoded_bytes().ends_with(b"~") || (path.ends_with("4913") && file.len() == 0))
            && file.is_file()
            && self.has_changed_within(LONGEST_SAVE, &Stat::of(file))
            && !self.index.tracks(path)
    }

    fn remove(&mut self, tree: &mut Tree, path: PathBuf, before: Entry) {
        self.remove_below(tree, &path);
        self.found.differences.push(Difference {
            path,
            before: Some(before),
            after: None,
            was_moved_in: false,
        });
    }

    fn remove_below(&mut self, tree: &mut Tree, dir: &Path) {
        let Some(entries) = tree.0.remove(dir) else { return };
        self.found.dirs.push(dir.to_owned());
        for (name, before) in entries {
            self.remove(tree, dir.join(name), before);
        }
    }

    fn examine(&mut self, path: &Path, file: &Metadata, before: Option<&Entry>, known: Known) -> Entry {
        let stat = Stat::of(file);
        if let Some(unchanged) =
            before.filter(|it| it.stat == stat && !it.is_doubtful && self.still_holds(path, it))
        {
            return unchanged.clone();
        }
        let whole = self.project.join(path);
        let entry = |content: Content| {
            let is_closed = file.is_dir() && !content.is_covered();
            let entries = match before {
                _ if !is_closed || path.ends_with(".git") => 0,
                Some(before) if before.stat == stat => before.entries,
                _ => fs::read_dir(&whole).map_or(0, Iterator::count),
            };
            Entry { stat, content, is_doubtful: false, entries }
        };
        let was_secret =
            before.is_some_and(|it| it.content == Content::Secret) || self.secrets.contains(&stat.identity());
        if !file.is_dir() && (was_secret || is_secret(&whole, self.home)) {
            return entry(Content::Secret);
        }
        // A file stays covered when a rule begins to ignore it, since one command may ignore it and change it.
        let was_covered = before.is_some_and(|it| it.content.is_covered());
        if !was_covered && self.rules.ignores(path, file.is_dir()) {
            return entry(Content::Ignored);
        }
        // A journal can hold only paths in UTF-8.
        let is_plain = (file.is_dir() || file.is_file() || file.is_symlink()) && path.to_str().is_some();
        if !is_plain {
            return entry(Content::Withheld);
        }
        let content = if file.is_dir() {
            let fits = was_covered || known.is_small_enough || self.index.tracks(path);
            Ok(if fits || coverage::is_small_enough(&whole) { Content::Directory } else { Content::TooLarge })
        } else {
            self.content(path, file, if was_covered { LARGEST_FILE } else { LARGEST_COPY })
        };
        match content {
            Ok(Content::TooLarge) => {
                self.found.too_large.push(if file.is_dir() { path.join("") } else { path.to_owned() });
                entry(Content::TooLarge)
            }
            Ok(content) => Entry { is_doubtful: !file.is_dir() && self.is_recent(&stat), ..entry(content) },
            Err(error) => {
                self.found.error = Some(error);
                Entry { is_doubtful: true, ..entry(Content::Withheld) }
            }
        }
    }

    /// Whether what was decided about an unchanged file can stand.
    fn still_holds(&self, path: &Path, entry: &Entry) -> bool {
        match &entry.content {
            Content::Ignored => false,
            // The repository may lose a blob that its index no longer names.
            Content::Tracked(id) => self.index.get(path).is_some_and(|tracked| tracked.id == *id),
            _ => true,
        }
    }

    /// Fails if the store cannot take the copy.
    fn content(&mut self, path: &Path, file: &Metadata, largest: u64) -> anyhow::Result<Content> {
        let tracked = self.index.get(path).filter(|_| file.len() <= LARGEST_FILE);
        if let Some(tracked) = tracked
            && tracked.is_clean
            && self.is_index_fresh
            && !self.is_recent(&Stat::of(file))
        {
            return Ok(Content::Tracked(tracked.id.clone()));
        }
        if (tracked.is_none() && file.len() > largest) || !self.copied.add_within(file.len(), LARGEST_SCAN) {
            return Ok(Content::TooLarge);
        }
        let Ok(Version { bytes, .. }) = Version::read_known(&self.project.join(path), file) else {
            return Ok(Content::Withheld);
        };
        Ok(match tracked.filter(|tracked| self.is_index_fresh && tracked.id == store::id_of(&bytes)) {
            Some(tracked) => Content::Tracked(tracked.id.clone()),
            None => Content::Copied(self.store.put(&bytes)?),
        })
    }

    /// Whether the file changed so shortly before the scan that a further change might not show in its times.
    fn is_recent(&self, stat: &Stat) -> bool {
        self.has_changed_within(clock_tick(stat), stat)
    }

    fn has_changed_within(&self, time: Duration, stat: &Stat) -> bool {
        let (seconds, nanoseconds) = stat.changed;
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds.try_into().unwrap_or(0));
        UNIX_EPOCH + changed + time >= self.began
    }
}

fn clock_tick(stat: &Stat) -> Duration {
    if stat.changed.1 == 0 { SLOW_CLOCK_TICK } else { CLOCK_TICK }
}

/// A file that only enters or leaves the checkpoints, as when an ignore rule changes, does not differ.
fn differs(before: &Entry, after: &Entry) -> bool {
    let [old, new] = [before, after].map(|entry| entry.stat);
    if old == new && !before.is_doubtful {
        false
    } else if before.content.is_covered() && after.content.is_covered() {
        before.content != after.content || (old.mode, old.size) != (new.mode, new.size)
    } else if old.is_directory() && new.is_directory() {
        old.inode != new.inode || (!after.content.is_covered() && after.entries < before.entries)
    } else {
        old != new
    }
}
