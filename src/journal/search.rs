//! Web searches that a provider ran for its model, in the middle of a reply.

use serde::{Deserialize, Serialize};

/// What such a search is called among an agent's tools.
pub const WEB_SEARCH: &str = "web_search";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WebSearch {
    pub id: String,
    /// The words that were sought, or the page that was opened. Empty if an earlier reply began the search.
    pub query: String,
    pub found: Vec<Source>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub url: String,
    pub title: String,
}
