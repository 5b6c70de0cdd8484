//! What a server or the catalog says about one model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{config::Thinking, journal::Usage};

/// `None` stands for a fact that is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The most tokens that a request may hold.
    pub context: Option<u64>,
    pub output: Option<u64>,
    /// The thinking levels that the model takes, from least to most. Empty if it takes none.
    pub levels: Option<Vec<Thinking>>,
    pub images: Option<bool>,
    pub cost: Option<Prices>,
    /// True if the server is Ollama, which cuts a prompt that is too long and reports success.
    #[serde(skip)]
    pub is_ollama: bool,
}

/// Dollars per million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// The prices of a whole request whose prompt is over so many tokens.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub above: BTreeMap<u64, Prices>,
}

impl Facts {
    /// These facts, with those that are not known taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            context: self.context.or(other.context),
            output: self.output.or(other.output),
            levels: self.levels.or(other.levels),
            images: self.images.or(other.images),
            cost: self.cost.or(other.cost),
            is_ollama: self.is_ollama || other.is_ollama,
        }
    }
}

impl Prices {
    /// The prices that apply to a request with this usage.
    pub fn tier(&self, usage: &Usage) -> &Self {
        let prompt = usage.input + usage.cache_read + usage.cache_write;
        self.above.range(..prompt).next_back().map_or(self, |(_, prices)| prices)
    }

    pub fn of(&self, usage: &Usage) -> f64 {
        let priced = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write.max(self.input)),
        ];
        priced.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// A number of tokens. Servers write zero for a size that they do not know.
pub fn size(value: &Value) -> Option<u64> {
    value.as_f64().filter(|tokens| *tokens >= 1.0).map(|tokens| tokens as u64)
}

/// The thinking levels among the names that a server gives them. Other names, such as `ultra`, are left out.
pub fn levels<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Thinking> {
    let level = |name: &str| if name == "none" { Some(Thinking::Off) } else { name.parse().ok() };
    let mut levels: Vec<Thinking> = names.into_iter().filter_map(level).collect();
    levels.sort();
    levels.dedup();
    levels
}
