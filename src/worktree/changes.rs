//! What an agent has changed: the raw bytes in its worktree against those that it started from.
//!
//! A file that only followed one of the agent's git commands is no change. Otherwise a checkout of another
//! branch would undo the user's commits when it was applied, and a reset their uncommitted work.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::Path,
};

use super::{
    history::History,
    place::{Worktree, within},
    start::{self, Snapshot, Start, Unstored},
    tree::{self, Change, Tree, Version},
};
use crate::{
    git::Repo,
    review::{Contents, FileEdit},
    text,
};
use anyhow::Result;
use bstr::{BString, ByteSlice};

pub struct Changes {
    pub start: Start,
    pub store: Repo,
    pub files: Vec<Change>,
    /// Changed files that cannot be applied.
    pub left_out: BTreeMap<String, Unstored>,
    /// Files whose uncommitted changes, which are the user's, the agent discarded with git.
    pub spared: Vec<String>,
    /// The files that the agent started from, and those that it has now.
    pub then: Tree,
    pub now: Tree,
    /// The store's id for `now`.
    pub snapshot: String,
    /// Every file that was looked at, changed or not.
    pub known: BTreeSet<String>,
    /// The files that the worktree's own repository tracks or does not ignore.
    pub visible: BTreeSet<BString>,
    pub history: History,
    /// The histories of the submodules that were copied, by their folders.
    pub submodules: BTreeMap<String, History>,
}

impl Changes {
    pub async fn of(worktree: &Worktree) -> Result<Self> {
        let (start, store) = (Start::load(worktree).await?, start::store(worktree));
        let then = tree::read(&store, &start.tree).await?;
        let mut history = History::of(worktree, worktree.own.clone(), &start.base).await;
        history.allow_for(&start.replaced);
        let visible = tree::visible(&worktree.own).await?;

        let mut paths = visible.clone();
        paths.extend(then.keys().chain(start.unstored.keys()).map(|path| BString::from(path.as_str())));
        let written = fs::read(worktree.private.written()).unwrap_or_default();
        paths.extend(tree::records(&written).map(BString::from));
        let mut submodules = BTreeMap::new();
        for (folder, base) in &start.submodules {
            let repo = within(&worktree.own, folder);
            if repo.top.join(".git").exists() {
                let inner = tree::visible(&repo).await?;
                paths.extend(inner.iter().map(|path| bstr::join("/", [folder.as_bytes(), path]).into()));
                submodules.insert(folder.clone(), History::of(worktree, repo, base).await);
            }
        }
        paths.retain(|path| !path.to_str().is_ok_and(|path| start.included.contains(path)));
        let snapshot = Snapshot::take(worktree, worktree.dir(), &paths).await?;
        let now = snapshot.files(worktree).await?;

        let mut left_out = BTreeMap::new();
        for (path, unstored) in start.unstored.iter().chain(&snapshot.unstored) {
            if start.unstored.get(path) != snapshot.unstored.get(path) {
                left_out.insert(path.clone(), unstored.clone());
            }
        }
        let mut files = between(&then, &now);
        files.retain(|change| !left_out.contains_key(&change.path));
        let known = now.keys().cloned().chain(snapshot.unstored.into_keys()).collect();

        let (spared, snapshot) = (Vec::new(), snapshot.tree);
        let mut changes = Self {
            start,
            store,
            files,
            left_out,
            spared,
            then,
            now,
            snapshot,
            known,
            visible,
            history,
            submodules,
        };
        changes.leave_out_moves(worktree.private.discarded().exists()).await?;
        Ok(changes)
    }

