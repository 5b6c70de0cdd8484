//! A git command as the user typed it: whether it only reads, its output if so, and how it is completed.

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};

use super::{Repo, repo::LARGEST_OUTPUT};
use crate::rpc::git::{Output, Ran, Words};

const MOST_LINES: usize = 200_000;
const READERS: &[&str] = &[
    "annotate",
    "blame",
    "cat-file",
    "check-ignore",
    "cherry",
    "count-objects",
    "describe",
    "diff",
    "diff-files",
    "diff-index",
    "diff-tree",
    "for-each-ref",
    "grep",
    "help",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "name-rev",
    "range-diff",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "show-branch",
    "show-ref",
    "status",
    "version",
    "whatchanged",
];
/// Commands that can write, but that only list if all of their arguments are among the given words.
const LISTERS: &[(&str, &[&str])] = &[
    ("branch", &["-a", "-r", "-v", "-vv", "-av", "-avv", "--all", "--list", "--show-current"]),
    ("config", &["-l", "--list"]),
    ("reflog", &["show"]),
    ("remote", &["-v"]),
    ("tag", &["-l", "-n", "--list"]),
];

pub struct Command {
    pub words: Vec<BString>,
    /// The subcommand, with an alias resolved, and its arguments.
    meaning: Vec<String>,
    /// The standard output is wanted by itself, byte for byte.
    pub captures: bool,
}

impl Command {
    pub async fn parse(repo: &Repo, words: Vec<BString>, captures: bool) -> Self {
        let mut meaning: Vec<String> = words.iter().map(ToString::to_string).collect();
        while let Some(option) = meaning.first().filter(|word| word.starts_with('-')) {
            let length = if ["-c", "-C"].contains(&option.as_str()) { 2 } else { 1 };
            meaning.drain(..length.min(meaning.len()));
        }
        if let Some(name) = meaning.first().filter(|name| !READERS.contains(&name.as_str()))
            && let Ok(alias) = repo.git(["config", "--get", &format!("alias.{name}")]).text().await
        {
            meaning.splice(..1, alias.split_whitespace().map(str::to_owned));
        }
        Self { words, meaning, captures }
    }

    pub fn name(&self) -> &str {
        self.meaning.first().map_or("help", String::as_str)
    }

    pub fn only_reads(&self) -> bool {
        let arguments: Vec<&str> = self.meaning.iter().skip(1).map(String::as_str).collect();
        let lists = |(name, harmless): &(&str, &[&str])| {
            *name == self.name() && arguments.iter().all(|word| harmless.contains(word))
        };
        READERS.contains(&self.name())
            || LISTERS.iter().any(lists)
            || matches!((self.name(), arguments.first()), ("stash" | "worktree", Some(&"list" | &"show")))
    }

    pub async fn read(&self, repo: &Repo) -> Result<Ran> {
        // Without a revision and without a terminal, `shortlog` reads standard input instead of the history.
        let needs_revision =
            self.meaning.iter().skip(1).all(|word| word.starts_with('-')) && self.name() == "shortlog";
        let output = repo.as_typed(&self.words).args(needs_revision.then_some("HEAD")).output().await?;
        self.ran(repo, output.status.code(), output.stdout, &output.stderr)
    }

    /// How the command ended. `remarks` is what it printed besides `stdout`.
    pub fn ran(&self, repo: &Repo, code: Option<i32>, stdout: Vec<u8>, remarks: &[u8]) -> Result<Ran> {
        let (stdout, shown) = if self.captures && code == Some(0) {
            (Some(for_editor(stdout)?), remarks.to_vec())
        } else {
            (None, [stdout.as_slice(), remarks].concat())
        };
        let lines = cut(shown.lines());
        Ok(Ran {
            top: repo.top_bytes(),
            code,
            filetype: self.filetype(&lines),
            lines,
            stdout,
            job: None,
            log: None,
            conflicts: None,
            recovery: None,
        })
    }

    fn filetype(&self, lines: &[BString]) -> Option<&'static str> {
        match lines.first() {
            Some(first) if first.starts_with(b"diff ") => Some("diff"),
            _ if ["log", "show", "reflog", "range-diff", "whatchanged"].contains(&self.name()) => Some("git"),
            _ => None,
        }
    }
}

pub async fn output(repo: &Repo, words: &[BString]) -> Result<Output> {
    let output = repo.parsable(words).output().await?;
    Ok(Output {
        code: output.status.code(),
        stdout: for_editor(output.stdout)?,
        stderr: output.stderr.into(),
    })
}

fn for_editor(stdout: Vec<u8>) -> Result<BString> {
    ensure!(stdout.len() <= LARGEST_OUTPUT, "git's answer is over {} MiB", LARGEST_OUTPUT >> 20);
    Ok(stdout.into())
}

/// As many of the lines as a buffer shows.
pub fn cut<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<BString> {
    let mut lines: Vec<BString> = lines.take(MOST_LINES + 1).map(BString::from).collect();
    if let Some(last) = lines.get_mut(MOST_LINES) {
        *last = format!("[Cut at {MOST_LINES} lines.]").into();
    }
    lines
}

/// The words that complete a command line. A list that git fails to give is empty, because completion has
/// nowhere to show an error.
pub async fn words(repo: &Repo, command: Option<String>) -> Words {
    let list = async |arguments: &[&str]| {
        let output = repo.git(arguments).text().await.unwrap_or_default();
        output.split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    let (commands, builtins, refs, remotes) = tokio::join!(
        list(&["--list-cmds=list-mainporcelain,others,nohelpers,alias,list-complete,config"]),
        list(&["--list-cmds=parseopt"]),
        list(&["for-each-ref", "--count=2000", "--sort=-creatordate", "--format=%(refname:short)"]),
        list(&["remote"]),
    );
    // Only these built-in commands understand `--git-completion-helper`. An alias or a script would really
    // run.
    let flags = match command.filter(|command| builtins.contains(command)) {
        Some(command) => list(&[&command, "--git-completion-helper"]).await,
        None => Vec::new(),
    };
    Words { commands, refs: [remotes, refs].concat(), flags }
}
