//! Holds a child to the commands and paths that its preset allows.

use std::path::Path;

use anyhow::{Result, bail};
use regex::Regex;

use super::shell::{self, HARMLESS_FILES, Script, WRAPPERS, Word};
use crate::{
    agent::{Call, Effect},
    aliases,
    config::paths::resolve,
    journal::{Limit, Limited, Ruling, ToolKind},
};

/// How far into the words of a wrapper, such as `sudo -u me`, its command is looked for.
const MOST_WRAPPED: usize = 8;

/// Fails if the preset forbids any part of the call. No approval mode overrides that.
pub fn enforce(call: &Call) -> Result<()> {
    let mut rulings = call.plan.effects.iter().flat_map(|effect| rulings(effect, call));
    if let Some((limit, _)) = rulings.find(|(_, ruling)| *ruling == Ruling::Deny) {
        let rules: Vec<_> =
            limit.rules.iter().map(|(pattern, ruling)| format!("{ruling} `{pattern}`")).collect();
        bail!(
            "Not run: your preset forbids this. Of its rules, the last that matches decides: {}",
            rules.join(", ")
        );
    }
    Ok(())
}

/// Whether the preset wants the user to be asked about the effect.
pub fn asks(effect: &Effect, call: &Call) -> bool {
    rulings(effect, call).any(|(_, ruling)| ruling == Ruling::Ask)
}

fn rulings<'a>(effect: &'a Effect, call: &'a Call) -> impl Iterator<Item = (&'a Limit, Ruling)> {
    let header = &call.agent.header;
    let of_file = move |limit, path| {
        let project = header.checkout();
        of_path(limit, &resolve(path), project, call.agent_env.config.home.as_deref())
    };
    header.child.iter().flat_map(|child| &child.limits).map(move |limit| {
        let ruling = match (limit.on, effect) {
            (Limited::Commands, Effect::Command { line, .. }) => of_line(limit, line),
            // A search names only the directory in which it starts.
            (Limited::Reads, Effect::Read(path)) if call.plan.kind == ToolKind::Read => of_file(limit, path),
            (Limited::Writes, Effect::Write(path)) => of_file(limit, path),
            (Limited::Mcp, Effect::Mcp { server, tool, .. }) => of_server_tool(limit, server, tool),
            (Limited::Mcp, _) => Ruling::Allow,
            (Limited::Commands, Effect::Input { .. }) | (_, Effect::Unknown) => {
                by_default(limit).max(Ruling::Ask)
            }
            _ => Ruling::Allow,
        };
        (limit, ruling)
    })
}

/// The strictest ruling on any of the line's commands.
fn of_line(limit: &Limit, line: &str) -> Ruling {
    let script = Script::parse(line);
    let (mut strictest, mut is_unclear) = (Ruling::Allow, script.opaque);
    for words in &script.commands {
        let text = |words: &[Word]| {
            words.iter().map(|word| word.pattern().unwrap_or("$")).collect::<Vec<_>>().join(" ")
        };
        let matching = |text: &str| limit.rules.iter().rfind(|(pattern, _)| is_match(pattern, text));
        strictest = strictest.max(matching(&text(words)).map_or(Ruling::Allow, |(_, ruling)| *ruling));

        // A rule against `rm *` means `/bin/rm` and `xargs rm` too.
        let program = shell::program(words);
        is_unclear |= program.is_none();
        let starts = if program.is_some_and(|name| WRAPPERS.contains(&name)) { MOST_WRAPPED } else { 1 };
        for inner in (0..starts.min(words.len())).map(|start| &words[start..]) {
            let bare = format!("{} {}", shell::program(inner).unwrap_or("$"), text(&inner[1..]));
            if let Some((_, ruling)) = matching(bare.trim_end()).filter(|(pattern, _)| pattern != "*") {
                strictest = strictest.max(*ruling);
            }
        }
    }
    // Leave to run `git diff` is no leave to write its output over a file.
    let is_harmless = |file: &Word| file.literal().is_some_and(|file| HARMLESS_FILES.contains(&file));
    if is_unclear || !script.writes.iter().all(is_harmless) {
        strictest = strictest.max(by_default(limit));
    }
    if is_unclear { strictest.max(Ruling::Ask) } else { strictest }
}

