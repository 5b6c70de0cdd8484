//! Time limits on calls to an editor. Neovim answers nothing while it is busy, at a prompt or suspended.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::time::timeout;

use super::Editor;
use crate::rpc::editor::EditorCall;

pub const EDITOR_TIMEOUT: Duration = Duration::from_secs(1);
const BUSY: &str = "the user's Neovim is busy or waiting at a prompt";

impl Editor {
    /// Runs `work`, which calls this editor, and fails if it has not finished within [`EDITOR_TIMEOUT`].
    /// While earlier work is overdue this fails at once, so that a stuck editor does not delay every call. In
    /// both cases `work` keeps running in the background.
    pub async fn promptly<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let mut task = tokio::spawn(work);
        if self.overdue.load(Ordering::Relaxed) == 0
            && let Ok(finished) = timeout(EDITOR_TIMEOUT, &mut task).await
        {
            return finished?;
        }
        self.overdue.fetch_add(1, Ordering::Relaxed);
        let editor = self.clone();
        tokio::spawn(async move {
            let _ = task.await;
            editor.overdue.fetch_sub(1, Ordering::Relaxed);
        });
        anyhow::bail!(BUSY)
    }

    /// Fails if Neovim is too busy to run even an empty call.
    pub async fn check_responsive(self: &Arc<Self>) -> Result<()> {
        let editor = self.clone();
        self.promptly(async move { editor.exec("", Vec::new()).await }).await?;
        Ok(())
    }

    /// Like [`Self::ask`], but fails if the editor is unresponsive to begin with, or takes longer than
    /// `limit`.
    pub async fn ask_within<C: EditorCall>(self: &Arc<Self>, limit: Duration, call: C) -> Result<C::Reply> {
        self.check_responsive().await?;
        timeout(limit + EDITOR_TIMEOUT, self.ask(call)).await.context(BUSY)?
    }
}
