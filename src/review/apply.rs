//! Changes that rouse itself makes for an agent: a file tool's edit, and the result of a worktree.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::task::block_in_place;

use super::{
    Reviews,
    project::Project,
    steps::{Plan, Steps},
    store::id_on_disk,
    version::{Version, split_mode},
    warn_of, writer,
    writer::{Writer, Written},
};
use crate::{
    agent::Agent,
    files::{Bytes, Changed, Edit, File, Landed, Outcome, change_all, disk::LARGEST_FILE},
    journal::{Blob, Cause, Change, Mode},
    rpc::Event,
    text,
};

#[derive(Clone, PartialEq)]
pub struct Contents {
    pub bytes: Vec<u8>,
    pub mode: Mode,
}

impl From<Contents> for Version {
    fn from(Contents { bytes, mode }: Contents) -> Self {
        Self { bytes, mode, bits: None }
    }
}

/// A change to merge into a file. `path` is relative to the top of the checkout.
pub struct FileEdit {
    pub path: PathBuf,
    pub before: Option<Contents>,
    pub after: Option<Contents>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AppliedBy {
    /// The changes are an undo step of their own.
    User,
    /// The changes are part of the agent's turn.
    Agent,
}

impl Reviews {
    /// Makes and records a file tool's changes, as [`change_all`] does. No file is written until its old bytes
    /// are stored.
    pub async fn change(&self, agent: &Arc<Agent>, edits: Vec<(&File, Edit)>) -> Result<Vec<Changed>> {
        agent.check_project()?;
        let is_tracked = |file: &File| agent.header.worktree().is_none_or(|dir| !file.path.starts_with(dir));
        if !edits.iter().any(|(file, _)| is_tracked(file)) {
            return into_result(change_all(edits, agent.umask()).await);
        }
        let root = agent.root();
        let mut held = self.hold(&root).await;
        held.catch_up().await;
        let project = &held.project;
        let covered = edits.iter().filter_map(|(file, _)| covered_path(project, file));
        let mut changes: Vec<Change> =
            covered.flat_map(|path| writer::missing_directories(&project.top, path)).collect();

        let edits = edits.into_iter().map(|(file, edit)| (file, storing(project, file, edit))).collect();
        let (outcome, head) = tokio::join!(change_all(edits, agent.umask()), project.head());
        let mut dirs = HashSet::new();
        changes.retain(|dir| project.top.join(&dir.path).is_dir() && dirs.insert(dir.path.clone()));
        for (file, changed) in outcome.changes.iter().filter(|(file, _)| is_tracked(file)) {
            for other in self.trackers_of(&file.path) {
                if other.top != project.top && changed.landed != Landed::Buffer {
                    other.saved(&file.path, changed.before.clone(), changed.after.clone());
                }
            }
            warn_of(&root, block_in_place(|| record(project, file, changed)).map(|it| changes.push(it)));
        }
        if !outcome.changes.is_empty() {
            changes.iter().for_each(|change| held.witness(change));
            root.record_changes(Cause::Agent, head, changes);
        }
        into_result(outcome)
    }

    /// The files below `top` in which the edits would conflict, on disk or in a modified buffer.
    pub async fn conflicts(&self, root: &Agent, top: &Path, edits: &[FileEdit]) -> Result<Vec<PathBuf>> {
        let held = self.hold(root).await;
        block_in_place(|| {
            let plan = plan_all(&held.project, edits)?;
            Ok(Writer { top, ..self.writer(&held, root) }.conflicts(&plan).into_iter().cloned().collect())
        })
    }

