//! The loop: take the inbox, ask the model, run its calls, and again until nothing is owed.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{Agent, Core, HookEvent, batch, prompt, request};
use crate::{
    id::EntryId,
    journal::{Body, Delivery, Halt, Stop},
};

/// How long an ending waits for others to share its turn, if other work is still running.
const COINCIDING: Duration = Duration::from_millis(200);
/// News beyond this stays untold until the next boundary.
const LARGEST_NOTICE: usize = 64 << 10;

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
        (core.retry, core.progress) = (None, None);
        core.questions.clear();
        core.end_live();
        batch::close_open_calls(core);
        match result {
            Err(error) if !stop.is_cancelled() => {
                tracing::warn!(agent = %agent.id(), "failed: {error:#}");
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
    let _ = tokio::time::timeout(COINCIDING, agent.until(|core| core.halt.is_some() || !more_may_end(core)))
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
    while !suspending.is_cancelled() {
        let agent_env = agent.await_env().await;
        let owed = agent.update(|core| -> Result<bool> {
            if stop.is_cancelled() || !core.wants_turn() {
                return Ok(false);
            }
            if core.instructions.is_none() {
                core.commit(Body::Instructions { text: prompt::build(&agent.header, &agent_env).into() })?;
            }
            take_inbox(core)?;
            core.journal.flush()?;
            Ok(true)
        })?;
        if !owed {
            break;
        }

        let reply = tokio::select! {
            reply = request::reply(agent, stop) => reply?,
            () = stop.cancelled() => break,
            () = suspending.cancelled() => break,
        };
        let ending = reply.stop;
        let Some((entry, calls)) = agent.update(|core| batch::accept(core, reply, stop))? else { break };
        match ending {
            _ if !calls.is_empty() => batch::run(agent, &agent_env, stop, entry, ending, calls).await,
            Stop::Length => bail!("the reply was cut off at the model's output limit"),
            Stop::Refused => bail!("the model refused to go on"),
            Stop::Continue => {}
            Stop::Finished | Stop::Interrupted => break,
        }
    }
    Ok(())
}

/// Moves news and messages into the conversation. This runs only between batches, when every call has
/// its result, so nothing lands between the two and no call can be telling the same news.
fn take_inbox(core: &mut Core) -> Result<()> {
    let with = |wanted| core.queue.iter().filter(move |(_, delivery)| *delivery == wanted).map(|(id, _)| *id);
    let mut messages: Vec<EntryId> = with(Delivery::Steer).collect();
    if messages.is_empty() && !core.owes_reply {
        messages.extend(with(Delivery::FollowUp).next());
    }

    let mut size = 0;
    let fits = |entry: &EntryId| {
        let first = size == 0;
        size += core.journal.notice(*entry).map_or(0, str::len);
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
