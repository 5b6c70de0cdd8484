//! Finds out whether a git command would print the content of a secret file.

use std::path::Path;

use bstr::ByteSlice;

use super::setup::Setup;
use crate::permission::{UNSURE, globs, places::Places, reading::Reading, readonly::Takes, shell::Word};

/// Listed options that print lines of files.
const PATCH: &[&str] = &["-U", "-p", "--check", "--patch", "--unified", "--word-diff"];
/// Listed options that replace the patch which `git diff` and `git show` print by default.
const NO_PATCH: &[&str] = &[
    "-s",
    "--name-only",
    "--name-status",
    "--no-patch",
    "--numstat",
    "--quiet",
    "--raw",
    "--shortstat",
    "--stat",
    "--summary",
];
/// Listed options that would mix other text into a list of names.
const LAYOUT: &[&str] = &["--color", "--decorate", "--format", "--graph", "--oneline", "--pretty"];
/// The fewest digits that git takes for an object's id.
const SHORTEST_ID: usize = 4;

/// Checks a command that is on the read-only list, by running it so that it prints only the names of files.
/// `follows_git` says that an earlier git command of the line may stage or commit what has changed.
pub fn check_listed(
    reading: &Reading,
    dir: &Path,
    setup: &Setup,
    places: &Places,
    follows_git: bool,
) -> Result<(), String> {
    let subcommand = reading.program.command.trim_start_matches("git ");
    if !["diff", "log", "show"].contains(&subcommand) {
        return Ok(());
    }
    check_objects(reading, dir, setup, places)?;
    let has_any = |options: &[&str]| options.iter().any(|option| reading.has(option));
    if !has_any(PATCH) && (subcommand == "log" || has_any(NO_PATCH)) {
        return Ok(());
    }
    if follows_git {
        let arguments = ["ls-files", "-z", "--modified", "--others", "--exclude-standard"];
        check_names(&places.git().ask(&setup.top, &arguments)?, setup, places)?;
        check_names(
            &places.git().ask(&setup.top, &["diff", "--cached", "--name-status", "-z"])?,
            setup,
            places,
        )?;
    }
    check_names(&places.git().ask(dir, &names_only(subcommand, reading, dir)?)?, setup, places)
}

/// Checks any other git command, which a grant may cover. Running it to see what it prints would not be safe,
/// so one that prints patches asks if any secret is tracked.
pub fn check_unlisted(words: &[Word], setup: &Setup, places: &Places) -> Result<(), String> {
    let words: Vec<&str> = words.iter().filter_map(Word::pattern).collect();
    let asks_for_patch = |word: &&str| match word.strip_prefix("--") {
        Some(long) => {
            ["binary", "cc", "dd", "patch", "unified"].iter().any(|name| long.starts_with(name))
                || long.contains("diff")
        }
        None => word.starts_with('-') && word.contains(['L', 'U', 'c', 'p', 'u']),
    };
    let prints_patches = match words[1..] {
        ["show", ..] => true,
        ["log" | "stash", ..] => words.iter().any(asks_for_patch),
        ["status" | "commit", ..] => words.iter().any(|word| ["-v", "-vv", "--verbose"].contains(word)),
        _ => false,
    };
    if !prints_patches {
        return Ok(());
    }
    check_names(&places.git().ask(&setup.top, &["-c", "core.fsmonitor=", "ls-files", "-z"])?, setup, places)
}

/// Checks the operands that name a file's content outright: `REVISION:PATH`, and the id of a blob.
fn check_objects(reading: &Reading, dir: &Path, setup: &Setup, places: &Places) -> Result<(), String> {
    for operand in reading.operands.iter().filter_map(|word| word.pattern()) {
        if let Some((_, path)) = operand.rsplit_once(':').filter(|_| !operand.starts_with(":(")) {
            check_names(path.as_bytes(), setup, places)?;
        }
        let is_id =
            |part: &&str| part.len() >= SHORTEST_ID && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        for id in operand.split(['.', '^']).filter(is_id) {
            if places.git().ask(dir, &["cat-file", "-t", id])?.trim() == b"blob" {
                return Err(format!("the object {id} could be any file"));
            }
        }
    }
    Ok(())
}

/// The arguments that select the same changes as `reading`, and print both names of each changed file.
fn names_only(subcommand: &str, reading: &Reading, dir: &Path) -> Result<Vec<String>, String> {
    let mut arguments = Vec::from([subcommand, "--name-status", "-z"].map(String::from));
    if subcommand != "diff" {
        arguments.push("--format=".into());
    }
    for option in &reading.options {
        let name = option.name;
        match (&option.value, option.takes) {
            _ if [PATCH, NO_PATCH, LAYOUT].iter().any(|dropped| dropped.contains(&name)) => {}
            (None, _) => arguments.push(name.into()),
            (Some(count), _) if name == "-NUM" => arguments.push(format!("-{count}")),
            (Some(value), _) if name.starts_with("--") => arguments.push(format!("{name}={value}")),
            (Some(value), Takes::Optional) => arguments.push(format!("{name}{value}")),
            (Some(value), _) => arguments.extend([name.into(), value.clone()]),
        }
    }
    for (index, word) in reading.operands.iter().enumerate() {
        if reading.separator == Some(index) {
            arguments.push("--".into());
        }
        let matches = match word {
            Word::Glob(pattern) => globs::matches(pattern, dir).ok_or(UNSURE)?,
            Word::Literal(_) | Word::Unknown => Vec::new(),
        };
        if matches.is_empty() {
            arguments.push(word.pattern().ok_or(UNSURE)?.into());
        }
        arguments.extend(matches);
    }
    // A last `--` makes git take the operands for revisions, even if files have the same names.
    if reading.separator == Some(reading.operands.len()) {
        arguments.push("--".into());
    }
    Ok(arguments)
}

/// Checks paths that start at the top of the work tree and end in NUL. Status letters among them do no harm.
fn check_names(names: &[u8], setup: &Setup, places: &Places) -> Result<(), String> {
    for name in names.split_str("\0").filter(|name| !name.is_empty()) {
        let path = setup.top.join(name.to_path_lossy());
        if places.is_private(&path) || (setup.diffs_submodules && path.join(".git").exists()) {
            return Err(format!("it may print {}, which may hold secrets", name.as_bstr()));
        }
    }
    Ok(())
}
