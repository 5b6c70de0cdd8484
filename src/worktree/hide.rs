//! Hiding the user's uncommitted work from an agent's own git commands, so that they neither commit nor stash it.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::Result;
use bstr::ByteSlice;
use regex::Regex;

use super::{
    changes::Changes,
    place::{Worktree, quietly},
    start::{self, Start},
    tree,
};
use crate::{
    agent::{Call, Effect},
    git::Repo,
    text,
};

const LARGEST_DIFF: usize = 16 << 10;

/// Git commands whose result lacks the agent's edits to the hidden files.
static PASSES_OVER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\bgit(?:\s+(?:-[Cc]\s+\S+|-\S+))*\s+(add|commit|diff|status)\b")
        .expect("the pattern is valid")
});

/// The committed files that the starting point has changed or lacks. `checkout` has its files on disk.
pub async fn changed_by_user(
    worktree: &Worktree,
    start: &Start,
    checkout: &Repo,
) -> Result<BTreeSet<String>> {
    let found = tree::read(&start::store(worktree), &start.tree).await?;
    let committed = tree::read(checkout, &start.base).await?.into_iter();
    // Line endings and filters can make the bytes differ too, so git has the last word.
    let suspects =
        committed.filter(|(path, version)| !version.is_submodule() && found.get(path) != Some(version));
    tree::modified(checkout, &suspects.map(|(path, version)| (path, Some(version))).collect::<Vec<_>>()).await
}

/// Has git pass over these files, as it does those outside a sparse checkout. With `--assume-unchanged` instead,
/// `git stash` would overwrite the agent's edits to them without saving those.
pub async fn tracked(worktree: &Worktree, paths: &BTreeSet<String>) -> Result<()> {
    if !paths.is_empty() {
        let indexed = worktree.own.git(["ls-files", "-z"]).run().await?;
        let hidden =
            tree::records(&indexed).filter(|path| path.to_str().is_ok_and(|path| paths.contains(path)));
        let skipping = quietly(&worktree.own, ["update-index", "--skip-worktree", "-z", "--stdin"]);
        skipping.input(bstr::join("\0", hidden)).run().await?;
    }
    Ok(())
}

/// What a call's git commands have left out because they pass over those files: the agent's edits to them since the
/// last commit, and none of the user's.
pub async fn passed_over(call: &Call) -> Result<Option<String>> {
    let lines = call.plan.effects.iter().filter_map(|effect| match effect {
        Effect::Command { line, .. } => Some(line),
        _ => None,
    });
    let verbs: Vec<String> =
        lines.flat_map(|line| PASSES_OVER.captures_iter(line)).map(|found| found[1].to_owned()).collect();
    let Some(owner) = call.agent.worktree_owner().filter(|_| !verbs.is_empty()) else { return Ok(None) };
    let worktree = Worktree::of(&owner).await?;
    if Start::load(&worktree).await?.hidden.is_empty() {
        return Ok(None);
    }
    let mut changes = Changes::of(&worktree).await?;
    let Changes { start, files, .. } = &mut changes;
    files.retain_mut(|change| {
        if let Some(committed) = start.tips.last().and_then(|tip| tip.files.get(&change.path)) {
            change.before.clone_from(committed);
        }
        start.hidden.contains(&change.path) && change.before != change.after
    });
    if files.is_empty() {
        return Ok(None);
    }
    let mut told = format!(
        "\n[Git passes over your edits to {}, where the user has uncommitted work. rouse commits them after your turn.]",
        text::list(files.iter().map(|change| &change.path))
    );
    if verbs.iter().any(|verb| verb == "diff") {
        let diff = changes.diff(&["--patch"]).await?;
        let cut = if diff.len() > LARGEST_DIFF { "\n[The rest is cut.]" } else { "" };
        told += &format!("\n{}{cut}", text::head(&diff, LARGEST_DIFF));
    }
    Ok(Some(told))
}

/// Writes the patterns that keep `git add --all` from taking in the untracked files, other than the agent's `own`,
/// or the included files even if the agent has git ignore them no longer.
///
/// The file takes the place of the user's global ignore file in the agent's jobs, so it begins with that.
pub async fn untracked(worktree: &Worktree, own: &[&str]) -> Result<()> {
    let listing = ["ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"];
    let untracked = worktree.own.git(listing).run().await?;
    let included = worktree.include_file().map(|file| text::read(&file)).transpose()?.unwrap_or_default();
    if untracked.is_empty() && included.is_empty() {
        return Ok(());
    }
    let global = global_excludes(&worktree.own).await.and_then(|file| fs::read(file).ok());
    let mut patterns = [&global.unwrap_or_default(), &b"\n"[..], included.as_bytes()].concat();
    let holders: BTreeSet<&Path> = own.iter().flat_map(|path| Path::new(path).ancestors()).collect();
    for path in tree::records(&untracked).filter(|path| !holders.contains(&*path.to_path_lossy())) {
        patterns.extend(b"\n/");
        for byte in path {
            match byte {
                b'\n' | b'\r' => patterns.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => patterns.extend([b'\\', *byte]),
                _ => patterns.push(*byte),
            }
        }
    }
    Ok(fs::write(worktree.private.excludes(), patterns)?)
}

async fn global_excludes(repo: &Repo) -> Option<PathBuf> {
    if let Ok(file) = repo.git(["config", "--type=path", "core.excludesFile"]).text().await {
        return Some(repo.top.join(file));
    }
    let settings = repo.env.get("XDG_CONFIG_HOME").map(PathBuf::from);
    Some(settings.or_else(|| Some(Path::new(repo.env.get("HOME")?).join(".config")))?.join("git/ignore"))
}
