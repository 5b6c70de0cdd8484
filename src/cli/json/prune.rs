//! `rouse prune --json`.

use std::path::Path;

use serde::Serialize;

use crate::rpc;

/// One project in `rouse prune --json`. Sizes are in bytes.
#[derive(Serialize)]
pub struct Footprint<'a> {
    project: Option<&'a Path>,
    gone: bool,
    conversations: u64,
    logs: u64,
    checkpoints: u64,
    worktrees: u64,
}

impl<'a> Footprint<'a> {
    pub fn of(footprint: &'a rpc::Footprint) -> Self {
        let rpc::Footprint { ref project, is_gone, conversations, logs, checkpoints, worktrees } = *footprint;
        Self { project: project.as_deref(), gone: is_gone, conversations, logs, checkpoints, worktrees }
    }
}

/// `rouse prune KIND --json`.
#[derive(Serialize)]
pub struct Pruning<'a> {
    /// False if `freed` only says what would be.
    done: bool,
    freed: Vec<Prunable<'a>>,
    kept: Vec<Prunable<'a>>,
}

#[derive(Serialize)]
struct Prunable<'a> {
    kind: String,
    project: Option<&'a Path>,
    id: &'a str,
    title: &'a str,
    bytes: u64,
    losses: Vec<&'a str>,
    reason: Option<&'a str>,
}

impl<'a> Pruning<'a> {
    pub fn of(pruning: &'a rpc::Pruning, done: bool) -> Self {
        let describe = |item: &'a rpc::Prunable, reason| Prunable {
            kind: item.kind.to_string(),
            project: item.project.as_deref(),
            id: &item.id,
            title: &item.title,
            bytes: item.bytes,
            losses: item.losses.iter().map(|loss| loss.name.as_str()).collect(),
            reason,
        };
        Self {
            done,
            freed: pruning.freed.iter().map(|item| describe(item, None)).collect(),
            kept: pruning.kept.iter().map(|(item, reason)| describe(item, Some(reason.as_str()))).collect(),
        }
    }
}
