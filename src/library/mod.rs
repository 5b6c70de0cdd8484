//! The extensions, skills, prompts and presets that the user and trusted projects provide.

mod frontmatter;
mod preset;
mod search;
mod skill;
mod template;
pub mod trust;

pub use preset::Preset;
pub use search::{extensions, untrusted_note};
pub use skill::Skill;
pub use template::Template;

use crate::config::Config;

/// A warning for each skill, prompt and preset that cannot be used.
pub fn broken_files(config: &Config) -> Vec<String> {
    let skills = Skill::all(config).into_iter().filter_map(Result::err);
    let templates = Template::all(config).into_iter().filter_map(Result::err);
    let presets = Preset::all(config).into_iter().filter_map(Result::err);
    skills.chain(templates).chain(presets).map(|error| format!("Skipped {error:#}")).collect()
}
