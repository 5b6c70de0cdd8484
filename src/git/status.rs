//! The status of a worktree, and the diffs of single files.

use std::fs;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Repo, history::commits};
use crate::rpc::git::{Diff, File, Section, Status, Target};

const MOST_COMMITS: &str = "--max-count=256";
const DIFFS_AT_ONCE: usize = 4;
/// Options that make a diff fit for `git apply`, whatever the user has configured.
const PLAIN_DIFF: [&str; 8] = [
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--submodule=short",
    "--unified=3",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

pub async fn read(repo: &Repo, expanded: &[Target]) -> Result<Status> {
    let porcelain = repo.git(["status", "--porcelain=v2", "-z", "--branch"]).run();
    let stashes = commits(repo.git(["stash", "list", "--format=%H %gd: %gs"]));
    let (porcelain, stashes) = tokio::join!(porcelain, stashes);
    let (mut status, diverged) = parse(&porcelain?);
    status.top = repo.top_bytes();
    status.operation = operation(repo);
    status.stashes = stashes.unwrap_or_default();
    if diverged {
        let log = |range| commits(repo.git(["log", "--format=%H %h %s", MOST_COMMITS, range, "--"]));
        (status.unpushed, status.unpulled) = tokio::try_join!(log("@{upstream}.."), log("..@{upstream}"))?;
    }

    let Status { untracked, unstaged, staged, conflicted, .. } = &mut status;
    let sections = [
        (Section::Untracked, untracked),
        (Section::Unstaged, unstaged),
        (Section::Staged, staged),
        (Section::Conflicted, conflicted),
    ];
    let mut loads = Vec::new();
    for (section, files) in sections {
        let is_expanded = |file: &&mut File| {
            expanded.iter().any(|target| target.section == section && target.path == file.path)
        };
        for file in files.iter_mut().filter(is_expanded) {
            loads.push(async move {
                file.diff = diff(repo, section, &file.path, file.old_path.as_ref()).await.ok()
            });
        }
    }
    stream::iter(loads).buffer_unordered(DIFFS_AT_ONCE).count().await;
    Ok(status)
}

/// The diff of each file, in the order given. This spares a large worktree the cost of `git status`.
pub async fn diffs(repo: &Repo, files: &[Target]) -> Result<Vec<Diff>> {
    let loads: Vec<_> =
        files.iter().map(|file| diff(repo, file.section, &file.path, file.old_path.as_ref())).collect();
    stream::iter(loads).buffered(DIFFS_AT_ONCE).try_collect().await
}

/// Parses `git status --porcelain=v2`. The flag is true if the branch and its upstream differ.
fn parse(porcelain: &[u8]) -> (Status, bool) {
    let (mut status, mut diverged, mut commit) = (Status::default(), false, String::new());
    let mut records = porcelain.split_str("\0");
    while let Some(record) = records.next() {
        // A path may contain spaces, so it is everything that follows a fixed number of fields.
        let field = |index: usize| record.splitn_str(index + 1, " ").nth(index).unwrap_or_default();
        let file = |status: &[u8], path: &[u8]| File {
            status: status.to_str_lossy().into(),
            path: path.into(),
            old_path: None,
            diff: None,
        };
        match record {
            [b'#', ..] => match (record.fields().nth(1).unwrap_or_default(), field(2).to_str_lossy()) {
                (b"branch.oid", value) => commit = value.into(),
                (b"branch.head", value) if value == "(detached)" => {
                    status.head = format!("detached at {commit:.10}")
                }
                (b"branch.head", value) if commit == "(initial)" => {
                    status.head = format!("{value} (no commits yet)")
                }
                (b"branch.head", value) => status.head = value.into(),
                (b"branch.upstream", value) => status.upstream = Some(value.into()),
                (b"branch.ab", value) => diverged = value != "+0 -0",
                _ => {}
            },
            [b'?', ..] => status.untracked.push(file(b"?", field(1))),
            [b'u', _, x, y, ..] => status.conflicted.push(file(&[*x, *y], field(10))),
            [kind @ (b'1' | b'2'), _, x, y, ..] => {
                let (path, old_path) =
                    if *kind == b'1' { (field(8), None) } else { (field(9), records.next()) };
                for (letter, list) in [(*x, &mut status.staged), (*y, &mut status.unstaged)] {
                    let old_path = old_path.filter(|_| letter == b'R').map(BString::from);
                    list.extend((letter != b'.').then(|| File { old_path, ..file(&[letter], path) }));
                }
            }
            _ => {}
        }
    }
    (status, diverged)
}

fn operation(repo: &Repo) -> Option<String> {
    let read =
        |name: &str| fs::read_to_string(repo.git_dir.join(name)).ok().map(|text| text.trim().to_owned());
    let rebase = [("rebase-merge", "msgnum", "end"), ("rebase-apply", "next", "last")].into_iter().find_map(
        |(dir, step, steps)| {
            let branch = read(&format!("{dir}/head-name"))?;
            let progress = read(&format!("{dir}/{step}")).zip(read(&format!("{dir}/{steps}")));
            let progress =
                progress.map(|(step, steps)| format!(", step {step} of {steps}")).unwrap_or_default();
            Some(format!("Rebasing {}{progress}", branch.trim_start_matches("refs/heads/")))
        },
    );
    let others = [
        ("MERGE_HEAD", "Merging"),
        ("CHERRY_PICK_HEAD", "Cherry-picking"),
        ("REVERT_HEAD", "Reverting"),
        ("rebase-apply/applying", "Applying patches"),
        ("BISECT_START", "Bisecting from"),
    ];
    rebase.or_else(|| others.iter().find_map(|(file, doing)| Some(format!("{doing} {:.10}", read(file)?))))
}

async fn diff(repo: &Repo, section: Section, path: &BString, old_path: Option<&BString>) -> Result<Diff> {
    let call = repo.git(PLAIN_DIFF);
    let call = match section {
        Section::Untracked => call.args(["--no-index", "--", "/dev/null"]),
        Section::Staged => call.args(["--cached", "--find-renames", "--"]),
        Section::Unstaged | Section::Conflicted => call.args(["--"]),
    };
    // The exit status is ignored, because `--no-index` exits with 1 whenever there is a difference.
    let output = call.args(old_path).args([path]).output().await?;
    let text = output.stdout.strip_suffix(b"\n").unwrap_or_default();
    let start = text.find("\n@@").map_or(text.len(), |at| at + 1);
    let hunks = text[start..].split_str("\n").filter(|_| start < text.len()).map(BString::from).collect();
    Ok(Diff { header: text[..start].into(), hunks })
}
