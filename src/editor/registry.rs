//! The connected editors, and which editor each agent uses.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use super::{Buffer, Editor};
use crate::id::Id;

#[derive(Default)]
pub struct Editors(Mutex<Vec<Connected>>);

struct Connected {
    editor: Arc<Editor>,
    /// The top-level agents that the editor has shown, each with the time at which the editor last messaged
    /// it.
    agents: HashMap<Id, Option<Instant>>,
    /// The project of its working directory.
    project: Option<PathBuf>,
}

impl Editors {
    pub fn connect(&self, editor: Arc<Editor>) {
        self.0.lock().push(Connected { editor, agents: HashMap::new(), project: None });
    }

    pub fn disconnect(&self, editor: &Arc<Editor>) {
        self.0.lock().retain(|connected| !Arc::ptr_eq(&connected.editor, editor));
    }

    pub fn entered(&self, editor: &Arc<Editor>, project: &Path) {
        for connected in self.0.lock().iter_mut().filter(|connected| Arc::ptr_eq(&connected.editor, editor)) {
            connected.project = Some(project.to_owned());
        }
    }

    /// The editors that work in a project, oldest first.
    pub fn in_project(&self, project: &Path) -> Vec<Arc<Editor>> {
        let all = self.0.lock();
        let inside = all.iter().filter(|connected| connected.project.as_deref() == Some(project));
        inside.map(|connected| connected.editor.clone()).collect()
    }

    pub fn showed(&self, editor: &Arc<Editor>, agent: &Id) {
        self.note(editor, agent, None);
    }

    pub fn messaged(&self, editor: &Arc<Editor>, agent: &Id) {
        self.note(editor, agent, Some(Instant::now()));
    }

    fn note(&self, editor: &Arc<Editor>, agent: &Id, message: Option<Instant>) {
        if let Some(connected) =
            self.0.lock().iter_mut().find(|connected| Arc::ptr_eq(&connected.editor, editor))
        {
            let last = connected.agents.entry(agent.clone()).or_default();
            *last = message.or(*last);
        }
    }

    /// A file's buffers in all editors, with that of the agent's own editor first. `path` must have its
    /// symlinks resolved.
    pub fn buffers(&self, path: &Path, agent: Option<&Id>) -> Vec<Buffer> {
        let all = self.0.lock();
        let found = all.iter().filter_map(|connected| {
            Some((agent.and_then(|agent| connected.agents.get(agent)), connected.editor.buffer(path)?))
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(messaged, _)| Reverse(*messaged));
        found.into_iter().map(|(_, buffer)| buffer).collect()
    }

    /// The files that have unsaved changes in any editor.
    pub fn modified(&self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::new();
        for Connected { editor, .. } in self.0.lock().iter() {
            let buffers = editor.buffers.lock();
            paths.extend(buffers.values().filter(|(_, state)| state.modified).map(|(path, _)| path.clone()));
        }
        paths
    }

    /// The agent's editor: the last to have messaged the agent, or else any that has shown the agent.
    pub fn of(&self, agent: &Id) -> Option<Arc<Editor>> {
        let all = self.0.lock();
        let known =
            all.iter().filter_map(|connected| Some((connected.agents.get(agent)?, &connected.editor)));
        known.max_by_key(|(last, _)| *last).map(|(_, editor)| editor.clone())
    }
}
