//! Keeping `git worktree remove` from deleting work. Git refuses where it sees changes, but it sees none in the files
//! that it ignores or has been told to pass over. It also refuses a locked worktree, and prints the lock's reason.

use std::{fs, io::Write, path::PathBuf};

use super::place::Worktree;
use crate::config::repository;

/// Tells rouse's lock from one of the user's, so it must never change.
const REASON: &str =
    "git may not see all of the agent's changes; remove it with :AgentReview or rouse prune\n";

/// Leaves a lock that is there already. The agent can work without one, so a failure is not reported.
pub fn take(worktree: &Worktree) {
    if let Some(Ok(mut file)) = file(worktree).map(fs::File::create_new) {
        let _ = file.write_all(REASON.as_bytes());
    }
}

pub fn release(worktree: &Worktree) {
    if let Some(file) = file(worktree).filter(|_| !is_users(worktree)) {
        let _ = fs::remove_file(file);
    }
}

/// Whether the user has locked the worktree.
pub fn is_users(worktree: &Worktree) -> bool {
    file(worktree).and_then(|file| fs::read(file).ok()).is_some_and(|reason| reason != REASON.as_bytes())
}

fn file(worktree: &Worktree) -> Option<PathBuf> {
    Some(repository::own_git_dir(worktree.dir())?.join("locked"))
}
