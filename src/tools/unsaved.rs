//! Offering, before a command, to save the modified buffers that an agent's edits went into.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    agent::{Access, Call, Hook, Tool},
    editor::Editors,
    id::Id,
    locks::KeyedLocks,
};

/// If the user is away, the command runs on the files as they are.
const OFFER_LIMIT: Duration = Duration::from_secs(30);

pub struct SaveOffers {
    editors: Arc<Editors>,
    /// By top-level agent.
    due: Mutex<HashMap<Id, BTreeSet<PathBuf>>>,
    /// So that the other commands of a reply wait for the answer too.
    offering: KeyedLocks<Id>,
}

impl SaveOffers {
    pub fn new(editors: Arc<Editors>) -> Self {
        Self { editors, due: Mutex::default(), offering: KeyedLocks::default() }
    }

    pub fn add(&self, agent: &Id, path: PathBuf) {
        self.due.lock().entry(agent.clone()).or_default().insert(path);
    }

    /// Returns the files that were saved.
    async fn offer(&self, agent: &Id) -> Vec<String> {
        let _alone = self.offering.lock(agent.clone()).await;
        let due = self.due.lock().remove(agent).unwrap_or_default();
        let modified =
            |path| self.editors.buffers(path, Some(agent)).into_iter().find(|buffer| buffer.state.modified);
        let mut buffers: Vec<_> = due.iter().filter_map(|path| modified(path)).collect();
        let mut saved = Vec::new();
        while let Some(editor) = buffers.first().map(|first| first.editor.clone()) {
            let own = buffers.extract_if(.., |buffer| Arc::ptr_eq(&buffer.editor, &editor));
            let states: Vec<_> = own.map(|buffer| buffer.state).collect();
            let answer = editor.ask_within::<Vec<String>>(OFFER_LIMIT, "buffers.offer_save", &states).await;
            saved.extend(answer.unwrap_or_default());
        }
        saved
    }
}

#[async_trait]
impl Hook for SaveOffers {
    async fn before_call(&self, tool: &dyn Tool, arguments: &mut Value, call: &Call) -> Result<()> {
        if self.editors.modified().is_empty()
            || !matches!(tool.access(arguments, call), Ok(Access::Command(_)))
        {
            return Ok(());
        }
        let root = call.agent.root();
        tokio::select! {
            biased;
            saved = self.offer(root.id()) => if !saved.is_empty() {
                call.agent.notify_model(format!("Before your command ran, the user saved {}.", saved.join(", ")));
            },
            () = call.stop.cancelled() => {}
            () = call.interrupted() => {}
        }
        Ok(())
    }
}
