//! The status of a worktree, and the diffs of single files.

use anyhow::Result;
use bstr::{BString, ByteSlice, ByteVec};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Call, Repo, operation,
    repo::{LINK, SUBMODULE},
};
use crate::{
    rpc::git::{Commit, Diff, File, Kind, Section, Status, Target},
    text,
};

const MOST_COMMITS: &str = "--max-count=256";
const DIFFS_AT_ONCE: usize = 4;
/// Options that make a diff fit for `git apply`, whatever the user has configured.
pub const PLAIN_DIFF: [&str; 4] = ["--no-ext-diff", "--no-textconv", "--submodule=short", "--unified=3"];

pub async fn read(repo: &Repo, expanded: &[Target]) -> Result<Status> {
    let stashes = commits(repo.git(["stash", "list", "--format=%H %gd: %gs"]));
    let (parsed, stashes, operation) = tokio::join!(porcelain(repo), stashes, operation::describe(repo));
    let (mut status, diverged) = parsed?;
    status.top = repo.top_bytes();
    status.exclude = Vec::from_path_lossy(&repo.common_dir().join("info/exclude")).into_owned().into();
    status.operation = operation;
    status.rebasing = operation::steps(repo).await;
    status.stashes = stashes;
    if diverged {
        let log = |range| commits(repo.git(["log", "--format=%H %h %s", MOST_COMMITS, range, "--"]));
        (status.unpushed, status.unpulled) = tokio::join!(log("@{upstream}.."), log("..@{upstream}"));
    }

    let mut loads = Vec::new();
    for (section, files) in sections(&mut status) {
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

/// The status without its commits.
pub async fn files(repo: &Repo) -> Result<Status> {
    Ok(porcelain(repo).await?.0)
}

pub fn sections(status: &mut Status) -> [(Section, &mut Vec<File>); 4] {
    [
        (Section::Untracked, &mut status.untracked),
        (Section::Unstaged, &mut status.unstaged),
        (Section::Staged, &mut status.staged),
        (Section::Conflicted, &mut status.conflicted),
    ]
}

/// Parses lines of a full hash, a space and a label. A failure gives no commits, because it means that the
/// branch has gone meanwhile, as when a rebase begins.
async fn commits(call: Call) -> Vec<Commit> {
    let commit = |(hash, label): (&str, &str)| Commit {
        hash: Some(hash.into()),
        label: text::sanitize_for_terminal(label),
    };
    call.text()
        .await
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(commit)
        .collect()
}

async fn porcelain(repo: &Repo) -> Result<(Status, bool)> {
    Ok(parse(&repo.git(["status", "--porcelain=v2", "-z", "--branch"]).run().await?))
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
            kind: None,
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
            [b'?', ..] => {
                let kind = record.ends_with(b"/").then_some(Kind::Directory);
                status.untracked.push(File { kind, ..file(b"?", field(1)) });
            }
            [b'u', _, x, y, ..] => {
                status.conflicted.push(File { kind: kind(record, 3..7), ..file(&[*x, *y], field(10)) });
            }
            [form @ (b'1' | b'2'), _, x, y, _, is_submodule, has_moved, ..] => {
                let (path, old_path) =
                    if *form == b'1' { (field(8), None) } else { (field(9), records.next()) };
                let is_dirty = (*y, *is_submodule, *has_moved) == (b'M', b'S', b'.');
                let in_worktree = if is_dirty { Some(Kind::DirtySubmodule) } else { kind(record, 4..6) };
                for (letter, kind, list) in
                    [(*x, kind(record, 3..5), &mut status.staged), (*y, in_worktree, &mut status.unstaged)]
                {
                    let old_path = old_path.filter(|_| letter == b'R').map(BString::from);
                    list.extend((letter != b'.').then(|| File { old_path, kind, ..file(&[letter], path) }));
                }
            }
            _ => {}
        }
    }
    (status, diverged)
}

/// The kind that any of a record's modes gives, which are in these `fields`.
fn kind(record: &[u8], fields: std::ops::Range<usize>) -> Option<Kind> {
    let has = |mode: &str| {
        record.split_str(" ").take(fields.end).skip(fields.start).any(|it| it == mode.as_bytes())
    };
    has(SUBMODULE).then_some(Kind::Submodule).or_else(|| has(LINK).then_some(Kind::Symlink))
}

async fn diff(repo: &Repo, section: Section, path: &BString, old_path: Option<&BString>) -> Result<Diff> {
    let call = repo.git(["diff", "--find-renames"]).args(PLAIN_DIFF);
    let call = match section {
        Section::Untracked => call.args(["--no-index", "--", "/dev/null"]),
        Section::Staged => call.args(["--cached", "--"]),
        Section::Unstaged | Section::Conflicted => call.args(["--"]),
    };
    // The exit status is ignored, because `--no-index` exits with 1 whenever there is a difference.
    let output = call.args(old_path).args([path]).output().await?;
    let text = output.stdout.strip_suffix(b"\n").unwrap_or_default();
    // Where a file and a directory have traded places, the path also matches the files in the directory. Only
    // a change of type, which repeats its header, takes two parts for one file.
    let header = text.lines().next().unwrap_or_default();
    let other = text.find_iter("\ndiff --git ").find(|at| text[at + 1..].lines().next() != Some(header));
    let text = &text[..other.unwrap_or(text.len())];
    let start = text.find("\n@@").map_or(text.len(), |at| at + 1);
    let hunks = text[start..].split_str("\n").filter(|_| start < text.len()).map(BString::from).collect();
    Ok(Diff { header: text[..start].into(), hunks })
}
