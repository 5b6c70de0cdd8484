//! `rouse models --refresh`: making a new extract of models.dev.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;
use strum::VariantArray;

use super::{
    AgentEnv,
    catalog::{Extract, FORMAT, split_section},
    facts::{self, Facts, Prices},
    lenient::items_of,
};
use crate::{config::Thinking, http, storage};

const SOURCE: &str = "https://models.dev/api.json";
const TIMEOUT: Duration = Duration::from_secs(60);

/// Fetches the models of every provider that has a `catalog`, and returns how many there are. The earlier
/// extract stays if anything goes wrong.
pub async fn refresh_catalog(env: &AgentEnv) -> Result<usize> {
    let url = env.config.catalog_url.as_deref().unwrap_or(SOURCE);
    let fetch = async {
        http::json(http::client(url, &env.variables)?.get(url).timeout(TIMEOUT).send().await?).await
    };
    let everything = fetch.await.with_context(|| format!("cannot fetch {url}"))?;

    let mut providers: BTreeMap<String, BTreeMap<String, Facts>> = BTreeMap::new();
    for (name, start) in
        env.providers.all().filter_map(|provider| provider.section.as_deref()).map(split_section)
    {
        let models = everything[name]["models"].as_object().into_iter().flatten();
        for (id, model) in models.filter(|(id, model)| id.starts_with(start) && is_for_coding(model)) {
            providers.entry(name.to_owned()).or_default().insert(id.clone(), facts_of(model));
        }
    }
    let count = providers.values().map(BTreeMap::len).sum();
    ensure!(count > 0, "{url} lists no models");
    let (file, extract) =
        (env.config.state.catalog(), Extract { version: FORMAT, fetched: Timestamp::now(), providers });
    env.config.state.create()?;
    storage::save_json(&file, &extract).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(count)
}

fn is_for_coding(model: &Value) -> bool {
    model["tool_call"] == true
        && items_of(&model["modalities"]["output"]) == ["text"]
        && model["cost"].is_object()
        && model["status"] != "deprecated"
}

fn facts_of(model: &Value) -> Facts {
    let (limit, cost) = (&model["limit"], &model["cost"]);
    Facts {
        context: facts::size(&limit["input"]).or(facts::size(&limit["context"])),
        output: facts::size(&limit["output"]),
        levels: Some(if model["reasoning"] == true {
            levels_of(&model["reasoning_options"])
        } else {
            Vec::new()
        }),
        images: model["modalities"]["input"].as_array().map(|kinds| kinds.iter().any(|kind| kind == "image")),
        // A provider that names no price for cached tokens gives no discount on them.
        cost: Some(prices_of(
            cost,
            &Prices { cache_read: cost["input"].as_f64().unwrap_or(0.0), ..Prices::default() },
        )),
        is_ollama: false,
    }
}

/// A price that `cost` leaves out is as in `usual`.
fn prices_of(cost: &Value, usual: &Prices) -> Prices {
    let price = |name: &str, usual| cost[name].as_f64().unwrap_or(usual);
    let base = Prices {
        input: price("input", usual.input),
        output: price("output", usual.output),
        cache_read: price("cache_read", usual.cache_read),
        cache_write: price("cache_write", usual.cache_write),
        above: BTreeMap::new(),
    };
    let tiers = items_of(&cost["tiers"]).iter();
    let above = tiers.filter_map(|tier| Some((tier["tier"]["size"].as_u64()?, prices_of(tier, &base))));
    Prices { above: above.collect(), ..base }
}

/// A model that thinks takes named efforts, a budget of tokens, a switch, several of those, or none.
fn levels_of(options: &Value) -> Vec<Thinking> {
    let Some(options) = options.as_array() else { return Thinking::VARIANTS.to_vec() };
    let option = |kind: &str| options.iter().find(|option| option["type"] == kind);
    let off = option("toggle").map(|_| "none");
    match (option("effort"), option("budget_tokens"), off) {
        (Some(effort), ..) => {
            facts::levels(items_of(&effort["values"]).iter().filter_map(Value::as_str).chain(off))
        }
        (None, Some(_), _) => facts::levels(["minimal", "low", "medium", "high"].into_iter().chain(off)),
        (None, None, Some(_)) => vec![Thinking::Off, Thinking::Medium],
        (None, None, None) => Vec::new(),
    }
}
