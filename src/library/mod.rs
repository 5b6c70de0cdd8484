//! The extensions, skills, prompts and presets that the user and trusted projects provide.
//!
//! Files that were written for Claude Code, Codex, opencode or Pi are read as they are, and where they are.

mod collection;
mod frontmatter;
mod listing;
mod package;
mod placeholders;
mod preset;
mod restriction;
mod search;
mod skill;
mod template;
pub mod trust;
mod walk;

pub use collection::check_link;
pub use package::Contents;
pub use preset::Preset;
pub use search::{extensions, packages, packages_dir, searched, sources_of_code, untrusted_note};
pub use skill::Skill;
pub use template::Template;

use crate::config::Config;

/// Further problems are only counted, because a wrong folder can hold thousands.
const MOST_PROBLEMS: usize = 20;

/// A warning for each skill, prompt, preset and MCP server that cannot be used as it is.
pub fn problems(config: &Config) -> Vec<String> {
    let mut problems = Skill::all(config).problems;
    problems.extend(Template::all(config).problems);
    problems.extend(Preset::all(config).problems);
    problems.extend(config.mcp.problems());
    if problems.len() > MOST_PROBLEMS {
        let more = problems.split_off(MOST_PROBLEMS).len();
        problems.push(format!("{more} more files have problems, and are named once these are mended."));
    }
    problems
}
