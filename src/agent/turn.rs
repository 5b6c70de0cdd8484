//! The agent's loop: deliver the inbox, ask the model, run its calls, and repeat until the model has
//! answered.

use std::{mem, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures::FutureExt;
use tokio::{sync::Semaphore, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::{
    Agent, Core, HookEvent, batch,
    batch::Batch,
    compaction, prompt, repeats,
    request::{ModelRequest, Subject},
};
use crate::{
    id::EntryId,
    journal::{Body, Delivery, Halt, Reply, Stop},
    provider::{Failure, Remedy},
};

/// When work ends while other work is still running, the turn waits this long so that one request can report
/// several endings.
const BATCH_ENDINGS_FOR: Duration = Duration::from_millis(200);
/// Updates that do not fit in a notice of this size wait for the next request.
const LARGEST_NOTICE: usize = 64 << 10;

/// Without a bound, each of a thousand children that start together would get a thread for its system prompt.
static BUILDING_PROMPTS: Semaphore = Semaphore::const_new(4);

/// Starts a turn if one can run, and returns the token that stops it.
pub fn begin(agent: &Arc<Agent>) -> Option<CancellationToken> {
    if agent.agents.suspending.is_cancelled() || agent.env().is_none() {
        return None;
    }
    let stop = CancellationToken::new();
    agent.agents.turns.spawn(run_catching_panics(agent.clone(), stop.clone()));
    Some(stop)
}

/// Whatever goes wrong in a turn, even a panic, fails this agent and no other.
async fn run_catching_panics(agent: Arc<Agent>, stop: CancellationToken) {
    let result = AssertUnwindSafe(run(&agent, &stop)).catch_unwind().await;
    let result = result.unwrap_or_else(|_| Err(anyhow!("rouse hit a bug; the host's log has the details")));
    agent.update(|core| {
        core.loop_stop = None;
        core.retry = None;
        core.progress = None;

        core.end_live();
        batch::close_open_calls(core);
        match result {
            Err(error) if !stop.is_cancelled() => {
                // The error may be a provider's, which can quote the conversation.
                tracing::warn!(agent = %agent.id(), "the turn failed; the transcript says why");
                core.interrupt(Halt::Failed { error: format!("{error:#}") });
            }
            _ => core.journal.sync_later(),
        }
        if !core.wants_turn() {
            core.hook_events.push(HookEvent::Settled);
        }
    });
}

async fn run(agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
    let more_may_end = |core: &Core| core.queue.is_empty() && !core.owes_reply && core.ledger.holds_up_done();
    let _ = tokio::time::timeout(
        BATCH_ENDINGS_FOR,
        agent.until(|core| core.halt.is_some() || !more_may_end(core)),
    )
    .await;

    while !agent.agents.suspending.is_cancelled() && !stop.is_cancelled() && agent.core.lock().wants_turn() {
        for hook in agent.agents.tool_provider.hooks() {
            hook.before_turn(agent, stop).await?;
        }
        let result = run_turn(agent, stop).await;
        for hook in agent.agents.tool_provider.hooks() {
            hook.after_turn(agent, stop).await;
        }
        result?;
    }
    Ok(())
}

/// One turn: until the model answers without calling a tool.
async fn run_turn(agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
    let suspending = &agent.agents.suspending;
    let mut request = ModelRequest::new(agent);
    while !suspending.is_cancelled() {
        let agent_env = agent.await_env().await;
        if agent.core.lock().instructions.is_none() {
            // Building the system prompt reads skills and instruction files, so it is done outside the lock.
            let _permit = BUILDING_PROMPTS.acquire().await?;
            let (header, agent_env, mode) = (agent.header.clone(), agent_env.clone(), agent.presumed_mode());
            let prompt = spawn_blocking(move || prompt::build(&header, &agent_env, mode)).await?;
            agent.update(|core| core.commit(Body::Instructions { text: prompt.text.into() }))?;
            for warning in prompt.warnings {
                agent.root().warn_once(warning);
            }
        }
        // The inbox is taken after this wait, because a new message is one way to end it.
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            () = suspending.cancelled() => break,
            allowed = agent.await_budget() => allowed?,
        }
        let owed = agent.update(|core| -> Result<bool> {
            if stop.is_cancelled() || !core.wants_turn() {
                return Ok(false);
            }
            agent.tell_mode(core)?;
            take_inbox(core)?;
            repeats::check(core, agent_env.config.budget.repeats)?;
            core.journal.flush()?;
            Ok(true)
        })?;
        if !owed {
            break;
        }

        let reply = tokio::select! {
            reply = next_reply(agent, &mut request, stop) => reply?,
            () = stop.cancelled() => break,
            () = suspending.cancelled() => break,
        };
        let ending = reply.stop;
        let batch = Batch::plan(agent, reply).await?;
        let Some(batch) = agent.update(|core| batch.accept(core, stop))? else { break };
        let has_calls = batch.has_calls();
        batch.run(agent, &agent_env, stop).await;
        match ending {
            Stop::Refused => bail!("the model refused to go on"),
            _ if has_calls => {}
            Stop::Length => bail!("the reply was cut off at the model's output limit"),
            Stop::Continue => {}
            Stop::Finished | Stop::Interrupted => break,
        }
    }
    Ok(())
}

/// Gets the model's next reply. A conversation that the provider finds too long is compacted, once.
async fn next_reply(
    agent: &Arc<Agent>,
    request: &mut ModelRequest<'_>,
    stop: &CancellationToken,
) -> Result<Reply> {
    request.begin_next();
    let mut may_compact = true;
    loop {
        let mut context = compaction::fitting_context(agent).await;
        for hook in agent.agents.tool_provider.hooks() {
            hook.before_request(agent, &mut context).await;
        }
        // An error other than a `Failure` is the budget or a mistake in the settings, which no retry would fix.
        let failure = match request.send(Subject::Conversation(&context, stop)).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error.downcast::<Failure>()?,
        };
        agent.update(|core| core.end_live());
        let overflowed = failure.remedy == Remedy::Shrink;
        match request.recover(failure, &context).await {
            Err(error) if overflowed && mem::take(&mut may_compact) => {
                compaction::now(agent).await.map_err(|why| anyhow!("{error:#} (not compacted: {why:#})"))?;
            }
            recovered => recovered?,
        }
        // The next attempt carries whatever has come since the last, such as a message that ended the wait.
        agent.update(|core| if stop.is_cancelled() { Ok(()) } else { take_inbox(core) })?;
    }
}

/// Moves work updates and queued messages into the conversation.
///
/// This must run only between batches, when every call has its result. Providers reject a message between a
/// call and its result, and a running call could include an update that the notice also reports.
fn take_inbox(core: &mut Core) -> Result<()> {
    let with = |wanted| core.queue.iter().filter(move |(_, delivery)| *delivery == wanted).map(|(id, _)| *id);
    let mut messages: Vec<EntryId> = with(Delivery::Steer).collect();
    if messages.is_empty() && !core.owes_reply {
        messages.extend(with(Delivery::FollowUp).next());
    }

    let mut size = 0;
    let fits = |entry: &EntryId| {
        let first = size == 0;
        size += core.journal.notice(*entry).map_or(0, |text| text.len());
        first || size <= LARGEST_NOTICE
    };
    let told: Vec<EntryId> = core.ledger.untold().take_while(fits).collect();
    if !told.is_empty() {
        core.commit(Body::Notice { told })?;
    }
    for queued in messages {
        core.commit(Body::Delivered { queued })?;
    }
    Ok(())
}
