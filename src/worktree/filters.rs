//! Keeps rouse's own git, which is not confined, from running code that an agent wrote in its worktree.
//!
//! Git starts a filter at the top of the work tree, where `python -m nbstripout` or the like would load the
//! agent's copy of its code.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use bstr::ByteSlice;

use crate::git::Repo;

/// The path goes by a variable, because git expands `%` in some of a filter's commands and not in others.
const DIRECTORY: &str = "ROUSE_FILTER_DIRECTORY";

/// Makes the filters of `repo`, and of every copy of it, start in the user's checkout.
pub async fn start_in(checkout: &Path, repo: &mut Repo) -> Result<()> {
    let listing = repo.git(["config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$"]);
    let listing = listing.output().await?.stdout;
    let listing = listing.to_str_lossy();
    // Where a setting is given twice, the last counts.
    let commands: BTreeMap<_, _> =
        listing.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    for (key, command) in commands {
        // Git's extensions, such as LFS and annex, open the file by its relative path, and load no code beside it.
        if !command.is_empty() && !command.starts_with("git-") && !command.starts_with("git ") {
            repo.env.add_git_setting(key, &format!("cd \"${DIRECTORY}\" || exit; {command}"));
        }
    }
    repo.env.set(DIRECTORY, &checkout.to_string_lossy());
    Ok(())
}
