//! Discarding changes, once a copy of them is kept.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
};

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};

use super::{
    Repo, change, copy,
    patch::{self, Direction},
    repo::PATHS_AT_ONCE,
    status,
};
use crate::rpc::git::{Action, Changed, File, Kind, Section, Target};

/// What is done to a whole file, in the order in which it is done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Clean,
    /// Takes the file out of the index and the worktree.
    Remove,
    /// Takes the file out of the worktree, and leaves its conflict in the index.
    Unlink,
    FromIndex,
    FromHead,
    FromOurs,
    FromTheirs,
}

pub async fn discard(repo: &Repo, action: Action, targets: &[Target]) -> Result<Changed> {
    // The status that the user saw may be old, and git would pass over some outdated requests in silence.
    let mut status = status::files(repo).await?;
    let present: HashMap<(Section, &BString), &File> = status::sections(&mut status)
        .into_iter()
        .flat_map(|(section, files)| files.iter().map(move |file| ((section, &file.path), file)))
        .collect();

    let (mut chosen, mut skipped) = (Vec::new(), Vec::new());
    let mut steps: BTreeMap<Step, Vec<&BString>> = BTreeMap::new();
    let (mut in_worktree, mut in_index) = (BString::default(), BString::default());
    for target in targets {
        let Some(file) = present.get(&(target.section, &target.path)) else {
            skipped.push(format!("{} has changed since it was listed", target.path));
            continue;
        };
        if let Some(why) = obstacle(repo, action, target, file).await? {
            skipped.push(format!("{} {why}", target.path));
            continue;
        }
        chosen.push(target);
        if let Some(patch) = patch::of(target, Direction::Backward)? {
            in_worktree.extend_from_slice(&patch);
            in_index.extend(patch.iter().filter(|_| target.section == Section::Staged));
            continue;
        }
        steps.entry(step(action, target.section, file)).or_default().push(&target.path);
        if let Some(old_path) = &target.old_path {
            let step = if target.section == Section::Staged { Step::FromHead } else { Step::FromIndex };
            steps.entry(step).or_default().push(old_path);
        }
    }

    change::apply(repo, &in_index, &["--cached", "--check"]).await?;
    let has_staged = chosen.iter().any(|target| target.section == Section::Staged);
    let recovery = copy::keep(repo, &change::paths_of(&chosen), has_staged).await?;
    change::apply(repo, &in_worktree, &[]).await?;
    let finish = async {
        change::apply(repo, &in_index, &["--cached"]).await?;
        for (step, paths) in &steps {
            take(repo, *step, paths).await?;
        }
        anyhow::Ok(())
    };
    // Some files may be gone by the time of a failure, so the way back is told in any case.
    skipped.extend(finish.await.err().map(|error| format!("{error:#}")));
    Ok(Changed { recovery, skipped })
}

/// Why the target cannot be discarded, as words that follow its name.
async fn obstacle(repo: &Repo, action: Action, target: &Target, file: &File) -> Result<Option<String>> {
    Ok(match (file.kind, target.section) {
        (Some(Kind::Submodule | Kind::DirtySubmodule), _) => {
            Some("is a submodule; discard its changes from inside it".into())
        }
        (Some(Kind::Directory), _) => {
            let inside = copy::files_in(repo, &target.path).await?;
            let nested = inside.split_str("\0").any(|path| path.ends_with(b"/"));
            nested.then(|| "holds a repository, of which no copy can be kept".into())
        }
        (_, Section::Conflicted) if action == Action::Discard => {
            Some("has a conflict; a count of 2 takes our side, and 3 theirs".into())
        }
        _ => change::paths_of(&[target]).into_iter().find_map(|path| copy::in_the_way(repo, path)),
    })
}

fn step(action: Action, section: Section, file: &File) -> Step {
    match (section, file.status.as_str(), action) {
        (Section::Untracked, ..) => Step::Clean,
        // An unstaged `A` or `R` comes of `add --intent-to-add`, whose entry in the index is an empty file.
        (Section::Unstaged | Section::Staged, "A" | "R" | "C", _) => Step::Remove,
        (Section::Unstaged, ..) => Step::FromIndex,
        (Section::Staged, ..) => Step::FromHead,
        (Section::Conflicted, "DD" | "DU" | "UA", Action::Ours)
        | (Section::Conflicted, "DD" | "UD" | "AU", Action::Theirs) => Step::Unlink,
        (Section::Conflicted, _, Action::Ours) => Step::FromOurs,
        (Section::Conflicted, ..) => Step::FromTheirs,
    }
}

async fn take(repo: &Repo, step: Step, paths: &[&BString]) -> Result<()> {
    let command: &[&str] = match step {
        Step::Clean => {
            for some in paths.chunks(PATHS_AT_ONCE) {
                repo.git(["clean", "-fdq", "--"]).args(some).run().await?;
            }
            return Ok(());
        }
        Step::Unlink => {
            return paths.iter().try_for_each(|path| match fs::remove_file(repo.top.join(path.to_path()?)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.with_context(|| format!("cannot delete {path}")),
            });
        }
        Step::Remove => &["rm", "-fq"],
        Step::FromIndex => &["restore"],
        Step::FromHead => &["restore", "--source=HEAD", "--staged", "--worktree"],
        Step::FromOurs => &["restore", "--ours"],
        Step::FromTheirs => &["restore", "--theirs"],
    };
    repo.write(|| repo.git(command).paths(paths)).await.map(drop)
}
