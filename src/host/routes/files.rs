//! Requests about the user's files: buffers, review, undo and git.

use std::sync::Arc;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use rmpv::Value;

use crate::{
    config::paths,
    editor::Editor,
    host::client::Client,
    id::Id,
    review::{Scope, UndoOptions},
    rpc::{
        Disconnected, ErrorCode, Event, Observer, Review, UndoOutcome,
        request::{
            AskForGit, EditorReply, Handle, Keep, ListChanges, Redo, ReportBuffer, Revert, Reverted,
            ReviewBase, RunGit, Undo, Wrote,
        },
    },
};

impl Client {
    fn as_editor(&self) -> Result<Arc<Editor>> {
        Ok(self.editor().ok_or_else(|| ErrorCode::BadRequest.error("only an editor makes this request"))?)
    }

    fn review_scope(&self, agent: &Id, whole: bool) -> Result<Scope> {
        Ok(Scope::of(&*self.agent(agent.as_str())?, whole))
    }
}

impl Handle<ReportBuffer> for Client {
    async fn handle(&self, ReportBuffer { state }: ReportBuffer) -> Result<()> {
        self.as_editor()?.report(state);
        Ok(())
    }
}

impl Handle<Wrote> for Client {
    async fn handle(&self, Wrote { path, before, after }: Wrote) -> Result<()> {
        let (host, path) = (&self.host, paths::resolve(path.to_path()?));
        host.services.gate.saved(&path);
        let (before, after) = (before.map(Vec::from), after.map(Vec::from));
        host.worktrees.saved(&path, &before, &after);
        host.services.reviews.saved(&path, before, after);
        host.board.publish(Event::FilesChanged);
        Ok(())
    }
}

impl Handle<EditorReply> for Client {
    async fn handle(&self, EditorReply { ticket, result, error }: EditorReply) -> Result<()> {
        self.as_editor()?.answered(ticket, error.map_or(Ok(result.unwrap_or(Value::Nil)), Err));
        Ok(())
    }
}

impl Handle<Undo> for Client {
    async fn handle(&self, Undo { agent, point, all, asks }: Undo) -> Result<UndoOutcome> {
        let options = UndoOptions { point, all: all == Some(true), asks: asks == Some(true) };
        self.host.worktrees.undo(&self.open(&agent).await?.0, options).await
    }
}

impl Handle<Redo> for Client {
    async fn handle(&self, Redo { agent }: Redo) -> Result<UndoOutcome> {
        self.host.worktrees.redo(&self.open(&agent).await?.0).await
    }
}

impl Handle<ListChanges> for Client {
    async fn handle(&self, ListChanges { agent, whole }: ListChanges) -> Result<Review> {
        self.host.services.reviews.list(&self.review_scope(&agent, whole)?).await
    }
}

impl Handle<ReviewBase> for Client {
    async fn handle(&self, ReviewBase { agent, whole, path }: ReviewBase) -> Result<Option<BString>> {
        Ok(self
            .host
            .services
            .reviews
            .base(&self.review_scope(&agent, whole)?, &path)
            .await?
            .map(BString::from))
    }
}

impl Handle<Keep> for Client {
    async fn handle(&self, Keep { agent, whole, path, base }: Keep) -> Result<()> {
        self.host.services.reviews.keep(&self.review_scope(&agent, whole)?, path, base.map(Vec::from)).await
    }
}

impl Handle<Revert> for Client {
    async fn handle(&self, Revert { agent, whole, path }: Revert) -> Result<()> {
        self.host.services.reviews.revert(&self.review_scope(&agent, whole)?, &path).await
    }
}

impl Handle<Reverted> for Client {
    async fn handle(&self, Reverted { agent, whole, path, before, after, unsaved }: Reverted) -> Result<()> {
        let scope = self.review_scope(&agent, whole)?;
        self.host.services.reviews.reverted(&scope, path, [before.into(), after.into()], unsaved).await
    }
}

impl Handle<RunGit> for Client {
    async fn handle(&self, RunGit { dir, op }: RunGit) -> Result<Value> {
        let (origin, changes_files) = (self.origin()?, op.may_write());
        let arrival = if op.is_ordered() { Some(self.git_arrivals.lock().await) } else { None };
        let running = self.host.git.handle(&dir, op, arrival, &origin.env, self.editor());
        match changes_files {
            true => self.host.services.reviews.as_user(&paths::resolve(dir.to_path()?), running).await,
            false => running.await,
        }
    }
}

impl Handle<AskForGit> for Client {
    async fn handle(&self, AskForGit { job, prompt }: AskForGit) -> Result<Option<BString>> {
        self.gone.run_until_cancelled(self.host.git.prompt(&job, prompt)).await.ok_or(Disconnected)?
    }
}
