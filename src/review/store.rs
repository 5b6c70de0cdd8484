//! A project's private git directory. It has an index and objects of its own, and obeys no setting of the user's.

use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::survey::survey;
use crate::{
    config::{Environment, paths::StateDir},
    files::Bytes,
    git::Repo,
    journal::{Blob, Change, Mode},
};

/// Whatever the project's own attributes say, bytes are stored as they are.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

pub const GITLINK: &str = "160000";

pub struct Store {
    pub repo: Repo,
    state: PathBuf,
}

pub struct Snapshot {
    pub tree: String,
    pub files: HashSet<PathBuf>,
    pub left_out: Vec<PathBuf>,
    pub skipped: Vec<String>,
}

/// The contents of some blobs.
pub struct Blobs(HashMap<String, Vec<u8>>);

impl Store {
    pub async fn open(state: &StateDir, project: &Path, client: &Environment) -> Result<Self> {
        let git_dir = state.checkpoints(project);
        let mut env = Environment::default();
        env.set("PATH", client.get("PATH").unwrap_or_default());
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        env.set("GIT_DIR", &git_dir.to_string_lossy());
        let mut repo = Repo { top: project.to_owned(), git_dir, env };
        let attributes = repo.git_dir.join("info/attributes");
        if !attributes.exists() {
            fs::create_dir_all(repo.git_dir.join("info"))?;
            repo.git(["init", "--quiet", "--bare", "--template="]).run().await?;
            fs::write(attributes, ATTRIBUTES)?;
        }
        repo.env.set("GIT_WORK_TREE", ".");
        Ok(Self { repo, state: state.root().to_owned() })
    }

    /// One at a time for each project.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let (repo, project, state) = (&self.repo, self.repo.top.clone(), self.state.clone());
        // Only a host that died can have left it.
        let _ = fs::remove_file(repo.git_dir.join("index.lock"));
        let surveying = tokio::task::spawn_blocking(move || survey(&project, &state));
        let indexed = repo.git(["ls-files", "-z"]).run().await?;
        let survey = surveying.await?;

        let names = || survey.files.iter().map(|file| file.as_os_str().as_bytes());
        let wanted: HashSet<&[u8]> = names().collect();
        let gone = indexed.split_str("\0").filter(|name| !name.is_empty() && !wanted.contains(name));
        let gone = bstr::join("\0", gone);
        if !gone.is_empty() {
            repo.git(["update-index", "--force-remove", "-z", "--stdin"]).input(gone).run().await?;
        }
        let update = repo.git(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        update.input(bstr::join("\0", names())).run().await?;
        let tree = repo.git(["write-tree"]).text().await?;
        Ok(Snapshot {
            tree,
            files: survey.files.into_iter().collect(),
            left_out: survey.left_out,
            skipped: survey.skipped,
        })
    }

    pub async fn put(&self, bytes: &Bytes, mode: Mode) -> Result<Option<Blob>> {
        let Some(bytes) = bytes else { return Ok(None) };
        let id = self.repo.git(["hash-object", "-w", "--stdin"]).input(bytes.as_slice()).text().await?;
        Ok(Some(Blob { id, mode }))
    }

    pub async fn put_paths(&self, paths: &[PathBuf]) -> Result<Option<Blob>> {
        let names = bstr::join("\0", paths.iter().map(|path| path.as_os_str().as_bytes()));
        self.put(&Some(names).filter(|names| !names.is_empty()), Mode::File).await
    }

    pub async fn paths(&self, blob: &Option<Blob>) -> Result<HashSet<PathBuf>> {
        let Some(blob) = blob else { return Ok(HashSet::new()) };
        let names = self.repo.git(["cat-file", "blob", &blob.id]).run().await?;
        Ok(names.split_str("\0").map(|name| name.to_path_lossy().into_owned()).collect())
    }

    /// A file's version in a tree.
    pub async fn find(&self, tree: &str, path: &Path) -> Result<Option<Blob>> {
        let listing = self.repo.git(["ls-tree", "-z", tree, "--"]).args([path.as_os_str().as_bytes()]);
        let entry = listing.text().await?;
        let fields: Vec<&str> = entry.splitn(4, [' ', '\t']).collect();
        Ok(if let [mode, _, id, _] = fields[..] { blob(mode, id) } else { None })
    }
}

/// The files that differ between two trees or commits.
pub async fn compare(repo: &Repo, old: &str, new: &str) -> Result<Vec<Change>> {
    let raw = repo.git(["diff-tree", "-r", "-z", "--no-renames", old, new]).run().await?;
    let records: Vec<&[u8]> = raw.split_str("\0").collect();
    let changes = records.chunks_exact(2).map(|record| {
        let (fields, name) = (record[0].to_str()?.trim_start_matches(':'), record[1].as_bstr());
        let [old_mode, new_mode, old_id, new_id, _] = fields.split(' ').collect::<Vec<_>>()[..] else {
            bail!("git's diff cannot be read")
        };
        ensure!(
            ![old_mode, new_mode].contains(&GITLINK),
            "{name} is a repository of its own; use git for that"
        );
        let path =
            name.to_str().ok().with_context(|| format!("the name {name} is not UTF-8; use git for that"))?;
        Ok(Change::new(path.into(), blob(old_mode, old_id), blob(new_mode, new_id)))
    });
    changes.collect()
}

/// `None` for nothing, or a directory.
fn blob(mode: &str, id: &str) -> Option<Blob> {
    let mode = match mode {
        "100644" => Mode::File,
        "100755" => Mode::Executable,
        "120000" => Mode::Symlink,
        _ => return None,
    };
    Some(Blob { id: id.to_owned(), mode })
}

impl Blobs {
    pub async fn read<'a>(repo: &Repo, changes: impl Iterator<Item = &'a Change>) -> Result<Self> {
        let blobs = changes.flat_map(|change| change.before.iter().chain(&change.after));
        let ids: HashSet<&str> = blobs.map(|blob| blob.id.as_str()).collect();
        let output = repo.git(["cat-file", "--batch"]).input(bstr::join("\n", ids)).run().await?;
        let (mut contents, mut rest) = (HashMap::new(), output.as_slice());
        while let Some((header, after)) = rest.split_once_str("\n") {
            let (id, size) = header
                .to_str()?
                .split_once(" blob ")
                .with_context(|| format!("a checkpoint is missing from {}", repo.git_dir.display()))?;
            let (content, after) = after.split_at(size.parse()?);
            contents.insert(id.to_owned(), content.to_owned());
            rest = &after[1..];
        }
        Ok(Self(contents))
    }

    /// As checking them out would give them, with the user's line endings and filters.
    pub async fn checked_out(repo: &Repo, changes: &[Change]) -> Result<Self> {
        let mut contents = HashMap::new();
        for Change { path, before, after, .. } in changes {
            for blob in before.iter().chain(after) {
                let how = if blob.mode == Mode::Symlink { "-p" } else { "--filters" };
                let path = (how != "-p").then(|| format!("--path={}", path.display()));
                let content = repo.git(["cat-file", how]).args(path).args([&blob.id]).run().await?;
                contents.insert(blob.id.clone(), content.into());
            }
        }
        Ok(Self(contents))
    }

    /// The blob must be one of those that were read.
    pub fn get(&self, blob: &Option<Blob>) -> Bytes {
        blob.as_ref().map(|blob| self.0[&blob.id].clone())
    }
}
