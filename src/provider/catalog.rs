//! The extract of models.dev that is bundled, and the newer one that the user may have fetched.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{facts::Facts, generation::bare_id};
use crate::storage;

pub const FORMAT: u32 = 1;
/// The makers whose models nobody else can run, so that they are alike behind any gateway.
const CLOSED_MAKERS: [&str; 3] = ["anthropic", "openai", "google"];

static BUNDLED: LazyLock<Extract> =
    LazyLock::new(|| serde_json::from_str(include_str!("catalog.json")).expect("a test parses the catalog"));

/// The content of a `catalog.json`.
#[derive(Serialize, Deserialize)]
pub struct Extract {
    pub version: u32,
    pub fetched: Timestamp,
    /// Models by their ids, under their provider's name at models.dev.
    pub providers: BTreeMap<String, BTreeMap<String, Facts>>,
}

#[derive(Clone, Default)]
pub struct Catalog {
    refreshed: Option<Arc<Extract>>,
    /// The answers of [`Self::find_at_maker`]. It goes through every id of the makers for a model that is not
    /// theirs, and is asked whenever an agent's row changes.
    at_maker: Arc<Mutex<HashMap<String, Option<Facts>>>>,
}

impl Catalog {
    /// Includes the extract in `file`, if there is one. The file is parsed again only once it has changed.
    pub fn load(file: &Path) -> Self {
        static LAST: Mutex<Option<(PathBuf, SystemTime, Catalog)>> = Mutex::new(None);
        let Ok(modified) = file.metadata().and_then(|file| file.modified()) else { return Self::default() };
        let mut last = LAST.lock();
        last.take_if(|(path, time, _)| path != file || *time != modified);
        let (.., catalog) = last.get_or_insert_with(|| {
            let extract = storage::load_existing(file, FORMAT)
                .inspect_err(|error| tracing::warn!("only the bundled catalog is used: {error}"));
            (file.to_owned(), modified, Self { refreshed: extract.ok().map(Arc::new), ..Self::default() })
        });
        catalog.clone()
    }

    /// A model of the provider whose `catalog` setting is `section`, also under a gateway's spelling of its id.
    pub fn find(&self, section: &str, id: &str) -> Option<&Facts> {
        let (provider, _) = split_section(section);
        let models = || self.extracts().filter_map(|extract| extract.providers.get(provider));
        let plain =
            |id| bare_id(id).bytes().map(|byte| if byte == b'.' { b'-' } else { byte.to_ascii_lowercase() });
        let wanted = plain(id);
        let respelled = || models().flatten().find(|(known, _)| plain(known).eq(wanted.clone()));
        models().find_map(|models| models.get(id)).or_else(|| Some(respelled()?.1))
    }

    /// What a model's maker says of it, without the prices, which are each provider's own.
    pub fn find_at_maker(&self, id: &str) -> Option<Facts> {
        let find = || {
            let facts = CLOSED_MAKERS.iter().find_map(|maker| self.find(maker, id))?;
            Some(Facts { cost: None, ..facts.clone() })
        };
        self.at_maker.lock().entry(id.to_owned()).or_insert_with(find).clone()
    }

    pub fn ids(&self, section: &str) -> BTreeSet<&str> {
        let (provider, start) = split_section(section);
        let models = self.extracts().filter_map(|extract| extract.providers.get(provider)).flatten();
        models.map(|(id, _)| id.as_str()).filter(|id| id.starts_with(start)).collect()
    }

    /// The newer comes first. That is the bundled one once rouse has been updated.
    fn extracts(&self) -> impl Iterator<Item = &Extract> {
        let mut extracts = [self.refreshed.as_deref(), Some(&*BUNDLED)];
        extracts.sort_by_key(|extract| std::cmp::Reverse(extract.map(|extract| extract.fetched)));
        extracts.into_iter().flatten()
    }
}

/// Splits a `catalog` setting into a provider at models.dev and the start of the ids that apply.
pub fn split_section(section: &str) -> (&str, &str) {
    section.split_once('/').unwrap_or((section, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_under_its_own_provider_in_any_spelling() {
        let catalog = Catalog::default();
        let price = |section, id| Some(catalog.find(section, id)?.cost.as_ref()?.input);
        assert_eq!(price("groq", "openai/gpt-oss-120b"), Some(0.15));
        assert_eq!(price("cerebras", "gpt-oss-120b"), Some(0.35));
        assert_eq!(price("anthropic", "gpt-oss-120b"), None);
        assert_eq!(price("amazon-bedrock/anthropic.", "global.anthropic.claude-opus-5-5"), Some(4.0));
        assert_eq!(price("google-vertex/gemini", "google/gemini-3.8-flash"), Some(0.75));

        let at_maker = catalog.find_at_maker("anthropic/Claude-Opus-5.5").unwrap();
        assert_eq!((at_maker.context, at_maker.cost), (Some(1_000_000), None));
        assert_eq!(catalog.find_at_maker("deepseek-v4-pro"), None);
    }
}
