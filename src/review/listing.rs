//! What a review shows of each file, and keeping or reverting it.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{runtime::Handle, task::block_in_place};

use super::{
    FileEdit, Reviews, history,
    history::{History, Item},
    needed::Freed,
    project::Project,
    steps,
    steps::{Place, Plan, Steps},
    store::{Reader, id_on_disk},
    version::Version,
    writer::Written,
};
use crate::{
    agent::Agent,
    id::EntryId,
    journal::{Cause, Change, Mode},
    rpc::{Review, Reviewed},
    text::LineDiff,
};

/// The changes of one agent that are under review.
pub struct Scope {
    root: Arc<Agent>,
    from: EntryId,
}

/// What is left to review in a scope.
struct Pending {
    /// Takes it all back.
    plan: Plan,
    /// The files whose changes are of unknown cause.
    unknown: HashSet<PathBuf>,
    head: Option<String>,
    notes: Vec<String>,
}

/// A file now, and as it would be without the changes under review.
struct Sides {
    base: Option<Version>,
    present: Option<Version>,
    unsaved: bool,
}

impl Scope {
    pub fn of(agent: &Agent, whole: bool) -> Self {
        let root = agent.root();
        Self { from: root.turn_start().filter(|_| !whole).unwrap_or_default(), root }
    }

    /// With `only`, the other files are left out.
    async fn pending(&self, project: &Project, only: Option<&Path>) -> Pending {
        let history = History::of(&self.root);
        let mut files = history.to_review(self.from);
        files.retain(|path, _| only.is_none_or(|only| only == *path));
        let freed = Freed::last_entry(&project.store.dir, self.root.id());
        let has_freed = files.values().flatten().any(|item| item.entry <= freed);
        files.values_mut().for_each(|items| items.retain(|item| item.entry > freed));
        let unknown = files.iter().filter(|(_, items)| history::is_unknown(items.iter()));
        let unknown = unknown.map(|(path, _)| path.to_path_buf()).collect();
        let items: Vec<&Item> = files.values().flatten().collect();
        let (mut plan, head) = (steps::backward(items.iter().copied()), project.head().await);
        let head_note = steps::allow_for_head(&mut plan, &items, project, head.as_deref()).await;
        let freed_note =
            has_freed.then(|| "Changes whose checkpoints `rouse prune` has freed are not shown.".into());
        Pending { plan, unknown, head, notes: head_note.into_iter().chain(freed_note).collect() }
    }
}

impl Reviews {
    pub async fn list(&self, scope: &Scope) -> Result<Review> {
        let mut held = self.hold(&scope.root).await;
        held.catch_up().await;
        let project = held.release();
        let Pending { plan, unknown, mut notes, .. } = scope.pending(&project, None).await;
        let (mut reader, mut files) = (project.store.reader(), Vec::new());
        block_in_place(|| {
            for (path, steps) in plan {
                match self.compare(scope, &mut reader, &path, &steps) {
                    Ok(sides) => {
                        files.extend(sides.map(|sides| describe(unknown.contains(&path), path, sides)))
                    }
                    Err(error) => notes.push(format!("{} is not shown: {error:#}.", path.display())),
                }
            }
        });
        let note = (!notes.is_empty()).then(|| notes.join(" "));
        files.sort_by_key(|file| file.unknown);
        Ok(Review { project: project.top, files, note })
    }

    /// A file's bytes as they would be without the changes under review.
    pub async fn base(&self, scope: &Scope, path: &Path) -> Result<Option<Vec<u8>>> {
        let project = self.hold(&scope.root).await.release();
        Ok(self.sides(scope, &project, path).await?.base.map(|base| base.bytes))
    }

    /// Takes changes out of the review: those that `base` holds, or else all in the file.
    pub async fn keep(&self, scope: &Scope, path: PathBuf, base: Option<Vec<u8>>) -> Result<()> {
        let held = self.hold(&scope.root).await;
        let project = &held.project;
        let Sides { present, unsaved, .. } = self.sides(scope, project, &path).await?;
        let base = base.map(|bytes| Version { bytes, ..present.clone().unwrap_or_default() });
        let after = project.store.put_version(present.as_ref())?;
        let before = project.store.put_version(base.as_ref())?.or(after.clone());
        let disk = id_on_disk(&project.top.join(&path)).filter(|_| unsaved);
        let rest = Change { unsaved, disk, ..Change::new(path, before, after) };
        scope.root.record_changes(Cause::Kept { from: scope.from }, project.head().await, vec![rest]);
        Ok(())
    }

