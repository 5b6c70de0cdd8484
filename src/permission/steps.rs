//! Follows a command line as it will most likely run.
//!
//! This is a guess, which decides only whether a confined command asks first. The sandbox does not rely on it.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::shell::{Flow, Script, Word, is_preamble, program};

/// The program of the step that stands for a redirect which overwrites a file.
pub const OVERWRITE: &str = ">";
const SHELLS: [&str; 4] = ["bash", "dash", "sh", "zsh"];

/// A command without wrappers such as `env` or `timeout`, and the directory that it runs in.
pub struct Step {
    pub words: Vec<Word>,
    pub dir: PathBuf,
}

impl Step {
    pub fn program(&self) -> &str {
        program(&self.words).unwrap_or_default()
    }

    pub fn arguments(&self) -> &[Word] {
        &self.words[1..]
    }
}

/// Whether the line's variables probably name temporary files.
pub fn mentions_temporary_files(line: &str) -> bool {
    ["mktemp", "=/tmp/", "=\"/tmp/"].iter().any(|mark| line.contains(mark))
}

/// Writes out the usual words whose values are known, so that the parser need not give up on them.
pub fn spell_out(line: &str, home: Option<&Path>, top: &Path) -> String {
    static TILDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([\s>])~/").expect("the pattern is valid"));
    let (home, top) = (home.map_or("$HOME".into(), Path::to_string_lossy), top.to_string_lossy());
    let known = [
        (["$HOME", "${HOME}"], &*home),
        (["$PWD", "$(pwd)"], "."),
        (["$TMPDIR", "${TMPDIR}"], "/tmp"),
        (["$(git rev-parse --show-toplevel)", "`git rev-parse --show-toplevel`"], &*top),
        // The place of an argument, for `xargs -I`.
        (["-I{}", "-I {}"], "-I"),
    ];
    let mut line = TILDE.replace_all(line, "${1}$$HOME/").into_owned();
    for (words, value) in known {
        line = words.iter().fold(line, |line, word| line.replace(word, value));
    }
    line
}

pub fn of(line: &str, cwd: &Path) -> Vec<Step> {
    let (script, is_temporary) = (Script::parse(line), mentions_temporary_files(line));
    let (mut steps, mut dir, mut outer) = (Vec::new(), cwd.to_owned(), Vec::new());
    let (mut previous, mut pushed) = (dir.clone(), Vec::new());
    for flow in &script.flow {
        let words = match flow {
            Flow::Command(index) => unwrapped(&script.commands[*index]),
            Flow::Overwrite(file) => vec![Word::Literal(OVERWRITE.into()), file.clone()],
            Flow::EnterSubshell => {
                outer.push(dir.clone());
                continue;
            }
            Flow::LeaveSubshell => {
                dir = outer.pop().unwrap_or(dir);
                continue;
            }
        };
        match (program(&words), &words[..]) {
            (None, _) => {}
            (Some("popd"), _) => dir = pushed.pop().unwrap_or(dir),
            (Some(mover @ ("cd" | "pushd")), [.., target]) => {
                let target = match target.literal() {
                    Some("-") => Some(previous.clone()),
                    // A missing directory can be entered only if an earlier command makes it.
                    Some(target) => {
                        Some(dir.join(target)).filter(|target| target.is_dir() || !steps.is_empty())
                    }
                    None => is_temporary.then(|| "/tmp".into()),
                };
                previous = dir.clone();
                pushed.extend((mover == "pushd").then(|| dir.clone()));
                dir = target.unwrap_or(dir);
            }
            (Some(shell), [_, Word::Literal(option), Word::Literal(inner), ..])
                if SHELLS.contains(&shell) && option.starts_with('-') && option.ends_with('c') =>
            {
                steps.extend(of(inner, &dir));
            }
            _ => steps.push(Step { words, dir: dir.clone() }),
        }
    }
    steps
}

/// What `xargs` adds to its command is an unknown word.
fn unwrapped(words: &[Word]) -> Vec<Word> {
    let is_delimiter = |at: usize| at > 0 && matches!(words[at - 1].literal(), Some("-d" | "--delimiter"));
    let start =
        (0..words.len()).find(|at| !is_delimiter(*at) && !words[*at].literal().is_some_and(is_preamble));
    let (preamble, command) = words.split_at(start.unwrap_or(words.len()));
    let added = preamble.iter().any(|word| word.literal() == Some("xargs")).then_some(Word::Unknown);
    command.iter().cloned().chain(added).collect()
}
