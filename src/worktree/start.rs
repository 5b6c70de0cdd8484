//! What a worktree began with, and snapshots of the raw bytes in it, both kept outside the user's repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::task::block_in_place;

use super::{
    place::{Disk, Private, Worktree},
    tree::{self, Change, Tree, Version},
};
use crate::{
    config::Environment,
    files::disk::LARGEST_FILE,
    git::{self, Repo},
    review::Contents,
    storage,
};

const VERSION: u32 = 1;
/// Whatever the project's own attributes say, bytes are stored as they are.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

#[derive(Default, Serialize, Deserialize)]
pub struct Start {
    version: u32,
    /// The commit that the branch began at.
    pub base: String,
    /// The commit that each copied submodule began at, by its folder.
    pub submodules: BTreeMap<String, String>,
    /// The store's tree of the files that the agent found.
    pub tree: String,
    pub unstored: BTreeMap<String, Unstored>,
    /// What each file was when it was last applied to the project.
    pub applied: BTreeMap<String, Option<Version>>,
    /// The changed files that the project lacked when it was last looked at.
    #[serde(default)]
    pub lacking: BTreeSet<String>,
    /// What the branch was after each task, oldest first.
    #[serde(default)]
    pub tips: Vec<Tip>,
    /// Each commit that rouse made on the branch, with the worktree's HEAD just afterwards.
    pub commits: BTreeMap<String, String>,
    /// The subject for rouse's next commit, if a rebase has had to drop the commit that bore it.
    #[serde(default)]
    pub subject: Option<String>,
    /// Where the last apply had to merge: what it made of the project's file.
    #[serde(default)]
    pub merges: BTreeMap<String, Change>,
    /// The commits that rouse has amended or rebased, each with the one that took its place.
    #[serde(default)]
    pub replaced: BTreeMap<String, String>,
    /// The commits that were added to the user's branch, each with its copy there.
    #[serde(default)]
    pub landed: BTreeMap<String, String>,
    /// The committed files that git passes over in the worktree, because the user had changed them.
    #[serde(default)]
    pub hidden: BTreeSet<String>,
    /// The files that were copied for `.worktreeinclude`. They are never stored, committed or applied.
    #[serde(default)]
    pub included: BTreeSet<String>,
    /// What the included files and the setup command left in the worktree: each loss's mark, by its name.
    #[serde(default)]
    pub provided: BTreeMap<String, String>,
}

/// A commit of the branch, with the worktree's version of each file whose changes it holds.
#[derive(Serialize, Deserialize)]
pub struct Tip {
    pub commit: String,
    pub files: BTreeMap<String, Option<Version>>,
}

/// A file that is neither stored nor applied. Its stamp tells whether it has changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Unstored {
    pub reason: String,
    pub stamp: String,
}

/// A worktree's files at one moment.
pub struct Snapshot {
    pub tree: String,
    pub unstored: BTreeMap<String, Unstored>,
    scratch: TempDir,
}

impl Start {
    pub fn save(&self, worktree: &Worktree) -> Result<()> {
        Ok(storage::save_json(&worktree.private.record(), self)?)
    }

    /// Loads the starting point. A worktree that has none began at a commit which its agent's journal names.
    pub async fn load(worktree: &Worktree) -> Result<Self> {
        // Without this file, git would take a repository above the state directory for the worktree's.
        ensure!(worktree.dir().join(".git").exists(), "{} has lost its .git", worktree.dir().display());
        if worktree.private.record().exists() {
            return Self::stored(&worktree.private);
        }
        let base = Self::earlier_base(worktree).context("it is not known where the worktree began")?;
        Self::of_checkout(worktree, base).await
    }

    pub fn stored(private: &Private) -> Result<Self> {
        Ok(storage::load_existing(&private.record(), VERSION)?)
    }

    /// The commit that the agent's branch began at, as far as that is on record.
    pub fn earlier_base(worktree: &Worktree) -> Option<String> {
        match Self::stored(&worktree.private) {
            Ok(start) => Some(start.base),
            Err(_) => Some(worktree.agent.recall(&worktree.dir().display().to_string()).as_str()?.to_owned()),
        }
    }

