//! Applies edits that are given as bytes through the review's steps.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;

use super::start;
use crate::{
    agent::Agent,
    git::Repo,
    journal::{Blob, Cause, Change, Mode},
    review::{Reviews, store::Blobs, version::Steps},
};

pub struct Contents {
    pub bytes: Vec<u8>,
    pub mode: Mode,
}

pub struct FileEdit {
    pub path: PathBuf,
    pub before: Option<Contents>,
    pub after: Option<Contents>,
}

pub enum AppliedBy {
    User,
    Agent,
}

pub async fn apply(
    reviews: &Reviews,
    store: &Repo,
    root: &Arc<Agent>,
    edits: Vec<FileEdit>,
) -> Result<Vec<PathBuf>> {
    let put = async |side: Option<Contents>| match side {
        Some(Contents { bytes, mode }) => start::put(store, bytes).await.map(|id| Some(Blob { id, mode })),
        None => Ok(None),
    };
    let mut changes = Vec::new();
    for FileEdit { path, before, after } in edits {
        changes.push(Change::new(path, put(before).await?, put(after).await?));
    }
    let blobs = Blobs::read(store, changes.iter()).await?;
    let steps = changes.iter().map(|change| (change.path.clone(), Steps::forward(change, &blobs))).collect();
    let applied = reviews.apply(root, Cause::Agent, steps).await?;
    let mut paths: Vec<PathBuf> = applied.into_iter().map(|change| change.path).collect();
    paths.dedup();
    Ok(paths)
}
