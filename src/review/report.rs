//! What an undo or a redo tells the user. It names every file, however many there are.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::writer::Written;
use crate::{rpc::UndoOutcome, text};

#[derive(Default)]
pub struct Report {
    pub written: Written,
    /// The files whose changes checkpoints did not cover.
    pub unstored: BTreeSet<PathBuf>,
    /// The files that were left alone, because the cause of their change is unknown.
    pub unknown: BTreeSet<PathBuf>,
    pub staged: Vec<PathBuf>,
    pub head: Option<String>,
    /// True if a command of the agent's moved HEAD, which no undo takes back.
    pub has_checkout: bool,
    pub notes: Vec<String>,
}

impl Report {
    pub fn is_complete(&self) -> bool {
        self.written.left.is_empty()
            && self.unstored.is_empty()
            && self.unknown.is_empty()
            && !self.has_checkout
    }

    pub fn names_for_model(&self) -> Option<String> {
        let files = self.files();
        (!files.is_empty()).then(|| text::list(files.keys().map(|path| path.display())))
    }

    /// `nothing` is the first line if no file was written. `target` says to what the files were restored.
    pub fn into_outcome(self, nothing: String, target: &str) -> UndoOutcome {
        let files = self.files();
        let that = |exists: bool| files.iter().filter(move |file| *file.1 == exists).map(|file| *file.0);
        let mut lines = Vec::from_iter(files.is_empty().then_some(nothing));
        let mut say = |label: &str, names: Vec<String>| {
            if !names.is_empty() {
                lines.push(format!("{label} {}.", names.join(", ")));
            }
        };
        say(&format!("Restored {} to {target}:", text::count(that(true).count(), "file")), names(that(true)));
        say("Deleted", names(that(false)));
        let failed = self
            .written
            .left
            .iter()
            .map(|(path, error)| format!("{} ({})", path.display(), error.root_cause()));
        let uncovered =
            self.unstored.iter().map(|path| format!("{} (no checkpoint covers it)", path.display()));
        say("Not restored:", failed.chain(uncovered).collect());
        say("Still staged:", names(self.staged.iter().map(PathBuf::as_path)));
        let unknown = names(self.unknown.iter().map(PathBuf::as_path));
        say("Left alone, because somebody else may have changed them:", unknown.clone());
        if !unknown.is_empty() {
            lines.push("The same undo with `all`, as in `/undo all`, takes those back too.".into());
        }
        lines.extend(self.notes);
        UndoOutcome { report: lines.join("\n"), plan: Vec::new(), unknown }
    }

    /// The files that were written, and for each whether it exists now. A directory is named only if it
    /// had its permissions restored.
    fn files(&self) -> BTreeMap<&Path, bool> {
        let changes = self.written.changes.iter();
        let named = changes.filter(|it| !it.is_directory() || (it.before.is_some() && it.after.is_some()));
        named.map(|change| (change.path.as_path(), change.after.is_some())).collect()
    }
}

fn names<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<String> {
    paths.map(|path| path.display().to_string()).collect()
}
