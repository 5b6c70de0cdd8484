//! Which first words of a command the user can allow for good.

use super::shell::WRAPPERS;

/// A command's first words.
pub type Prefix = Vec<String>;

/// They run whatever they are given, so only the pair of one and its script can be granted.
const INTERPRETERS: &[&str] = &[
    ".",
    "ash",
    "awk",
    "bash",
    "bun",
    "bunx",
    "csh",
    "dash",
    "deno",
    "fish",
    "gawk",
    "java",
    "julia",
    "ksh",
    "lua",
    "luajit",
    "node",
    "nodejs",
    "npx",
    "nu",
    "nvim",
    "osascript",
    "perl",
    "php",
    "pwsh",
    "pypy",
    "python",
    "rscript",
    "ruby",
    "sed",
    "sh",
    "source",
    "tclsh",
    "tcsh",
    "tsx",
    "uvx",
    "vim",
    "zsh",
];
/// They run commands, or change the shell, in ways that no prefix bounds.
const NEVER: &[&str] = &[
    "alias", "busybox", "cd", "declare", "eval", "export", "find", "hash", "let", "popd", "printf", "pushd",
    "read", "set", "shopt", "ssh", "su", "trap", "typeset",
];
/// Too much hides behind their names to grant them without a subcommand.
const MULTIPLEXERS: &[&str] = &[
    "bundle", "cargo", "docker", "dotnet", "gh", "git", "go", "gradle", "just", "kubectl", "make", "mix",
    "mvn", "nix", "npm", "pip", "pnpm", "poetry", "rouse", "rustup", "uv", "yarn",
];
/// Subcommands that in turn run what follows them.
const RUNNERS: &[&str] = &["dlx", "eval", "exec", "run", "x"];

/// What `always` would grant for this command, if anything is safe to.
pub fn of(words: &[&str]) -> Option<Prefix> {
    Some(words[..prefix_length(words)?].iter().map(|word| (*word).to_owned()).collect())
}

fn prefix_length(words: &[&str]) -> Option<usize> {
    let name = words.first()?.rsplit('/').next()?.to_lowercase();
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let among = |names: &[&str]| names.contains(&name.as_str()) || names.contains(&unversioned);
    let operand =
        |at: usize| words.get(at).filter(|word| !word.starts_with(['-', '+']) && !word.starts_with("/dev/"));
    if among(WRAPPERS) || among(NEVER) {
        None
    } else if !among(INTERPRETERS) && !among(MULTIPLEXERS) {
        Some(1)
    } else if words.get(1) == Some(&"-m") {
        operand(2).map(|_| 3)
    } else if words[..] == ["make"] || words[..] == ["just"] {
        Some(1)
    } else if RUNNERS.contains(operand(1)?) && name != "cargo" {
        operand(2).and_then(|_| prefix_length(&words[2..])).map(|length| 2 + length)
    } else {
        Some(2)
    }
}