    /// Takes out of the changes what the agent's checkouts, resets and stashes did to the files.
    async fn leave_out_moves(&mut self, has_discarded: bool) -> Result<()> {
        let mut by_folder: BTreeMap<&str, Vec<Change>> = BTreeMap::new();
        for change in self.files.drain(..) {
            let holds = |folder: &&String| Path::new(&change.path).starts_with(folder);
            let innermost = self.submodules.keys().rfind(holds);
            by_folder.entry(innermost.map_or("", String::as_str)).or_default().push(change);
        }
        for (folder, changes) in by_folder {
            let history = self.submodules.get(folder).unwrap_or(&self.history);
            let footing = history.footing(history.head.as_ref().unwrap_or(&history.base)).await?;
            if footing == history.base && !history.has_moved && !has_discarded {
                self.files.extend(changes);
                continue;
            }
            let moves = Moves::of(history, folder, &footing, &changes).await?;
            for change in changes {
                if !moves.explain(&change) {
                    let before = moves.before(&self.store, &change).await?;
                    self.files.push(Change { before, ..change });
                } else if moves.discarded_users_work(&change) {
                    self.spared.push(change.path);
                }
            }
        }
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    pub fn left_out_names(&self) -> Option<String> {
        let names = self.left_out.iter().map(|(path, file)| format!("{path} ({})", file.reason));
        (!self.left_out.is_empty()).then(|| text::list(names))
    }

    /// The changes as `git diff-tree` shows them with these options.
    pub async fn diff(&self, options: &[&str]) -> Result<String> {
        let befores: Vec<_> = self.files.iter().map(|it| (it.path.clone(), it.before.clone())).collect();
        let afters: Vec<_> = self.files.iter().map(|it| (it.path.clone(), it.after.clone())).collect();
        let trees = [tree::write(&self.store, &befores).await?, tree::write(&self.store, &afters).await?];
        let diff = self.store.git(["-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames"]);
        Ok(diff.args(options).args(trees).run().await?.trim_end().to_str_lossy().into_owned())
    }
}

/// The changes that lead from one list of files to another.
pub fn between(before: &Tree, after: &Tree) -> Vec<Change> {
    let paths: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let differing = paths.into_iter().filter(|path| before.get(*path) != after.get(*path));
    differing
        .map(|path| Change {
            path: path.clone(),
            before: before.get(path).cloned(),
            after: after.get(path).cloned(),
        })
        .collect()
}

/// The changes with their bytes.
pub async fn edits(store: &Repo, changes: &[Change]) -> Result<Vec<FileEdit>> {
    let contents = contents(store, changes).await?;
    let side = |version: &Option<Version>| {
        version.as_ref().map(|it| Contents { bytes: contents[&it.id].clone(), mode: it.mode() })
    };
    let edit =
        |it: &Change| FileEdit { path: (&it.path).into(), before: side(&it.before), after: side(&it.after) };
    Ok(changes.iter().map(edit).collect())
}

/// The bytes of both sides of the changes, by id.
async fn contents<'a>(
    store: &Repo,
    changes: impl IntoIterator<Item = &'a Change>,
) -> Result<HashMap<String, Vec<u8>>> {
    let versions = changes.into_iter().flat_map(|change| change.before.iter().chain(&change.after));
    let ids = versions.map(|version| version.id.as_str()).collect();
    tree::blobs(store, ids).await
}

/// What git may have done to the files of one repository in the worktree.
struct Moves<'a> {
    repo: &'a Repo,
    folder: &'a str,
    /// The files of the commit that the agent began at, and of the one that its work now stands on.
    base: Tree,
    footing: Tree,
    /// The changed files that differ from `footing`.
    modified: BTreeSet<String>,
}

impl<'a> Moves<'a> {
    async fn of(history: &'a History, folder: &'a str, footing: &str, changes: &[Change]) -> Result<Self> {
        let repo = &history.repo;
        let (base, mut footing) = (tree::read(repo, &history.base).await?, tree::read(repo, footing).await?);
        footing.retain(|_, version| !version.is_submodule());
        let mut moves = Self { repo, folder, base, footing, modified: BTreeSet::new() };
        let paths = changes.iter().map(|change| moves.path(change));
        let entries: Vec<_> = paths.map(|path| (path.to_owned(), moves.footing.get(path).cloned())).collect();
        moves.modified = tree::modified(repo, &entries).await?;
        Ok(moves)
    }

    fn path<'c>(&self, change: &'c Change) -> &'c str {
        change.path[self.folder.len()..].trim_start_matches('/')
    }

    /// Whether the file is just as git would have left it.
    fn explain(&self, change: &Change) -> bool {
        let path = self.path(change);
        if self.footing.contains_key(path) { !self.modified.contains(path) } else { change.after.is_none() }
    }

    fn discarded_users_work(&self, change: &Change) -> bool {
        let committed = self.base.get(self.path(change));
        committed == self.footing.get(self.path(change)) && committed != change.before.as_ref()
    }

    /// The version that the agent edited: the one that it started from, or the one that git put in its place.
    async fn before(&self, store: &Repo, change: &Change) -> Result<Option<Version>> {
        let path = self.path(change);
        let committed = self.footing.get(path);
        if committed == change.before.as_ref() {
            return Ok(change.before.clone());
        }
        let bytes = match committed {
            Some(version) => tree::checked_out(self.repo, path, version).await?,
            None => Vec::new(),
        };
        if committed == self.base.get(path) {
            let contents = contents(store, [change]).await?;
            let [started, after] =
                [&change.before, &change.after].map(|it| it.as_ref().map_or(&[][..], |it| &contents[&it.id]));
            // A deleted file has no lines to go by, and the agent meant it to go whichever version it held.
            if change.after.is_none() || is_nearer(after, started, &bytes) {
                return Ok(change.before.clone());
            }
        }
        match committed {
            Some(version) => Ok(Some(version.with_id(start::put(store, bytes).await?))),
            None => Ok(None),
        }
    }
}

/// Whether `text` is more like `this` than like `that`, in the lines where those two differ.
pub fn is_nearer(text: &[u8], this: &[u8], that: &[u8]) -> bool {
    let mut counts: HashMap<&[u8], [usize; 3]> = HashMap::new();
    for (side, bytes) in [text, this, that].into_iter().enumerate() {
        for line in bytes.lines_with_terminator() {
            counts.entry(line).or_default()[side] += 1;
        }
    }
    let distance = |side: usize| counts.values().map(|count| count[0].abs_diff(count[side])).sum::<usize>();
    distance(1) < distance(2)
}
