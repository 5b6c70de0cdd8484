//! Staging, unstaging and discarding.

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};

use super::{Repo, patch, patch::Direction};
use crate::rpc::git::{Action, Section, Target};

/// Applies the action to the targets. For a discard, returns a message that says how to restore them.
pub async fn apply(repo: &Repo, action: Action, targets: &[Target]) -> Result<Option<String>> {
    let applies = |target: &&Target| {
        action == Action::Discard || (target.section == Section::Staged) == (action == Action::Unstage)
    };
    let targets: Vec<&Target> = targets.iter().filter(applies).collect();
    let (parts, files): (Vec<&Target>, Vec<&Target>) = targets
        .iter()
        .partition(|target| target.lines.as_ref().is_some_and(|lines| !patch::is_whole_file(lines)));
    let direction = if action == Action::Stage { Direction::Forward } else { Direction::Backward };
    // All patches are built before any is applied, so that a bad selection changes nothing.
    let patches =
        parts.iter().filter_map(|target| Some(patch::build(&target.path, target.lines.as_ref()?, direction)));
    let patches = patches.collect::<Result<Vec<BString>>>()?;

    let recovery = if action == Action::Discard { Some(keep_copy(repo, &targets).await?) } else { None };
    for (target, patch) in parts.iter().zip(patches) {
        let places: &[&[&str]] = match (action, target.section) {
            (Action::Discard, Section::Staged) => &[&[], &["--cached"]],
            (Action::Discard, _) => &[&[]],
            (Action::Stage | Action::Unstage, _) => &[&["--cached"]],
        };
        for place in places {
            repo.write(|| repo.git(["apply", "--whitespace=nowarn"]).args(*place).input(patch.clone()))
                .await?;
        }
    }
    for section in [Section::Untracked, Section::Unstaged, Section::Staged, Section::Conflicted] {
        let paths = paths_of(files.iter().copied().filter(|target| target.section == section));
        if !paths.is_empty() {
            change_files(repo, action, section, &paths).await?;
        }
    }
    Ok(recovery)
}

/// The targets' paths, including the old path of a rename. Without the old path, its deletion would stay
/// behind.
fn paths_of<'a>(targets: impl Iterator<Item = &'a Target>) -> Vec<&'a BString> {
    targets.flat_map(|target| target.old_path.iter().chain([&target.path])).collect()
}

async fn change_files(repo: &Repo, action: Action, section: Section, paths: &[&BString]) -> Result<BString> {
    let is_unborn =
        action == Action::Discard && repo.git(["rev-parse", "--verify", "HEAD"]).run().await.is_err();
    let call = || match (action, section) {
        (Action::Stage, Section::Untracked) => repo.git(["add"]).paths(paths),
        // Unlike `add`, `update-index` accepts a deletion that is already staged, as when a key is pressed
        // twice.
        (Action::Stage, _) => {
            repo.git(["update-index", "--add", "--remove", "-z", "--stdin"]).input(bstr::join(b"\0", paths))
        }
        // Unlike `restore --staged`, `reset` works before the first commit.
        (Action::Unstage, _) => repo.git(["reset", "--quiet"]).paths(paths),
        (Action::Discard, Section::Untracked) => repo.git(["clean", "-fdq", "--"]).args(paths),
        (Action::Discard, Section::Staged) if is_unborn => repo.git(["rm", "-fq"]).paths(paths),
        (Action::Discard, Section::Staged) => {
            repo.git(["restore", "--source=HEAD", "--staged", "--worktree"]).paths(paths)
        }
        (Action::Discard, Section::Unstaged | Section::Conflicted) => repo.git(["restore"]).paths(paths),
    };
    repo.write(call).await
}

/// Stores the files as a tree in the object database, and returns the command that restores them.
async fn keep_copy(repo: &Repo, targets: &[&Target]) -> Result<String> {
    ensure!(!targets.is_empty(), "there is nothing to discard");
    let paths = paths_of(targets.iter().copied());
    let scratch = tempfile::tempdir()?;
    let tree_of = async |name: &str, listing: &[&str], update: &[&str]| {
        let index = scratch.path().join(name);
        let files = repo.git(["ls-files", "-z"]).args(listing).args(["--"]).args(&paths).run().await?;
        repo.git(["update-index", "--add", "-z"]).args(update).index(&index).input(files).run().await?;
        repo.git(["write-tree"]).index(&index).text().await
    };
    let worktree =
        tree_of("worktree", &["--cached", "--others", "--exclude-standard"], &["--remove", "--stdin"])
            .await?;
    let mut recovery = format!("To restore: :AgentGit restore --overlay -s {worktree:.10} .");
    if targets.iter().any(|target| target.section == Section::Staged) {
        let staged = tree_of("staged", &["--stage"], &["--index-info"]).await?;
        if staged != worktree {
            recovery += &format!(" (what was staged is {staged:.10})");
        }
    }
    Ok(recovery)
}

/// Stages the file at `path`, or stages `contents` under that path.
pub async fn add(repo: &Repo, path: &BString, contents: Option<BString>) -> Result<()> {
    let Some(contents) = contents else {
        repo.write(|| repo.git(["add"]).paths(&[path])).await?;
        return Ok(());
    };
    let listed = repo.git(["ls-files", "--stage", "--"]).args([path]).run().await?;
    let mode = listed.fields().next().unwrap_or(b"100644");
    let blob =
        repo.git(["hash-object", "-w", "--stdin", "--path"]).args([path]).input(contents).text().await?;
    repo.write(|| repo.git(["update-index", "--add", "--cacheinfo"]).args([mode, blob.as_bytes(), path]))
        .await?;
    Ok(())
}