    /// Refuses, as an undo does, where that would lose a change of the user's.
    pub async fn revert(&self, scope: &Scope, path: &Path) -> Result<()> {
        let mut held = self.hold(&scope.root).await;
        held.catch_up().await;
        let Pending { plan, head, .. } = scope.pending(&held.project, Some(path)).await;
        let Written { changes, left } = self.write(&mut held, &scope.root, &plan);
        if !changes.is_empty() {
            scope.root.record_changes(Cause::Reverted { from: scope.from }, head, changes);
            scope.root.notify_model(format!("The user reverted the changes to {}.", path.display()));
        }
        if let Some((_, error)) = left.first() {
            bail!("{} was not reverted: {error:#}", path.display());
        }
        Ok(())
    }

    /// Records the revert of a hunk that the user has made in an editor, so that undo can step it back.
    pub async fn reverted(
        &self,
        scope: &Scope,
        path: PathBuf,
        texts: [Vec<u8>; 2],
        unsaved: bool,
    ) -> Result<()> {
        let held = self.hold(&scope.root).await;
        let project = &held.project;
        let file = project.top.join(&path);
        ensure!(!project.is_secret(&file), "{} may hold secrets, so no checkpoint holds it", path.display());
        let [before, after] =
            texts.map(|text| project.store.put_version(Some(&Version::with_mode_of(&file, text))));
        scope.root.notify_model(format!("The user reverted a change to {}.", path.display()));
        let change = Change {
            unsaved,
            disk: id_on_disk(&file).filter(|_| unsaved),
            ..Change::new(path, before?, after?)
        };
        scope.root.record_changes(Cause::Reverted { from: scope.from }, project.head().await, vec![change]);
        Ok(())
    }

    async fn sides(&self, scope: &Scope, project: &Project, path: &Path) -> Result<Sides> {
        let steps = scope.pending(project, Some(path)).await.plan.remove(path).unwrap_or_default();
        let sides = block_in_place(|| self.compare(scope, &mut project.store.reader(), path, &steps))?;
        sides.with_context(|| format!("{} has no changes to review", path.display()))
    }

    /// Compares the unsaved text if the changes are in that, and else the disk. Lines that the user has since
    /// rewritten are the user's, so the base has them too. This blocks.
    fn compare(
        &self,
        scope: &Scope,
        reader: &mut Reader,
        path: &Path,
        steps: &Steps,
    ) -> Result<Option<Sides>> {
        let path = scope.root.header.project.join(path);
        let sides = |base: Result<_, _>, present: Option<Version>, unsaved| {
            let base = base.unwrap_or_else(|partly: Option<Version>| partly);
            let [base, present] = [base, present].map(|it| it.filter(|it| it.mode != Mode::Directory));
            (base != present).then_some(Sides { base, present, unsaved })
        };
        let file = self.files.peek(&path, Some(scope.root.id()));
        let unsaved = if file.path == path { Handle::current().block_on(file.unsaved())? } else { None };
        let place = if unsaved.is_some() { Place::DiskBehindBuffer } else { Place::Disk };
        if let text @ Some(_) = unsaved.map(|text| Version::with_mode_of(&path, text))
            && let Some(sides) = sides(steps.carry(reader, text.clone(), Place::Buffer)?, text, true)
        {
            return Ok(Some(sides));
        }
        let on_disk = Version::read(&path)?;
        Ok(sides(steps.carry(reader, on_disk.clone(), place)?, on_disk, false))
    }
}

impl FileEdit {
    /// The edit as a review lists it.
    pub fn describe(self) -> Reviewed {
        let [base, present] = [self.before, self.after].map(|side| side.map(Version::from));
        describe(false, self.path, Sides { base, present, unsaved: false })
    }
}

fn describe(unknown: bool, path: PathBuf, Sides { base, present, .. }: Sides) -> Reviewed {
    let status = match (&base, &present) {
        (None, _) => 'A',
        (_, None) => 'D',
        _ => 'M',
    };
    let is_text = base.iter().chain(&present).all(Version::is_text);
    let [old, new] = [base, present].map(|version| version.filter(|_| is_text).unwrap_or_default().bytes);
    let diff = LineDiff::of(&old, &new);
    Reviewed { path, status, added: diff.added(), removed: diff.removed(), is_text, unknown }
}