fn of_path(limit: &Limit, real: &Path, project: &Path, home: Option<&Path>) -> Ruling {
    let relative = real.strip_prefix(project).unwrap_or(real).to_string_lossy();
    let in_home = home.and_then(|home| real.strip_prefix(home).ok()).map(Path::to_string_lossy);
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let covers = |pattern: &str| match (pattern.strip_prefix("~/"), pattern.strip_prefix('/')) {
        (Some(below), _) => in_home.as_ref().is_some_and(|path| is_match(below, path)),
        // Claude Code writes the project's top as `/`, and the root as `//`.
        (_, Some(below)) => {
            is_match(below, &relative)
                || [pattern, below].iter().any(|it| is_match(it, &real.to_string_lossy()))
        }
        _ => is_match(pattern.trim_start_matches("./"), &relative) || is_match(pattern, &name),
    };
    limit.rules.iter().rfind(|(pattern, _)| covers(pattern)).map_or(Ruling::Allow, |(_, ruling)| *ruling)
}

fn of_server_tool(limit: &Limit, server: &str, tool: &str) -> Ruling {
    // Other agents put `_` in the place of what a tool's name cannot hold.
    let plain =
        |name: &str| name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let (server, tool) = (plain(server), plain(tool));
    let whole_server = format!("{}{server}", aliases::MCP_PREFIX);
    let names = [
        aliases::MCP.to_owned(),
        format!("{whole_server}__{tool}"),
        whole_server,
        format!("{server}_{tool}"),
    ];
    let covers = |pattern: &str| names.iter().any(|name| is_match(&pattern.replace('.', "_"), name));
    limit.rules.iter().rfind(|(pattern, _)| covers(pattern)).map_or(Ruling::Allow, |(_, ruling)| *ruling)
}

/// The ruling on whatever no narrower rule matches.
fn by_default(limit: &Limit) -> Ruling {
    limit.rules.iter().rfind(|(pattern, _)| pattern == "*").map_or(Ruling::Allow, |(_, ruling)| *ruling)
}

/// `git log *` and Claude Code's `git log:*` match a bare `git log` too, and `**/` matches no folder too.
fn is_match(pattern: &str, text: &str) -> bool {
    let (start, arguments) = match pattern.strip_suffix(" *").or(pattern.strip_suffix(":*")) {
        Some(start) => (start, "(?: .*)?"),
        None => (pattern, ""),
    };
    let start = regex::escape(start).replace(r"\*\*/", "(?:.*/)?").replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?s)^{start}{arguments}$")).is_ok_and(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::{Ruling::*, *};

    fn limit(rules: &[(&str, Ruling)]) -> Limit {
        Limit {
            on: Limited::Commands,
            rules: rules.iter().map(|(pattern, it)| ((*pattern).into(), *it)).collect(),
        }
    }

    #[test]
    fn every_command_of_a_line_must_pass() {
        let only = limit(&[("*", Deny), ("git diff:*", Allow), ("wc *", Allow)]);
        let except = limit(&[("rm *", Deny), ("git push*", Ask)]);
        for (line, expected) in [
            ("git diff", (Allow, Allow)),
            ("git diff $base 2>/dev/null | wc -l", (Allow, Allow)),
            ("git difftool", (Deny, Allow)),
            ("./git diff", (Deny, Allow)),
            ("git diff > a.rs", (Deny, Allow)),
            ("git diff; git push -f", (Deny, Ask)),
            ("git diff $(rm a)", (Deny, Deny)),
            ("ls | xargs -0 /bin/rm", (Deny, Deny)),
            ("echo rm a", (Deny, Allow)),
            ("$program a", (Deny, Ask)),
            ("git diff '", (Deny, Ask)),
        ] {
            assert_eq!((of_line(&only, line), of_line(&except, line)), expected, "{line}");
        }
    }

    #[test]
    fn a_path_is_matched_as_either_agent_writes_it() {
        let is_covered = |pattern| {
            let (file, home) = (Path::new("/home/me/app/docs/a.md"), Path::new("/home/me"));
            of_path(&limit(&[(pattern, Deny)]), file, &home.join("app"), Some(home)) == Deny
        };
        for pattern in [
            "docs/**",
            "./docs/*",
            "/docs/**",
            "**/docs/*.md",
            "*.md",
            "a.md",
            "~/app/*",
            "//home/*",
            "/home/*",
        ] {
            assert!(is_covered(pattern), "{pattern}");
        }
        for pattern in ["src/**", "**/app/**", "*.m", "~/docs/*", "./a.md"] {
            assert!(!is_covered(pattern), "{pattern}");
        }
    }
}
