//! The system prompt.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::Mode;
use crate::{
    aliases,
    journal::{Attachment, Header},
    library::{self, Preset, Skill},
    provider::AgentEnv,
    text,
};

const BASE: &str = "\
You are rouse, a coding agent that works beside the user's Neovim.
- Read code before you change it, follow its conventions, and check your work by running it.
- Prefer read, grep, find and ls to their shell equivalents, and edits to rewriting a file. Make several \
calls in one reply; those that depend on each other run in order.
- Slow commands and child agents go on in the background. Never poll or sleep for them: say what is under way \
and end your turn, and a <notice> will wake you when they end. A notice is from rouse, not from the user.
- Be brief, write markdown, and cite code as path:line.";

pub const MCP_HEADING: &str = "Servers for the mcp tool: ";

/// A directory's instructions come from the first of these files that exists, in any letter case.
const INSTRUCTION_FILES: [&str; 3] = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];
const LARGEST_FILE: usize = 100_000;

pub struct SystemPrompt {
    pub text: String,
    /// What the user should hear about the instruction files.
    pub warnings: Vec<String>,
}

pub fn build(header: &Header, agent_env: &AgentEnv, mode: Mode) -> SystemPrompt {
    let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date();
    let place =
        format!("Working directory: {} ({}). Date: {today}.", header.cwd.display(), std::env::consts::OS);
    let mut sections = vec![BASE.to_owned(), place, mode.describe()];

    let config = &agent_env.config;
    if header.worktree().is_some() {
        sections.push(format!(
            "That is a git worktree of {}, with the user's uncommitted changes but without most ignored files. \
             Change files only there. Do not stash or reset, and commit only if asked: rouse commits the rest, \
             including your edits to the user's uncommitted files, which git there passes over.",
            header.project.display()
        ));
    }
    if header.child.is_none() {
        sections.push(format!(
            "To extend rouse, as with a tool, command, key or statusline segment, first read {}. Its other \
             manuals lie beside that, and its settings in {}.",
            config.state.manuals().join("rouse-extensions.txt").display(),
            config.dir.display()
        ));
    }
    let servers: Vec<&str> = config.mcp.usable().map(|server| server.name.as_str()).collect();
    if !servers.is_empty()
        && header.child.as_ref().is_none_or(|child| child.tools.iter().any(|it| it == aliases::MCP))
    {
        sections.push(format!("{MCP_HEADING}{}.", servers.join(", ")));
    }
    let skills = Skill::listing(config);
    if !skills.is_empty() {
        sections.push(format!(
            "Skills. When one fits the task, read its file first; paths in it are relative to it.{skills}"
        ));
    }

    let presets = if header.child.is_none() { Preset::listing(config) } else { String::new() };
    if !presets.is_empty() {
        sections.push(format!("Presets for a child's `agent`:{presets}"));
    }

    // A worktree lacks the project's ignored files and the folders above it, so the project's own are read.
    let cwd = header.cwd_in_project();
    let mut dirs: Vec<&Path> = cwd.ancestors().chain([config.dir.as_path()]).collect();
    dirs.reverse();
    let mut warnings = Vec::new();
    sections.extend(dirs.into_iter().filter_map(|dir| instructions_in(dir, &mut warnings)));
    sections.extend(header.child.as_ref().and_then(|child| child.system_prompt.clone()));
    SystemPrompt { text: sections.join("\n\n"), warnings }
}

/// A directory's instructions, under a heading that names their file.
pub fn instructions_in(dir: &Path, warnings: &mut Vec<String>) -> Option<String> {
    let file = instruction_file(dir, warnings)?;
    let (body, is_intact) = text::read_checked(&file).unwrap_or_else(|error| {
        warnings.push(format!("Skipped {}: {error}", file.display()));
        (format!("(It cannot be read: {error})"), true)
    });
    warnings.extend((!is_intact).then(|| text::not_unicode(&file)));
    let cut = if body.len() > LARGEST_FILE { "\n[Cut here; read the file for the rest.]" } else { "" };
    Some(format!("# Instructions from {}\n\n{}{cut}", file.display(), text::head(&body, LARGEST_FILE).trim()))
}

fn instruction_file(dir: &Path, warnings: &mut Vec<String>) -> Option<PathBuf> {
    let mut names: Vec<_> = fs::read_dir(dir).ok()?.flatten().map(|file| file.file_name()).collect();
    names.sort();
    let candidates = INSTRUCTION_FILES
        .iter()
        .flat_map(|wanted| names.iter().filter(move |name| name.eq_ignore_ascii_case(wanted)));
    candidates.map(|name| dir.join(name)).filter(|file| file.is_file()).find(|file| {
        let checked = library::check_link(file);
        checked.map_err(|error| warnings.push(format!("Skipped {}: {error}", file.display()))).is_ok()
    })
}

/// An attachment for each of a child's tasks. Its label is empty, so transcripts leave it out.
pub fn child_reminder() -> Attachment {
    let text = "Do all of this work yourself, even where a skill or instruction says to delegate; your last message is your whole answer.";
    Attachment { label: String::new(), text: text.to_owned(), image: None, seen: None }
}
