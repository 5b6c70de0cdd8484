//! Works out what a file becomes when recorded changes are taken back.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
};

use anyhow::Result;

use super::{
    history::Item,
    project::Project,
    store::{Reader, id_of},
    version,
    version::{Carried, Version},
};
use crate::journal::{Blob, Change};

/// The changes to make in each file, in order.
pub type Plan = BTreeMap<PathBuf, Steps>;

#[derive(Default)]
pub struct Steps {
    steps: Vec<Step>,
    /// True if the steps come from another branch, on which the file was different. Merging them would put
    /// that branch's text on this one.
    pub is_foreign: bool,
}

/// Where a file's text is.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// In a modified buffer.
    Buffer,
    /// On disk, while there is such a buffer.
    DiskBehindBuffer,
    Disk,
}

struct Step {
    from: Option<Blob>,
    to: Option<Blob>,
    /// These two are as in [`Change`].
    unsaved: bool,
    disk: Option<String>,
    /// True for a change on disk that was made in a modified buffer too, by a step of its own.
    has_twin: bool,
}

/// The plan that takes back these changes, which are given oldest first.
pub fn backward<'a>(items: impl Iterator<Item = &'a Item>) -> Plan {
    let items: Vec<&Item> = items.filter(|item| item.change.is_stored()).collect();
    let in_buffers = items.iter().filter(|item| item.change.unsaved);
    let in_buffers: HashSet<_> = in_buffers.map(|item| (item.entry, &item.change.path)).collect();
    let mut plan = Plan::new();
    for item in items.iter().rev() {
        let Change { path, before, after, unsaved, disk, .. } = item.change.clone();
        let has_twin = !unsaved && in_buffers.contains(&(item.entry, &item.change.path));
        plan.entry(path).or_default().push(Step { from: after, to: before, unsaved, disk, has_twin });
    }
    plan.retain(|_, file| !file.steps.is_empty());
    plan
}

/// Marks the files whose changes were made on another branch. Returns what to tell the user, if HEAD has
/// moved at all since any of the changes.
pub async fn allow_for_head(
    plan: &mut Plan,
    items: &[&Item],
    project: &Project,
    head: Option<&str>,
) -> Option<String> {
    let head = head?;
    let mut differing: HashMap<&str, HashMap<PathBuf, _>> = HashMap::new();
    let mut first = None;
    for item in items {
        let Some(old) = item.head.as_deref().filter(|old| *old != head) else { continue };
        first.get_or_insert(old);
        if !differing.contains_key(old) {
            let is_same_line = project.is_ancestor(old, head).await;
            differing.insert(
                old,
                if is_same_line { HashMap::new() } else { project.files_between(old, head).await },
            );
        }
        if let Some(steps) = plan.get_mut(&item.change.path) {
            steps.is_foreign |= differing[old].contains_key(&item.change.path);
        }
    }
    first.map(|old| format!("HEAD has moved since these changes, from {old:.7} to {head:.7}."))
}

impl Steps {
    pub fn forward(change: Change) -> Self {
        Self {
            steps: vec![Step {
                from: change.before,
                to: change.after,
                unsaved: false,
                disk: None,
                has_twin: false,
            }],
            is_foreign: false,
        }
    }

    /// Joins steps that follow each other directly, so that a passing version can cause no conflict.
    fn push(&mut self, mut step: Step) {
        let follows = |last: &mut Step| {
            last.to == step.from && (last.unsaved, last.has_twin) == (step.unsaved, step.has_twin)
        };
        if let Some(last) = self.steps.pop_if(follows) {
            step.from = last.from;
        }
        if step.from != step.to {
            self.steps.push(step);
        }
    }

    pub fn first_version(&self) -> Option<&Blob> {
        self.steps.first()?.from.as_ref()
    }

    pub fn last_version(&self) -> Option<&Blob> {
        self.steps.last()?.to.as_ref()
    }

    /// What the steps make of one copy of the file.
    pub fn carry(&self, reader: &mut Reader, mut version: Option<Version>, place: Place) -> Result<Carried> {
        let mut is_clean = true;
        for step in self.steps.iter().filter(|step| !(step.has_twin && place == Place::Buffer)) {
            let is_off_disk = step.unsaved && place != Place::Buffer;
            let is_still_unsaved = is_off_disk && step.disk == version.as_ref().map(|it| id_of(&it.bytes));
            // Taking such a change back on disk could put the user's unsaved text there.
            if is_still_unsaved && place == Place::DiskBehindBuffer {
                continue;
            }
            let to = reader.get_version(step.to.as_ref())?;
            let is_untouched =
                version.as_ref().zip(step.from.as_ref()).is_some_and(|(now, from)| now.is(from));
            if self.is_foreign && !is_untouched {
                return Ok(Err(version));
            }
            let from = if is_untouched { version.clone() } else { reader.get_version(step.from.as_ref())? };
            // The disk may never have had a change that was made in a buffer, and then that is no conflict.
            let may_lack_it = is_still_unsaved || (is_off_disk && place == Place::DiskBehindBuffer);
            let unchanged = may_lack_it.then(|| version.clone());
            version = version::carry(from, to, version).unwrap_or_else(|partly| {
                is_clean &= may_lack_it;
                unchanged.unwrap_or(partly)
            });
        }
        Ok(if is_clean { Ok(version) } else { Err(version) })
    }
}
