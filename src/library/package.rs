//! What a package holds. Finding that out runs none of its code.

use std::path::{Path, PathBuf};

use super::{
    collection::{Collection, Item},
    preset::Preset,
    search,
    skill::Skill,
    template::Template,
};
use crate::config::Config;

pub struct Contents {
    pub extensions: Vec<PathBuf>,
    pub skills: Vec<String>,
    pub prompts: Vec<String>,
    pub presets: Vec<String>,
}

impl Contents {
    pub fn of(package: &Path, config: &Config) -> Self {
        fn names<T: Item>(package: &Path, config: &Config) -> Vec<String> {
            Collection::<T>::load_from(config, T::KIND.in_package(package)).names()
        }
        Self {
            extensions: search::extensions_in_package(package),
            skills: names::<Skill>(package, config),
            prompts: names::<Template>(package, config),
            presets: names::<Preset>(package, config),
        }
    }
}