    /// Merges the edits into the files and modified buffers below `top`, unless any of them conflicts. Returns the
    /// files that were changed. The changes are recorded only if `top` is the project, and not a worktree.
    pub async fn apply(
        &self,
        root: &Arc<Agent>,
        top: &Path,
        by: AppliedBy,
        edits: &[FileEdit],
    ) -> Result<Vec<PathBuf>> {
        let mut held = self.hold(root).await;
        held.catch_up().await;
        let plan = block_in_place(|| plan_all(&held.project, edits))?;
        let conflicts = block_in_place(|| Writer { top, ..self.writer(&held, root) }.conflicts(&plan));
        let names = text::list(conflicts.iter().map(|path| path.display()));
        ensure!(conflicts.is_empty(), "nothing was changed, because later changes conflict in {names}");

        let Written { changes, left } = if top == held.project.top {
            let cause = if by == AppliedBy::User { Cause::Applied } else { Cause::Agent };
            let head = held.project.head().await;
            let written = self.write(&mut held, root, &plan);
            if !written.changes.is_empty() {
                root.record_changes(cause, head, written.changes.clone());
            }
            written
        } else {
            let written = block_in_place(|| Writer { top, ..self.writer(&held, root) }.write(&plan));
            self.observer.publish(Event::FilesChanged);
            written
        };
        let files = changes.iter().filter(|change| !change.is_directory());
        let mut paths: Vec<PathBuf> = files.map(|change| change.path.clone()).collect();
        paths.dedup();
        if let Some((path, error)) = left.first() {
            bail!(
                "cannot change {}, so only {} changed: {error:#}",
                path.display(),
                text::count(paths.len(), "file")
            );
        }
        Ok(paths)
    }
}

fn into_result(Outcome { changes, failure }: Outcome) -> Result<Vec<Changed>> {
    failure.map_or_else(|| Ok(changes.into_iter().map(|(_, changed)| changed).collect()), Err)
}

/// The file's path in the project, if checkpoints may hold its bytes.
fn covered_path<'a>(project: &Project, file: &'a File) -> Option<&'a Path> {
    let path = file.path.strip_prefix(&project.top).ok()?;
    (path.to_str().is_some() && !project.is_secret(&file.path)).then_some(path)
}

/// Makes an edit store both versions before it is written.
fn storing(project: &Project, file: &File, edit: Edit) -> Edit {
    let Some(store) = covered_path(project, file).map(|_| project.store.clone()) else { return edit };
    Box::new(move |before, is_unsaved| {
        let after = edit(before, is_unsaved)?;
        for bytes in before.iter().chain(&after) {
            store.put(bytes).context("Nothing was changed, because it could not have been undone")?;
        }
        Ok(after)
    })
}

fn record(project: &Project, file: &File, changed: &Changed) -> Result<Change> {
    let is_covered = covered_path(project, file).is_some();
    let metadata = file.path.metadata().ok().or_else(|| file.original.as_ref()?.metadata().ok());
    let (mode, bits) = metadata.map(|it| split_mode(it.mode())).unwrap_or_default();
    let blob = |bytes: &Bytes| match bytes {
        Some(_) if !is_covered => Ok(Some(Blob::default())),
        _ => project.store.put_version(bytes.clone().map(|bytes| Version { bytes, mode, bits }).as_ref()),
    };
    let path = file.path.strip_prefix(&project.top).unwrap_or(&file.path).to_string_lossy().as_ref().into();
    let unsaved = changed.landed == Landed::Buffer;
    let disk = (unsaved && is_covered).then(|| id_on_disk(&file.path)).flatten();
    Ok(Change { unsaved, disk, ..Change::new(path, blob(&changed.before)?, blob(&changed.after)?) })
}

fn plan_all(project: &Project, edits: &[FileEdit]) -> Result<Plan> {
    edits.iter().map(|edit| plan(project, edit)).collect()
}

fn plan(project: &Project, FileEdit { path, before, after }: &FileEdit) -> Result<(PathBuf, Steps)> {
    let name: &Path = path;
    ensure!(
        !project.is_secret(&project.top.join(name)),
        "{} may hold secrets, so change it by hand",
        name.display()
    );
    let blob = |contents: &Option<Contents>| {
        let version = contents.clone().map(Version::from);
        let is_too_large = version.as_ref().is_some_and(|it| it.bytes.len() as u64 > LARGEST_FILE);
        ensure!(!is_too_large, "{} is larger than 32 MiB, so copy it by hand", name.display());
        project.store.put_version(version.as_ref())
    };
    let change = Change::new(path.clone(), blob(before)?, blob(after)?);
    Ok((path.clone(), Steps::forward(change)))
}
