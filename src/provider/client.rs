//! One request for a reply, over HTTP.

use std::time::Instant;

use futures::{FutureExt, future::pending};
use reqwest::{
    Method,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};

use super::{
    Endpoint, Failure, OnDelta, OnReport, Prompt, Remedy, Report,
    quirks::Negotiation,
    response, wire,
    wire::{Body, Decoded, Draft, Encoding},
};
use crate::{config::Environment, http, journal::Reply};

/// Asks the model for a reply, which is returned only if the whole of it arrived.
///
/// A request that is refused for something that it can do without is sent again without that. Any other failure
/// is left to the caller. `encoding` is what earlier requests have encoded of this conversation, and may be empty.
pub async fn stream(
    endpoint: &Endpoint,
    prompt: &Prompt<'_>,
    encoding: &mut Encoding,
    on_delta: OnDelta<'_>,
    on_report: OnReport<'_>,
) -> Result<Reply, Failure> {
    let model = &endpoint.model;
    let mut negotiation = Negotiation::begin(model, prompt, &endpoint.state);
    let Decoded { blocks, native, spent, stop } = loop {
        tracing::debug!(
            model = model.name,
            api = ?model.provider.api,
            parts = prompt.conversation.parts(),
            tools = prompt.tools.len(),
            "sending a model request"
        );
        let mut has_begun = false;
        let mut on_delta = |channel, piece: &str| {
            has_begun |= !piece.is_empty();
            on_delta(channel, piece);
        };
        match attempt(endpoint, &negotiation.request(), encoding, &mut on_delta, on_report).await {
            Ok(decoded) => break decoded,
            Err(failure) if has_begun || !negotiation.concede(&failure) => return Err(failure),
            Err(_) => {}
        }
    };
    if endpoint.remembers_refusals {
        negotiation.conclude().into_iter().map(Report::Adapted).for_each(on_report);
    }
    Ok(Reply { model: model.name.clone(), blocks, native, usage: spent.priced(model), stop })
}

async fn attempt(
    endpoint: &Endpoint,
    draft: &Draft<'_>,
    encoding: &mut Encoding,
    on_delta: OnDelta<'_>,
    on_report: OnReport<'_>,
) -> Result<Decoded, Failure> {
    let (model, started, encoded) = (&endpoint.model, Instant::now(), wire::encode(draft));
    let (Body { length, pieces }, feed) = encoding.body(draft, &encoded);
    let mut request = (endpoint.request(Method::POST, &encoded.path))
        .header(CONTENT_LENGTH, length)
        .body(reqwest::Body::wrap_stream(pieces));
    if !model.provider.headers.contains_key(CONTENT_TYPE) {
        request = request.header(CONTENT_TYPE, "application/json");
    }
    if let Some(beta) = encoded.beta {
        request = request.header("anthropic-beta", beta);
    }
    // The tools' schemas take far more room as values than as bytes, and a reply can be minutes away.
    let is_streamed = encoded.is_streamed();
    drop(encoded);
    let exchange = async {
        match response::send(endpoint, request, is_streamed).await {
            Ok(head) => {
                (Some(head.status().as_u16()), response::read(endpoint, head, on_delta, on_report).await)
            }
            Err(failure) => (None, Err(failure)),
        }
    };
    // A server may answer before it has read the whole request.
    let (status, decoded) = tokio::select! {
        ended = exchange => ended,
        never = feed.then(|()| pending()) => never,
    };
    let elapsed = started.elapsed();
    match decoded {
        Ok(decoded) => {
            let (stop, usage) = (decoded.stop, decoded.spent.usage);
            tracing::debug!(model = model.name, ?stop, ?usage, ?elapsed, "the model replied");
            Ok(decoded)
        }
        Err(mut failure) => {
            // The failure's message is not logged, because it can quote the URL or the conversation.
            tracing::debug!(model = model.name, status, remedy = ?failure.remedy, ?elapsed, "the model request failed");
            if failure.remedy == Remedy::Reauthorize {
                failure.message += &format!(" (check {})", endpoint.key_source());
            }
            Err(Failure { message: endpoint.redact(failure.message), ..failure })
        }
    }
}

/// Whether the llama-server at `url` has loaded its model.
pub async fn is_healthy(url: &str) -> bool {
    let Ok(http) = http::client(url, &Environment::default()) else { return false };
    http.get(format!("{url}/health"))
        .timeout(http::CONNECT_TIMEOUT)
        .send()
        .await
        .is_ok_and(|response| response.status().is_success())
}
