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
    agent::{Agent, Call, Hook, Tool},
    editor::{Editor, Editors},
    id::Id,
    locks::KeyedLocks,
    rpc::{Answer, Question, editor::SaveBuffers},
    text,
};

/// If the user is away, the command runs on the files as they are.
const OFFER_LIMIT: Duration = Duration::from_secs(30);

const SAVE: &str = "Save";

pub struct SaveOffers {
    editors: Arc<Editors>,
    /// The files whose buffers were edited since the last offer, keyed by top-level agent.
    due: Mutex<HashMap<Id, BTreeSet<PathBuf>>>,
    /// Held during an offer, so that the other commands of the same reply also wait for the answer.
    offering: KeyedLocks<Id>,
}

impl SaveOffers {
    pub fn new(editors: Arc<Editors>) -> Self {
        Self { editors, due: Mutex::default(), offering: KeyedLocks::default() }
    }

    pub fn add(&self, agent: &Id, path: PathBuf) {
        self.due.lock().entry(agent.clone()).or_default().insert(path);
    }

    /// Asks once in each editor that has unsaved edits by the agent. Returns the names of the saved files.
    async fn offer(&self, agent: &Arc<Agent>) -> Vec<String> {
        let root = agent.root();
        let _offering = self.offering.lock(root.id().clone()).await;
        let due = self.due.lock().remove(root.id()).unwrap_or_default();
        let modified = |path: PathBuf| {
            let buffer = self
                .editors
                .buffers(&path, Some(root.id()))
                .into_iter()
                .find(|buffer| buffer.state.modified)?;
            Some((path, buffer))
        };
        let mut buffers: Vec<_> = due.into_iter().filter_map(modified).collect();
        let mut saved = Vec::new();
        while let Some(editor) = buffers.first().map(|(_, first)| first.editor.clone()) {
            let own = buffers.extract_if(.., |(_, buffer)| Arc::ptr_eq(&buffer.editor, &editor));
            let (paths, buffers): (Vec<_>, Vec<_>) = own.map(|(path, buffer)| (path, buffer.state)).unzip();
            if editor.check_responsive().await.is_ok() && wants_to_save(agent, &editor, &paths).await {
                saved.extend(
                    editor.ask_within(OFFER_LIMIT, SaveBuffers { buffers }).await.unwrap_or_default(),
                );
            }
        }
        saved
    }
}

async fn wants_to_save(agent: &Arc<Agent>, editor: &Arc<Editor>, paths: &[PathBuf]) -> bool {
    let names =
        text::list(paths.iter().map(|path| path.strip_prefix(&agent.header.cwd).unwrap_or(path).display()));
    let prompt = format!("The agent's command will not see its edits to {names}");
    let mut question = agent.ask(Question::choice(prompt, [SAVE, "Run it without saving"]));
    editor.clone().present(agent.id().clone(), question.id);
    tokio::select! {
        answer = question.answer() => answer == Some(Answer::Option { id: SAVE.into() }),
        () = tokio::time::sleep(OFFER_LIMIT) => false,
        () = editor.closed() => false,
    }
}

#[async_trait]
impl Hook for SaveOffers {
    async fn before_call(&self, _: &dyn Tool, _: &Value, call: &Call) -> Result<()> {
        if !call.plan.runs_command() || self.editors.modified().is_empty() {
            return Ok(());
        }
        tokio::select! {
            biased;
            saved = self.offer(&call.agent) => if !saved.is_empty() {
                call.agent.notify_model(format!("The user saved {} before the command ran.", saved.join(", ")));
            },
            () = call.stop.cancelled() => {}
            () = call.interrupted() => {}
        }
        Ok(())
    }
}
