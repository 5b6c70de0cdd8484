//! The rebase, merge or other operation that is under way in a worktree.

use std::fs;

use anyhow::Result;

use super::Repo;
use crate::{rpc::git::Commit, text};

/// The commands of a rebase's todo: their names, their short forms, and whether a commit follows them.
const COMMANDS: [(&str, &str, bool); 12] = [
    ("pick", "p", true),
    ("reword", "r", true),
    ("edit", "e", true),
    ("squash", "s", true),
    ("fixup", "f", true),
    ("drop", "d", true),
    ("exec", "x", false),
    ("break", "b", false),
    ("label", "l", false),
    ("reset", "t", false),
    ("merge", "m", false),
    ("update-ref", "u", false),
];

impl Repo {
    /// Whether git is in the middle of a command that moves HEAD again later. This does not rely on `git_dir`.
    pub async fn has_operation(&self) -> Result<bool> {
        Ok(describe(&Self::discover(&self.top, &self.env).await?).await.is_some())
    }
}

fn read(repo: &Repo, name: &str) -> Option<String> {
    fs::read(repo.git_dir.join(name)).ok().map(|text| String::from_utf8_lossy(&text).trim().to_owned())
}

/// One line about the operation.
pub async fn describe(repo: &Repo) -> Option<String> {
    let read = |name: &str| read(repo, name);
    let rebase = [("rebase-merge", "msgnum", "end"), ("rebase-apply", "next", "last")].into_iter().find_map(
        |(dir, step, steps)| {
            let branch = read(&format!("{dir}/head-name"))?;
            let progress = read(&format!("{dir}/{step}")).zip(read(&format!("{dir}/{steps}")));
            let progress =
                progress.map(|(step, steps)| format!(", step {step} of {steps}")).unwrap_or_default();
            Some(format!("Rebasing {}{progress}", branch.trim_start_matches("refs/heads/")))
        },
    );
    let file = |name, doing| Some(format!("{doing} {:.10}", read(name)?));
    if let Some(found) = rebase.or_else(|| file("MERGE_HEAD", "Merging")) {
        return Some(found);
    }
    // These two are refs, which are no files under reftable.
    let refs = repo.git(["cat-file", "--batch-check=%(objectname)"]).input("CHERRY_PICK_HEAD\nREVERT_HEAD\n");
    let refs = refs.text().await.unwrap_or_default();
    let picking = refs.lines().zip(["Cherry-picking", "Reverting"]).find(|(hash, _)| !hash.contains(' '));
    picking
        .map(|(hash, doing)| format!("{doing} {hash:.10}"))
        .or_else(|| read("rebase-apply/applying").map(|_| "Applying patches".into()))
        .or_else(|| Some(format!("Bisecting from {}", read("BISECT_START")?)))
}

/// The steps of a rebase, in the order of a log. Those behind it are `done`, and the last of them is `stop`.
pub async fn steps(repo: &Repo) -> Vec<Commit> {
    let [todo, done] = todo_of_patches(repo).await.unwrap_or_else(|| {
        ["git-rebase-todo", "done"]
            .map(|name| read(repo, &format!("rebase-merge/{name}")).unwrap_or_default())
    });
    let todo = todo.lines().rev().filter_map(|line| step(line, None));
    let states = ["stop"].into_iter().chain(std::iter::repeat("done"));
    todo.chain(done.lines().rev().zip(states).filter_map(|(line, state)| step(line, Some(state)))).collect()
}

/// What is to do and what is done under `rebase --apply`, which keeps a numbered patch for each commit instead.
async fn todo_of_patches(repo: &Repo) -> Option<[String; 2]> {
    let read = |name: &str| read(repo, &format!("rebase-apply/{name}"));
    read("head-name")?;
    let (next, last): (usize, usize) = (read("next")?.parse().ok()?, read("last")?.parse().ok()?);
    // A patch begins with `From` and its commit's hash.
    let hash = |number| Some(read(&format!("{number:04}"))?.split(' ').nth(1)?.to_owned() + "\n");
    let hashes: String = (1..=last).map(hash).collect::<Option<_>>()?;
    let log = repo.git(["log", "--no-walk=unsorted", "--format=pick %H %s", "--stdin"]).input(hashes);
    let picks = log.text().await.ok()?;
    let picks: Vec<&str> = picks.lines().collect();
    let (done, todo) = picks.split_at_checked(next)?;
    Some([todo.join("\n"), done.join("\n")])
}

fn step(line: &str, state: Option<&str>) -> Option<Commit> {
    let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
    let (name, _, has_commit) = COMMANDS.iter().find(|(name, short, _)| word == *name || word == *short)?;
    let (hash, label) = if *has_commit {
        let rest = rest.trim_start_matches("-C ").trim_start_matches("-c ");
        let (hash, subject) = rest.split_once(' ').unwrap_or((rest, ""));
        let subject = subject.strip_prefix("# ").unwrap_or(subject);
        (Some(hash.to_owned()), format!("{} {hash:.7} {subject}", state.unwrap_or(name)))
    } else {
        (None, [state.unwrap_or_default(), name, rest].join(" "))
    };
    Some(Commit { hash, label: text::sanitize_for_terminal(label.trim()) })
}
