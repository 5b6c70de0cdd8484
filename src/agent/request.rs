//! Getting one reply from the model, through whatever failures can be mended.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Agent, Surroundings, context::Context};
use crate::{
    model::{self, Endpoint, Failure, Model, Prompt, Remedy},
    protocol::{Body, Part, Reply, Retry},
};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(8);

/// Cancel it by dropping it: that ends a wait for a retry too.
pub async fn reply(
    agent: &Arc<Agent>,
    surroundings: &Surroundings,
    stop: &CancellationToken,
) -> Result<Reply> {
    let mut attempt = 0;
    loop {
        let context = Context::of(&agent.core.lock().journal);
        let failure = match ask(agent, surroundings, &context, stop).await? {
            Ok(reply) => return Ok(reply),
            Err(failure) => failure,
        };
        tracing::info!(agent = %agent.id(), "request failed: {failure}");
        agent.update(|core| core.end_live());

        let droppable = |parts: &[Part]| parts.iter().copied().find(|part| context.holds(*part));
        let part = match failure.remedy {
            Remedy::Retry { after } if attempt < surroundings.config.requests.retries => {
                attempt += 1;
                count_down(agent, attempt, after.unwrap_or_else(|| backoff(attempt)), failure.message).await;
                continue;
            }
            Remedy::Shrink => droppable(&[Part::OldImages, Part::Images]),
            Remedy::DropReasoning => droppable(&[Part::Reasoning]),
            Remedy::Retry { .. } | Remedy::AwaitReset { .. } | Remedy::None => None,
        };
        let Some(part) = part else { bail!(failure) };
        agent.update(|core| core.commit(Body::Dropped { part }))?;
    }
}

/// The outer error is one of set-up, which no retry mends.
async fn ask(
    agent: &Arc<Agent>,
    Surroundings { env, config }: &Surroundings,
    context: &Context,
    stop: &CancellationToken,
) -> Result<Result<Reply, Failure>> {
    let settings = agent.settings();
    let endpoint = Endpoint::open(Model::find(config, &settings.model)?, config, env).await?;
    let system = agent.core.lock().instructions.clone().unwrap_or_default();
    let tools = agent.tools();
    let prompt = Prompt {
        system: &system,
        tools: &tools.iter().map(|tool| tool.spec()).collect::<Vec<_>>(),
        exchanges: &context.exchanges(&settings.model),
        thinking: endpoint.model.thinking(settings.thinking),
        cache_key: agent.id().as_str(),
    };
    let mut on_delta = |channel, piece: &str| {
        let mut core = agent.core.lock();
        if !piece.is_empty() && !stop.is_cancelled() {
            core.extend_live(channel, piece);
        }
    };
    Ok(model::stream(&endpoint, &prompt, &mut on_delta).await)
}

fn backoff(attempt: u32) -> Duration {
    FIRST_DELAY
        .saturating_mul(1 << (attempt - 1).min(16))
        .min(LONGEST_DELAY)
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Waits out the delay, unless the user picks another model meanwhile.
async fn count_down(agent: &Arc<Agent>, attempt: u32, delay: Duration, reason: String) {
    let at = (Timestamp::now().as_duration().as_secs_f64() + delay.as_secs_f64()).ceil() as i64;
    let model = agent.update(|core| {
        core.retry = Some(Retry { at, attempt, reason });
        core.settings.model.clone()
    });
    let _ = tokio::time::timeout(delay, agent.until(|core| core.settings.model != model)).await;
    agent.update(|core| core.retry = None);
}