    /// Takes the files as they are now, among `paths`, for the starting point.
    pub async fn of_copy(
        worktree: &Worktree,
        base: String,
        submodules: BTreeMap<String, String>,
        paths: &BTreeSet<BString>,
    ) -> Result<Self> {
        create_store(worktree).await?;
        Self::record(worktree, base, submodules, Snapshot::take(worktree, worktree.dir(), paths).await?).await
    }

    /// Takes a checkout of `base` for the starting point, whatever has been changed since.
    pub async fn of_checkout(worktree: &Worktree, base: String) -> Result<Self> {
        create_store(worktree).await?;
        let (own, store) = (&worktree.own, store(worktree));
        let mut committed = tree::read(own, &base).await?;
        committed.retain(|_, version| !version.is_submodule());
        let entries: Vec<_> = committed.iter().map(|(path, it)| (path.clone(), Some(it.clone()))).collect();
        let modified = tree::modified(own, &entries).await?;
        let same = committed.keys().filter(|path| !modified.contains(*path));
        let same = same.map(|path| path.as_str().into()).collect();
        let mut snapshot = Snapshot::take(worktree, worktree.dir(), &same).await?;

        let mut originals = Vec::new();
        for path in modified {
            let Some(version) = committed.get(&path) else { continue };
            let bytes = tree::checked_out(own, &path, version).await?;
            if let Some(reason) = reason_not_to_store(worktree, Path::new(&path), bytes.len() as u64) {
                snapshot.unstored.insert(path, Unstored { reason: reason.into(), stamp: String::new() });
            } else {
                originals.push((path, Some(version.with_id(put(&store, bytes).await?))));
            }
        }
        let index = snapshot.scratch.path().join("index");
        tree::stage(&store, Some(&index), &originals).await?;
        snapshot.tree = store.git(["write-tree"]).index(&index).text().await?;
        Self::record(worktree, base, BTreeMap::new(), snapshot).await
    }

    async fn record(
        worktree: &Worktree,
        base: String,
        submodules: BTreeMap<String, String>,
        Snapshot { tree, unstored, scratch }: Snapshot,
    ) -> Result<Self> {
        let start = Self { version: VERSION, base, submodules, tree, unstored, ..Self::default() };
        start.pack(worktree).await?;
        copy_index(&scratch.path().join("index"), &worktree.private.store().join("index"))?;
        start.save(worktree)?;
        Ok(start)
    }

    /// The store borrows every object that the user's repository has. One that `base` does not hold may be
    /// collected there, so the store takes a copy.
    pub async fn pack(&self, worktree: &Worktree) -> Result<()> {
        let store = store(worktree);
        let pack = store.git_dir.join("objects/pack/start");
        let packing = store.git(["pack-objects", "--quiet", "--revs", "--window=0"]);
        let packing = packing.args([pack.as_os_str().as_encoded_bytes()]);
        packing.input(format!("{}\n^{}^{{tree}}\n", self.tree, self.base)).run().await?;
        store.git(["prune-packed", "--quiet"]).run().await.map(drop)
    }
}

impl Snapshot {
    /// Stores those of `paths` that are files below `top`, which is the worktree or its project. Each snapshot has
    /// its own index, so several can run at once.
    pub async fn take(worktree: &Worktree, top: &Path, paths: &BTreeSet<BString>) -> Result<Self> {
        let (store, scratch) = (Repo { top: top.to_owned(), ..store(worktree) }, tempfile::tempdir()?);
        let index = scratch.path().join("index");
        if top == worktree.dir() {
            copy_index(&store.git_dir.join("index"), &index)?;
        }
        let (stored, unstored) = block_in_place(|| sort_files(worktree, top, paths));

        let indexed = store.git(["ls-files", "-z"]).index(&index).run().await?;
        let gone = tree::records(&indexed).filter(|path| !stored.contains(path));
        let removing = store.git(["update-index", "--force-remove", "-z", "--stdin"]);
        removing.index(&index).input(bstr::join("\0", gone)).run().await?;
        let adding = store.git(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        adding.index(&index).input(bstr::join("\0", stored)).run().await?;
        let tree = store.git(["write-tree"]).index(&index).text().await?;
        Ok(Self { tree, unstored, scratch })
    }

    pub async fn files(&self, worktree: &Worktree) -> Result<Tree> {
        tree::read(&store(worktree), &self.tree).await
    }
}

/// Sorts the files among `paths` into those to store and the rest.
fn sort_files<'a>(
    worktree: &Worktree,
    top: &Path,
    paths: &'a BTreeSet<BString>,
) -> (BTreeSet<&'a [u8]>, BTreeMap<String, Unstored>) {
    let (mut disk, mut stored, mut unstored) = (Disk::at(top), BTreeSet::new(), BTreeMap::new());
    for name in paths {
        let Ok(path) = name.to_path() else { continue };
        let Some(found) = disk.file(path) else { continue };
        let is_unreadable = found.is_file() && access(top.join(path), Access::READ_OK).is_err();
        match reason_not_to_store(worktree, path, found.len()).or(is_unreadable.then_some("cannot be read")) {
            Some(reason) => {
                unstored.insert(name.to_string(), Unstored { reason: reason.into(), stamp: stamp(&found) });
            }
            None => {
                stored.insert(name.as_slice());
            }
        }
    }
    (stored, unstored)
}

