//! One streamed request over HTTP.

use std::{num::NonZeroUsize, time::Duration};

use reqwest::{Method, RequestBuilder};
use sse_core::{SseDecoder, SseEvent};
use tokio::time::timeout;

use super::{
    Endpoint, Failure, OnDelta, Prompt, Remedy,
    usage::replies,
    wire::{Decoded, Decoder, chat, messages, responses},
};
use crate::{config::Api, http, journal::Reply, rpc::Limits, text};

const LARGEST_EVENT: NonZeroUsize = NonZeroUsize::new(32 << 20).unwrap();

/// Asks the model once. Nothing of a reply is returned unless all of it arrived.
pub async fn stream(
    endpoint: &Endpoint,
    prompt: &Prompt<'_>,
    on_delta: OnDelta<'_>,
    on_limits: &(dyn Fn(Limits) + Sync),
) -> Result<Reply, Failure> {
    let model = &endpoint.model;
    let (request, decoder) = prepare(endpoint, prompt)?;
    let Decoded { blocks, native, mut usage, stop } =
        exchange(endpoint, request, decoder, on_delta, on_limits)
            .await
            .map_err(|failure| redacted(failure, endpoint))?;
    if let Some(prices) = model.prices().filter(|_| usage.cost == 0.0) {
        usage.cost = prices.of(&usage);
    }
    Ok(Reply { model: model.name.clone(), blocks, native, usage, stop })
}

/// Some servers quote the key that they reject, and failures go into journals.
fn redacted(failure: Failure, endpoint: &Endpoint) -> Failure {
    match endpoint.key.as_ref().filter(|key| key.len() >= 8) {
        Some(key) => Failure { message: failure.message.replace(key, "[key]"), ..failure },
        None => failure,
    }
}

fn prepare(endpoint: &Endpoint, prompt: &Prompt) -> Result<(RequestBuilder, Box<dyn Decoder>), Failure> {
    let model = &endpoint.model;
    let post = |path| authorised(endpoint, Method::POST, path);
    Ok(match model.provider.api {
        Api::Chat => {
            (post("chat/completions")?.json(&chat::body(model, prompt)), Box::new(chat::Stream::default()))
        }
        Api::Responses => {
            (post("responses")?.json(&responses::body(model, prompt)), Box::new(responses::Stream::default()))
        }
        Api::Messages => {
            (messages::request(post("messages")?, model, prompt), Box::new(messages::Stream::default()))
        }
    })
}

pub(super) fn get(endpoint: &Endpoint, path: &str) -> Result<RequestBuilder, Failure> {
    authorised(endpoint, Method::GET, path)
}

fn authorised(
    Endpoint { model, key, .. }: &Endpoint,
    method: Method,
    path: &str,
) -> Result<RequestBuilder, Failure> {
    let base = &model.provider.base_url;
    let http = http::client(base).map_err(transport)?;
    if model.provider.api != Api::Messages {
        return Ok(key
            .iter()
            .fold(http.request(method, format!("{base}/{path}")), RequestBuilder::bearer_auth));
    }
    // Anthropic's own clients take a base without the version, so people write both.
    let request = http.request(method, format!("{}/v1/{path}", base.trim_end_matches("/v1")));
    Ok(key
        .iter()
        .fold(request, |request, key| request.header("x-api-key", key))
        .header("anthropic-version", "2023-06-01"))
}

/// Whether the llama-server at `url` has loaded its model.
pub async fn is_healthy(url: &str) -> bool {
    let Ok(http) = http::client(url) else { return false };
    http.get(format!("{url}/health"))
        .timeout(http::CONNECT_TIMEOUT)
        .send()
        .await
        .is_ok_and(|response| response.status().is_success())
}

async fn exchange(
    endpoint: &Endpoint,
    request: RequestBuilder,
    mut decoder: Box<dyn Decoder>,
    on_delta: OnDelta<'_>,
    on_limits: &(dyn Fn(Limits) + Sync),
) -> Result<Decoded, Failure> {
    let patience = endpoint.idle_timeout;
    let silent = |_| Failure::transient(format!("the model was silent for {}", text::duration(patience)));
    let mut response = timeout(patience, request.send()).await.map_err(silent)?.map_err(transport)?;
    replies::from_headers(&endpoint.model.provider.name, response.headers()).for_each(on_limits);
    if !response.status().is_success() {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = timeout(patience, response.text()).await.map_err(silent)?.unwrap_or_default();
        let mut failure = Failure::from_response(status, &headers, &body);
        if let (401, Some(variable)) = (status, &endpoint.model.provider.api_key_env) {
            failure.message += &format!(" (check {variable})");
        }
        return Err(failure);
    }

    let mut events = SseDecoder::with_limit(LARGEST_EVENT);
    while let Some(mut chunk) =
        timeout(patience, response.chunk()).await.map_err(silent)?.map_err(transport)?
    {
        while let Some(event) = events.next(&mut chunk) {
            let event = event.map_err(|_| fatal("the provider sent a stream event of over 32 MiB".into()))?;
            let SseEvent::Message(message) = event else { continue };
            let last = match serde_json::from_str(&message.data) {
                Ok(event) => {
                    replies::from_event(&event).into_iter().for_each(on_limits);
                    decoder.event(event, on_delta)?
                }
                Err(_) if message.data.trim().is_empty() => false,
                Err(_) if message.data.trim() == "[DONE]" => true,
                Err(error) => return Err(Failure::transient(format!("the stream is not JSON: {error}"))),
            };
            if last {
                // The connection is reused only once its body has been read to the end.
                tokio::spawn(timeout(Duration::from_secs(5), response.bytes()));
                return decoder.finish();
            }
        }
    }
    decoder.finish()
}

fn transport(error: reqwest::Error) -> Failure {
    let hopeless = error.is_builder();
    let message = format!("{:#}", anyhow::Error::from(error));
    if hopeless { fatal(message) } else { Failure::transient(message) }
}

fn fatal(message: String) -> Failure {
    Failure { message, remedy: Remedy::None }
}
