//! The models that the user can pick from: the catalog's models, and the models that each provider lists.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::Value;

use super::{Access, AgentEnv, Endpoint, Model, Provider, client, known_models, wire::items_of};
use crate::rpc::Offer;

const LISTING_TIMEOUT: Duration = Duration::from_secs(5);
/// Words in the ids of models that cannot hold a conversation.
const NOT_FOR_CHAT: &[&str] =
    &["embed", "whisper", "tts", "dall-e", "moderation", "transcribe", "realtime", "image", "audio"];

/// The models of every provider that is set up, and an error message for each provider that could not be
/// asked.
pub async fn offers(env: &AgentEnv) -> (Vec<Offer>, Vec<String>) {
    let in_use = env.default_model().and_then(|name| env.model(&name)).ok();
    let is_set_up = |provider: &&Provider| {
        let is_in_use = in_use.as_ref().is_some_and(|model| model.provider.name == provider.name);
        let is_wanted = provider.default_model.is_some() || provider.is_configured || is_in_use;
        is_wanted && Model::new(provider, "-").check_key(&env.variables).is_ok()
    };
    let providers: Vec<&Provider> = env.providers.all().iter().filter(is_set_up).collect();
    let listed = join_all(providers.iter().map(|provider| own_list(provider, env))).await;

    let (mut offers, mut problems) = (Vec::<Offer>::new(), Vec::new());
    for (provider, listed) in providers.iter().zip(listed) {
        match listed {
            Ok(listed) => offers.extend(listed),
            Err(error) => problems.push(format!("{}: {error:#}", provider.name)),
        }
        let catalogued =
            known_models().filter_map(|name| name.strip_prefix(&provider.name)?.strip_prefix('/'));
        offers.extend(catalogued.map(|id| offer(Model::new(provider, id), &Value::Null)));
    }
    offers.extend(in_use.map(|model| offer(model, &Value::Null)));
    offers.sort_by(|a, b| a.model.cmp(&b.model));
    offers.dedup_by(|a, b| a.model == b.model);
    (offers, problems)
}

/// The models that the provider itself lists.
pub async fn own_list(provider: &Provider, env: &AgentEnv) -> Result<Vec<Offer>> {
    if provider.access == Access::Managed {
        return Ok(Vec::new());
    }
    let endpoint = Endpoint::open(Model::new(provider, "-"), env, None).await?;
    let response = client::get(&endpoint, "models")?
        .timeout(LISTING_TIMEOUT)
        .send()
        .await
        .context("cannot list its models")?;
    ensure!(response.status().is_success(), "listing its models gave {}", response.status());
    let body: Value = response.json().await.context("its list of models is not JSON")?;
    let entries = items_of(body.get("data").unwrap_or(&body["models"])).iter().filter_map(|entry| {
        let id = entry["id"].as_str().or(entry["slug"].as_str())?.trim_start_matches("models/");
        NOT_FOR_CHAT.iter().all(|word| !id.contains(word)).then(|| offer(Model::new(provider, id), entry))
    });
    Ok(entries.collect())
}

/// Describes a model from its `entry` in the provider's list. The catalog supplies what the entry lacks.
fn offer(model: Model, entry: &Value) -> Offer {
    let price = |field: &str| {
        entry["pricing"][field]
            .as_str()?
            .parse::<f64>()
            .ok()
            .filter(|price| *price >= 0.0)
            .map(|price| price * 1e6)
    };
    Offer {
        context: entry["max_input_tokens"]
            .as_u64()
            .or(entry["context_length"].as_u64())
            .or(model.context_window()),
        input: price("prompt").or(model.prices().map(|prices| prices.input)),
        output: price("completion").or(model.prices().map(|prices| prices.output)),
        model: model.name,
    }
}
