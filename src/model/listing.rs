//! The models that the user can pick from: the catalog's, and those that each provider lists.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde::Serialize;
use serde_json::Value;

use super::{Endpoint, Model, client, items_of, known_models};
use crate::{
    config::{Config, Dialect, WELL_KNOWN},
    protocol::Environment,
};

const PATIENCE: Duration = Duration::from_secs(5);
/// Words in the ids of models that cannot hold a conversation.
const NOT_FOR_CHAT: &[&str] =
    &["embed", "whisper", "tts", "dall-e", "moderation", "transcribe", "realtime", "image", "audio"];

#[derive(Debug, Serialize)]
pub struct Offer {
    /// `provider/model`.
    pub model: String,
    pub context: Option<u64>,
    /// Dollars per million tokens.
    pub input: Option<f64>,
    pub output: Option<f64>,
}

/// The models of every provider that is set up, and why some providers could not be asked.
pub async fn offers(config: &Config, env: &Environment) -> (Vec<Offer>, Vec<String>) {
    let in_use = super::default_model(config, env).unwrap_or_default();
    let is_set_up = |name: &&str| {
        let is_local = WELL_KNOWN.iter().any(|known| known.name == *name && known.default_model.is_none());
        let wanted = !is_local || config.has_table(name) || in_use.split('/').next() == Some(name);
        wanted && Model::find(config, &format!("{name}/-")).is_ok_and(|model| model.check_key(env).is_ok())
    };
    let providers: Vec<&str> = config.provider_names().into_iter().filter(is_set_up).collect();
    let listed = join_all(providers.iter().map(|provider| own_list(provider, config, env))).await;

    let (mut offers, mut problems) = (Vec::<Offer>::new(), Vec::new());
    for (provider, listed) in providers.iter().zip(listed) {
        let listed =
            listed.map_err(|error| problems.push(format!("{provider}: {error:#}"))).unwrap_or_default();
        let catalogued = known_models().filter(|name| name.split('/').next() == Some(provider));
        let from_catalog = catalogued.filter_map(|name| offer(config, name, &Value::Null));
        offers.extend(listed.into_iter().chain(from_catalog));
    }
    offers.extend(offer(config, &in_use, &Value::Null));
    offers.sort_by(|a, b| a.model.cmp(&b.model));
    offers.dedup_by(|a, b| a.model == b.model);
    (offers, problems)
}

pub async fn own_list(provider: &str, config: &Config, env: &Environment) -> Result<Vec<Offer>> {
    let model = Model::find(config, &format!("{provider}/-"))?;
    if model.provider.dialect == Dialect::Local {
        return Ok(Vec::new());
    }
    let endpoint = Endpoint::open(model, config, env, None).await?;
    let response =
        client::get(&endpoint, "models")?.timeout(PATIENCE).send().await.context("cannot list its models")?;
    ensure!(response.status().is_success(), "listing its models gave {}", response.status());
    let body: Value = response.json().await.context("its list of models is not JSON")?;
    let entries = items_of(body.get("data").unwrap_or(&body["models"])).iter().filter_map(|entry| {
        let id = entry["id"].as_str().or(entry["slug"].as_str())?.trim_start_matches("models/");
        NOT_FOR_CHAT
            .iter()
            .all(|word| !id.contains(word))
            .then(|| offer(config, &format!("{provider}/{id}"), entry))?
    });
    Ok(entries.collect())
}

/// What the provider's `entry` says, else what the catalog does.
fn offer(config: &Config, name: &str, entry: &Value) -> Option<Offer> {
    let model = Model::find(config, name).ok()?;
    let price = |field: &str| {
        entry["pricing"][field]
            .as_str()?
            .parse::<f64>()
            .ok()
            .filter(|price| *price >= 0.0)
            .map(|price| price * 1e6)
    };
    Some(Offer {
        context: entry["max_input_tokens"]
            .as_u64()
            .or(entry["context_length"].as_u64())
            .or(model.context_window()),
        input: price("prompt").or(model.prices().map(|prices| prices.input)),
        output: price("completion").or(model.prices().map(|prices| prices.output)),
        model: model.name,
    })
}
