//! What a client is told about a child's worktree.

use serde::{Deserialize, Serialize};

/// Something that is in a worktree and not in the project: a file, a folder, a commit or a stash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub name: String,
    /// Changes with the thing's contents, so that agreeing to lose it does not cover what is added later.
    pub mark: String,
}