fn reason_not_to_store(worktree: &Worktree, path: &Path, size: u64) -> Option<&'static str> {
    if worktree.is_secret(path) {
        Some("may hold secrets")
    } else if size > LARGEST_FILE {
        Some("over 32 MiB")
    } else {
        path.to_str().is_none().then_some("its name is not UTF-8")
    }
}

pub fn stamp(file: &fs::Metadata) -> String {
    format!("{} {:o} {}.{}", file.len(), file.mode(), file.mtime(), file.mtime_nsec())
}

/// The private git directory, with the worktree for its files. It obeys no setting of the user's.
pub fn store(worktree: &Worktree) -> Repo {
    let mut store = bare_store(worktree);
    store.env.set("GIT_WORK_TREE", ".");
    store
}

fn bare_store(worktree: &Worktree) -> Repo {
    let (git_dir, mut env) = (worktree.private.store(), Environment::default());
    env.set("PATH", worktree.own.env.get("PATH").unwrap_or_default());
    env.set("GIT_CONFIG_NOSYSTEM", "1");
    env.set("GIT_DIR", &git_dir.to_string_lossy());
    Repo { top: worktree.dir().to_owned(), git_dir, env }
}

/// Stores bytes as a blob, and returns its id.
pub async fn put(store: &Repo, bytes: Vec<u8>) -> Result<String> {
    store.git(["hash-object", "-w", "--stdin"]).input(bytes).text().await
}

/// Stores one side of a change, if there is a file on that side.
pub async fn put_contents(store: &Repo, contents: Option<Contents>) -> Result<Option<Version>> {
    let Some(Contents { bytes, mode }) = contents else { return Ok(None) };
    Ok(Some(Version::new(mode, put(store, bytes).await?)))
}

/// Stores a few of the worktree's files, without the index that a [`Snapshot`] needs.
pub async fn put_files(worktree: &Worktree, paths: &BTreeSet<BString>) -> Result<Tree> {
    let (store, mut disk, mut files) = (store(worktree), Disk::at(worktree.dir()), Tree::new());
    for path in sort_files(worktree, worktree.dir(), paths).0 {
        let path = path.to_str()?;
        let version = put_contents(&store, disk.read(path.as_ref())?).await?;
        files.extend(version.map(|version| (path.to_owned(), version)));
    }
    Ok(files)
}

async fn create_store(worktree: &Worktree) -> Result<()> {
    let (project, store) = (&worktree.project, bare_store(worktree));
    let format = project.git(["rev-parse", "--show-object-format"]).text().await?;
    let objects = project.git(["rev-parse", "--path-format=absolute", "--git-path", "objects"]).run().await?;
    fs::create_dir_all(store.git_dir.join("info"))?;
    store
        .git(["init", "--quiet", "--bare", "--template=", &format!("--object-format={format}")])
        .run()
        .await?;
    store.git(["config", "core.compression", "1"]).run().await?;
    fs::write(store.git_dir.join("info/attributes"), ATTRIBUTES)?;
    let objects = git::quote(b"", objects.strip_suffix(b"\n").unwrap_or(&objects));
    Ok(fs::write(store.git_dir.join("objects/info/alternates"), objects + "\n")?)
}

/// Copies an index with its date, which tells git which files may have changed too soon after it to notice.
fn copy_index(from: &Path, to: &Path) -> Result<()> {
    if let Ok(written) = from.metadata().and_then(|index| index.modified()) {
        fs::copy(from, to)?;
        fs::File::open(to)?.set_modified(written)?;
    }
    Ok(())
}
