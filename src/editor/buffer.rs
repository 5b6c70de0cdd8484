//! A file that an editor has loaded. The other half is `lua/rouse/editor/buffers/`.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use bstr::ByteSlice;
use jiff::Timestamp;

use super::Editor;
use crate::{
    config::paths,
    rpc::editor::{BufferState, Clashed, FollowFile, Merged, ReadUnsaved, ReplaceText, Unsaved},
};

#[derive(Clone)]
pub struct Buffer {
    pub editor: Arc<Editor>,
    pub state: BufferState,
}

impl Editor {
    /// Takes note of a buffer, so that no other file costs a call.
    pub fn report(&self, state: BufferState) {
        let mut buffers = self.buffers.lock();
        match state.name.as_ref().map(|name| paths::resolve(&name.to_path_lossy())) {
            Some(path) => buffers.insert(state.number, (path, state)),
            None => buffers.remove(&state.number),
        };
    }

    /// `path` is resolved.
    pub(super) fn buffer(self: &Arc<Self>, path: &Path) -> Option<Buffer> {
        let state = self.buffers.lock().values().find(|(loaded, _)| loaded == path)?.1.clone();
        Some(Buffer { editor: self.clone(), state })
    }
}

impl Buffer {
    /// `None` if it is not modified.
    pub async fn unsaved(self) -> Result<Option<Unsaved>> {
        self.editor.ask(ReadUnsaved { buffer: self.state }).await
    }

    /// Says no if the text has changed since `tick`, or if the call arrives after the deadline.
    pub async fn replace(&self, tick: u64, contents: &[u8], deadline: Option<Timestamp>) -> Result<bool> {
        let deadline = deadline.map(Timestamp::as_millisecond);
        self.editor
            .ask(ReplaceText { buffer: self.state.clone(), tick, contents: contents.into(), deadline })
            .await
    }

    /// Has a clean buffer take its file's text. A modified one answers with its own instead.
    pub async fn follow(&self) -> Result<Option<Unsaved>> {
        self.editor.ask(FollowFile { buffer: self.state.clone() }).await
    }

    /// A modified buffer has been given the change that took its file from the first stamp to the second.
    pub async fn merged(&self, stamps: &[String; 2]) {
        self.editor.tell(Merged { buffer: self.state.clone(), stamps: stamps.clone() }).await;
    }

    pub async fn clashed(&self) {
        self.editor.tell(Clashed { buffer: self.state.clone() }).await;
    }
}
