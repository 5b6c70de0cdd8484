//! One streamed request over HTTP.

use std::{num::NonZeroUsize, sync::OnceLock, time::Duration};

use reqwest::{Client, RequestBuilder, redirect};
use sse_core::{SseDecoder, SseEvent};
use tokio::time::timeout;

use super::{Decoded, Decoder, Endpoint, Failure, OnDelta, Prompt, Remedy, chat, messages, responses};
use crate::{config::Api, protocol::Reply, text};

const LARGEST_EVENT: NonZeroUsize = NonZeroUsize::new(32 << 20).unwrap();
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Asks the model once. Nothing of a reply is returned unless all of it arrived.
pub async fn stream(
    endpoint: &Endpoint,
    prompt: &Prompt<'_>,
    on_delta: OnDelta<'_>,
) -> Result<Reply, Failure> {
    let model = &endpoint.model;
    let (request, decoder) = prepare(endpoint, prompt)?;
    let Decoded { blocks, native, mut usage, stop } = exchange(endpoint, request, decoder, on_delta).await?;
    if let Some(facts) = model.facts.filter(|_| usage.cost == 0.0) {
        usage.cost = facts.cost.of(&usage);
    }
    Ok(Reply { model: model.name.clone(), blocks, native, usage, stop })
}

fn prepare(endpoint: &Endpoint, prompt: &Prompt) -> Result<(RequestBuilder, Box<dyn Decoder>), Failure> {
    let Endpoint { model, key, .. } = endpoint;
    let base = &model.provider.base_url;
    let http = http_client(base)?;
    let with_bearer = |path| match key {
        Some(key) => http.post(format!("{base}/{path}")).bearer_auth(key),
        None => http.post(format!("{base}/{path}")),
    };
    Ok(match model.provider.api {
        Api::Chat => (
            with_bearer("chat/completions").json(&chat::body(model, prompt)),
            Box::new(chat::Stream::default()),
        ),
        Api::Responses => (
            with_bearer("responses").json(&responses::body(model, prompt)),
            Box::new(responses::Stream::default()),
        ),
        Api::Messages => {
            // Anthropic's own clients take a base without the version, so people write both.
            let url = format!("{}/v1/messages", base.trim_end_matches("/v1"));
            (messages::request(http.post(url), endpoint, prompt), Box::new(messages::Stream::default()))
        }
    })
}

async fn exchange(
    endpoint: &Endpoint,
    request: RequestBuilder,
    mut decoder: Box<dyn Decoder>,
    on_delta: OnDelta<'_>,
) -> Result<Decoded, Failure> {
    let patience = endpoint.idle_timeout;
    let silent = |_| Failure::transient(format!("the model was silent for {}", text::duration(patience)));
    let mut response = timeout(patience, request.send()).await.map_err(silent)?.map_err(transport)?;
    if !response.status().is_success() {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = timeout(patience, response.text()).await.map_err(silent)?.unwrap_or_default();
        let mut failure = Failure::from_response(status, &headers, &body);
        if let (401, Some(variable)) = (status, &endpoint.model.provider.key_variable) {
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
                Ok(event) => decoder.event(event, on_delta)?,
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

/// A shared client. Reading the system's certificates is slow, so plain HTTP goes without.
fn http_client(url: &str) -> Result<&'static Client, Failure> {
    static SECURE: OnceLock<Client> = OnceLock::new();
    static PLAIN: OnceLock<Client> = OnceLock::new();
    let secure = url.starts_with("https:");
    let cell = if secure { &SECURE } else { &PLAIN };
    if let Some(client) = cell.get() {
        return Ok(client);
    }
    let builder = Client::builder()
        .user_agent(concat!("rouse/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would carry the key to another host.
        .redirect(redirect::Policy::none());
    let client = if secure { builder } else { builder.tls_certs_only([]) }.build().map_err(transport)?;
    Ok(cell.get_or_init(|| client))
}

fn transport(error: reqwest::Error) -> Failure {
    let hopeless = error.is_builder();
    let message = format!("{:#}", anyhow::Error::from(error));
    if hopeless { fatal(message) } else { Failure::transient(message) }
}

fn fatal(message: String) -> Failure {
    Failure { message, remedy: Remedy::None }
}
