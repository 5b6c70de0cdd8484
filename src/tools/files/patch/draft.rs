//! Working out all that a patch does before any of it is written.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::task::block_in_place;

use super::{
    syntax::{Action, Section},
    update,
};
use crate::{
    agent::Call,
    config::paths,
    files::{Bytes, Edit, disk, merge},
    journal::FileDiff,
    tools::{
        ToolServices,
        files::{
            change,
            change::{Known, Target},
            content, nearest, write,
        },
    },
};

pub struct Draft {
    /// By resolved path, so that two names for one file share its text.
    files: BTreeMap<PathBuf, Drafted>,
    /// The key in `files` of each path as it was written.
    keys: HashMap<String, PathBuf>,
}

struct Drafted {
    target: Target,
    is_unsaved: bool,
    before: Bytes,
    /// The file as the sections so far leave it.
    after: Bytes,
}

impl Draft {
    /// `take` gets hold of a file.
    pub async fn work_out<F: Future<Output = Result<Target>>>(
        call: &Call,
        services: &ToolServices,
        sections: &[Section],
        take: impl Fn(String) -> F,
    ) -> Result<Self> {
        let written = sections.iter().flat_map(Section::paths);
        let keys: HashMap<String, PathBuf> =
            written.map(|path| (path.to_owned(), paths::resolve(&call.agent.locate(path)))).collect();
        let in_order: BTreeMap<PathBuf, String> =
            keys.iter().map(|(path, key)| (key.clone(), path.clone())).collect();
        let mut draft = Self { files: BTreeMap::new(), keys };
        for (key, path) in in_order {
            ensure!(!path.ends_with('/'), "{path} names a directory");
            let target = take(path).await?;
            let (before, is_unsaved) = (target.file.load().await?, target.file.is_modified());
            draft.files.insert(key, Drafted { target, is_unsaved, after: before.clone(), before });
        }
        for section in sections {
            let path = &section.path;
            if draft.file(path).after.is_none() && !matches!(section.action, Action::Add(_)) {
                nearest::require(call, services, path).await?;
                bail!("{path} was deleted or moved earlier in the patch.");
            }
            block_in_place(|| draft.apply(call, section))?;
        }
        Ok(draft)
    }

    pub fn diffs(&self) -> Vec<FileDiff> {
        let diff = |Drafted { target, before, after, .. }: &Drafted| {
            let [before, after] = [before, after].map(|bytes| bytes.as_deref().unwrap_or_default());
            change::diff(&target.written, before, after)
        };
        block_in_place(|| self.files.values().filter(|file| file.before != file.after).map(diff).collect())
    }

    /// Deletions come last, so that a failure on the way never has a moved file in neither place.
    pub fn into_changes(self, call: &Call) -> Vec<(Target, Edit)> {
        let mut files: Vec<Drafted> =
            self.files.into_values().filter(|file| file.before != file.after).collect();
        files.sort_by_key(|file| file.after.is_none());
        let change = |Drafted { target, before, after, .. }| {
            let path = target.written.clone();
            // The user may have typed or saved since the file was loaded.
            let edit = target.edit(call, move |found| {
                let carried = merge::carry(&before, &after, found.bytes);
                carried.map_err(|_| {
                    anyhow!("Nothing was changed: {path} has just been changed by someone else.")
                })
            });
            (target, edit)
        };
        files.into_iter().map(change).collect()
    }

    fn file(&mut self, path: &str) -> &mut Drafted {
        self.files.get_mut(&self.keys[path]).expect("each path of the patch was loaded")
    }

    fn apply(&mut self, call: &Call, Section { path, action }: &Section) -> Result<()> {
        let file = self.file(path);
        match action {
            // Deleting the file first gains nothing: it would still replace text that the model has not seen.
            Action::Add(text) => {
                if let Some(reason) =
                    write::refusal(path, &file.target.found(call, &file.before, file.is_unsaved), text)
                {
                    bail!(reason);
                }
                file.after = Some(text.clone().into_bytes());
            }
            Action::Delete => {
                let is_stale = matches!(file.target.found(call, &file.before, false).known, Known::Changed);
                ensure!(!is_stale, "{path} has changed since you read it. Read it again.");
                file.remove(call, path)?;
            }
            Action::Update { chunks, move_to } => {
                if let Some(text) = file.after.as_ref().filter(|_| !chunks.is_empty()) {
                    let updated = content::edit(Path::new(path), text, |text| update::apply(text, chunks));
                    file.after = Some(updated.with_context(|| format!("In {path}"))?);
                }
                if let Some(new_path) = move_to.as_ref().filter(|new| self.keys[*new] != self.keys[path]) {
                    self.rename(call, path, new_path)?;
                }
            }
        }
        Ok(())
    }

    fn rename(&mut self, call: &Call, from: &str, to: &str) -> Result<()> {
        let old = self.file(from);
        let is_seen = matches!(old.target.found(call, &old.before, false).known, Known::Whole);
        let is_unseen = !is_seen || old.target.gets_unseen_text;
        let (text, original) = (old.remove(call, from)?, old.target.file.original.clone());
        let new = self.file(to);
        ensure!(new.after.is_none(), "{from} cannot be moved to {to}, which exists. Delete that first.");
        (new.after, new.target.gets_unseen_text) = (text, is_unseen);
        if new.before.is_none() {
            new.target.file.original = original;
        }
        Ok(())
    }
}

impl Drafted {
    fn remove(&mut self, call: &Call, path: &str) -> Result<Bytes> {
        ensure!(
            !self.is_unsaved,
            "the user has unsaved changes in {path}, so it cannot be deleted or moved."
        );
        // The text here is that of the link's target, which must stay.
        let is_link = call.agent.locate(path).is_symlink();
        ensure!(!is_link, "{path} is a symbolic link. Delete or move it with a command.");
        let file = &mut self.target.file;
        if let Ok(original) = disk::open(&file.path) {
            file.original = Some(Arc::new(original));
        }
        Ok(self.after.take())
    }
}
