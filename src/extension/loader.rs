//! Loading extensions from their files, and remembering what each file came to.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{Services, ctx, script::Script};
use crate::{config::Config, library, rpc::Command, text};

pub struct Loader {
    services: Arc<Services>,
    /// Each file's source from the last time that it loaded without an error.
    last_good: Mutex<HashMap<PathBuf, String>>,
    /// Each comes with the source that was last tried, or with `None` if the file could not be read.
    descriptions: Mutex<HashMap<PathBuf, (Option<String>, Description)>>,
    /// Held while describing, so that requests which come together load a file once.
    describing: tokio::sync::Mutex<()>,
}

/// What an extension offers, for those who need no running copy of it.
#[derive(Clone, Default)]
pub struct Description {
    pub is_loaded: bool,
    pub is_resident: bool,
    pub tools: Vec<String>,
    pub commands: Vec<Command>,
    /// Why the file does not load. The other fields then describe its last good version, if there is one.
    pub problem: Option<String>,
}

/// The installed extensions and then the `extra` ones, in the order in which they are loaded.
pub fn paths(config: &Config, extra: &[PathBuf]) -> Vec<PathBuf> {
    let installed = library::extensions(config).into_iter().filter(|path| !extra.contains(path));
    installed.chain(extra.iter().cloned()).collect()
}

impl Loader {
    pub fn new(services: Arc<Services>) -> Self {
        let (last_good, descriptions, describing) = Default::default();
        Self { services, last_good, descriptions, describing }
    }

    /// Makes a new copy of an extension. If the file fails, this gives `running` back, or else a new copy of the
    /// last good version.
    pub async fn load(
        &self,
        path: &Path,
        running: Option<&Arc<Script>>,
    ) -> (Option<Arc<Script>>, Description) {
        let file = Script::file(path);
        let read = text::read(&file);
        let source = read.as_ref().ok().cloned();
        let (script, problem) =
            match async { self.load_source(path, read.context("cannot read it")?).await }.await {
                Ok(script) => (Some(script), None),
                Err(error) => {
                    let last_good = self.last_good.lock().get(path).cloned();
                    let kept = match (running, last_good) {
                        (None, Some(source)) => self.load_source(path, source).await.ok(),
                        _ => running.cloned(),
                    };
                    let effect = if kept.is_some() { "keeps its last good version" } else { "is not loaded" };
                    (kept, Some(format!("{} {effect}: {error:#}", file.display())))
                }
            };
        let description =
            Description { problem, ..script.as_deref().map(Description::of).unwrap_or_default() };
        self.descriptions.lock().insert(path.to_owned(), (source, description.clone()));
        (script, description)
    }

    /// Runs the extension's code only if its file has changed since it was last loaded.
    pub async fn describe(&self, path: &Path) -> Description {
        let _describing = self.describing.lock().await;
        let (known, source) =
            (self.descriptions.lock().get(path).cloned(), text::read(&Script::file(path)).ok());
        match known {
            Some((tried, description)) if tried == source => description,
            _ => self.load(path, None).await.1,
        }
    }

    /// A description does not notice a change to a file that the extension requires, so a reload drops them all.
    pub fn forget_descriptions(&self) {
        self.descriptions.lock().clear();
    }

    async fn load_source(&self, path: &Path, source: String) -> Result<Arc<Script>> {
        let script = Script::load(path, source.clone(), self.services.clone(), ctx::table).await?;
        self.last_good.lock().insert(path.to_owned(), source);
        Ok(script)
    }
}

impl Description {
    pub fn of(script: &Script) -> Self {
        Self {
            is_loaded: true,
            is_resident: script.is_resident(),
            tools: script.tools.iter().map(|tool| tool.spec.name.clone()).collect(),
            commands: script.commands.iter().map(|(command, _)| command.clone()).collect(),
            problem: None,
        }
    }

    /// The names of the tools and of the commands, as they are typed.
    pub fn offers(&self) -> Vec<String> {
        let commands = self.commands.iter().map(|command| format!("/{}", command.name));
        self.tools.iter().cloned().chain(commands).collect()
    }
}
