//! A file that an editor has loaded. The editor's side is in `lua/rouse/editor/buffers/`.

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
    /// Records a buffer's state. Knowing which files are loaded spares the host a call to Neovim for all the
    /// others.
    pub fn report(&self, state: BufferState) {
        let mut buffers = self.buffers.lock();
        match state.name.as_ref().map(|name| paths::resolve(&name.to_path_lossy())) {
            Some(path) => buffers.insert(state.number, (path, state)),
            None => buffers.remove(&state.number),
        };
    }

    /// The buffer of a file, if it is loaded. `path` must have its symlinks resolved.
    pub(super) fn buffer(self: &Arc<Self>, path: &Path) -> Option<Buffer> {
        let state = self.buffers.lock().values().find(|(loaded, _)| loaded == path)?.1.clone();
        Some(Buffer { editor: self.clone(), state })
    }
}

impl Buffer {
    /// The buffer's text, or `None` if the buffer is not modified.
    pub async fn unsaved(self) -> Result<Option<Unsaved>> {
        self.editor.ask(ReadUnsaved { buffer: self.state }).await
    }

    /// Replaces the buffer's text. Returns false, and changes nothing, if the text has changed since `tick`
    /// or the call arrives after `deadline`.
    pub async fn replace(&self, tick: u64, contents: &[u8], deadline: Option<Timestamp>) -> Result<bool> {
        let deadline = deadline.map(Timestamp::as_millisecond);
        self.editor
            .ask(ReplaceText { buffer: self.state.clone(), tick, contents: contents.into(), deadline })
            .await
    }

    /// Reloads a clean buffer from its file. A modified buffer is left alone, and its text is returned.
    pub async fn follow(&self) -> Result<Option<Unsaved>> {
        self.editor.ask(FollowFile { buffer: self.state.clone() }).await
    }

    /// Tells the editor that the change on disk between the two stamps has been merged into the modified
    /// buffer.
    pub async fn merged(&self, stamps: &[String; 2]) {
        self.editor.tell(Merged { buffer: self.state.clone(), stamps: stamps.clone() }).await;
    }

    pub async fn clashed(&self) {
        self.editor.tell(Clashed { buffer: self.state.clone() }).await;
    }
}
