//! Getting one reply from the model, and recovering from the failures that a retry can fix.

use std::{mem, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Agent, Core, context::Context};
use crate::{
    config::Thinking,
    journal::{Body, Part, Reply, Stop},
    provider,
    provider::{Content, Conversation, Encoding, Exchange, Failure, Prompt, Remedy, Report},
    rpc::{Event, Retry},
};

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// With the default number of retries, the delays add up to more than a rate limit's window of one minute.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// The retries for failures that each cost a whole reply or a long wait.
const BRIEF_RETRIES: u32 = 2;
/// A model that has chosen to say nothing would do so again if it were sent the same request.
const NUDGE: &str = "Your last reply was empty. Go on with the task, or give your answer.";
/// How long to wait after hitting a plan's usage limit, if the provider does not say when the limit resets.
const UNKNOWN_RESET: Duration = Duration::from_secs(15 * 60);
/// Timers do not advance while the machine sleeps, so a long wait checks the wall clock this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// One request and all its retries. Dropping the future of either method cancels the request or the wait.
pub struct ModelRequest<'a> {
    agent: &'a Arc<Agent>,
    /// Who answers in place of the agent's own model.
    voice: Option<Voice>,
    attempts: u32,
    brief_attempts: u32,
    has_nudged: bool,
    /// True once the present attempt has streamed something.
    has_begun: bool,
    /// The parts of the conversation that attempts leave out. They are dropped for good only if that helps.
    omitted: Vec<Part>,
    /// The message of the failure for which the first of them was left out.
    omitted_for: Option<String>,
    /// The access token of the last attempt, if the provider uses a sign-in.
    token: Option<String>,
    /// The token that the provider refused. A second refusal fails the request.
    rejected: Option<String>,
    /// The conversation as it was last sent, and its bytes.
    sent: Context,
    encoding: Encoding,
}

/// A model, and how hard it thinks.
pub struct Voice {
    pub model: String,
    pub thinking: Option<Thinking>,
}

pub enum Subject<'a> {
    /// The reply streams to clients until the token is cancelled.
    Conversation(&'a Context, &'a CancellationToken),
    Aside {
        system: &'a str,
        question: &'a str,
    },
}

/// The answer to one question, from the agent's model but outside its conversation.
pub async fn aside(agent: &Arc<Agent>, system: &str, question: &str) -> Result<Reply> {
    let mut request = ModelRequest::new(agent);
    loop {
        match request.send(Subject::Aside { system, question }).await {
            Ok(reply) => return Ok(reply),
            Err(error) => request.recover(error.downcast()?, &Context::default()).await?,
        }
    }
}

impl Agent {
    /// Like [`aside`], for an extension. It does not wait for a plan's limit to reset, which could take hours.
    pub async fn complete(self: &Arc<Self>, voice: Voice, system: &str, question: &str) -> Result<String> {
        let mut request = ModelRequest { voice: Some(voice), ..ModelRequest::new(self) };
        let reply = loop {
            let failure: Failure = match request.send(Subject::Aside { system, question }).await {
                Ok(reply) => break reply,
                Err(error) => error.downcast()?,
            };
            ensure!(!matches!(failure.remedy, Remedy::AwaitReset { .. }), failure);
            request.recover(failure, &Context::default()).await?;
        };
        self.update(|core| core.record(Body::Aside { usage: reply.usage }));
        ensure!(reply.stop == Stop::Finished, "the model gave no complete answer");
        Ok(reply.text())
    }
}

impl<'a> ModelRequest<'a> {
    pub fn new(agent: &'a Arc<Agent>) -> Self {
        Self {
            agent,
            voice: None,
            attempts: 0,
            brief_attempts: 0,
            has_nudged: false,
            has_begun: false,
            omitted: Vec::new(),
            omitted_for: None,
            token: None,
            rejected: None,
            sent: Context::default(),
            encoding: Encoding::default(),
        }
    }

    /// Becomes the conversation's next request, which need not encode again what this one has sent.
    pub fn begin_next(&mut self) {
        let (sent, encoding) = (mem::take(&mut self.sent), mem::take(&mut self.encoding));
        *self = Self { sent, encoding, ..Self::new(self.agent) };
    }

    /// Makes one attempt, once the budget allows it. An attempt that the provider turns away is free.
    pub async fn send(&mut self, subject: Subject<'_>) -> Result<Reply> {
        let permit = self.agent.admit_request().await?;
        self.has_begun = false;
        let result = self.attempt(subject).await;
        let is_unusable = |failure: &Failure| matches!(failure.remedy, Remedy::Nudge | Remedy::RetryBriefly);
        match &result {
            Ok(reply) => permit.charge(reply),
            Err(error) if self.has_begun || error.downcast_ref().is_some_and(is_unusable) => {
                permit.count_discarded();
            }
            Err(_) => {}
        }
        result
    }

    async fn attempt(&mut self, subject: Subject<'_>) -> Result<Reply> {
        let agent = self.agent;
        // The environment and settings are read for each attempt, because the user may have changed the model
        // or signed in since the last.
        let agent_env = &agent.await_env().await;
        let mut settings = agent.settings();
        if let Some(voice) = &self.voice {
            (settings.model, settings.thinking) = (voice.model.clone(), voice.thinking);
        }
        let on_progress = |line: &str| agent.update(|core| core.progress = Some(line.to_owned()));
        let (endpoint, _lease) = agent
            .agents
            .connect(&settings.model, &agent.header.cwd, agent_env, self.rejected.as_deref(), &on_progress)
            .await?;
        if agent.core.lock().progress.is_some() {
            agent.update(|core| core.progress = None);
        }
        self.token =
            endpoint.key.clone().filter(|_| endpoint.model.provider.access == provider::Access::SignIn);

        let (system, tools, conversation): (_, _, &dyn Conversation) = match subject {
            Subject::Conversation(context, _) => {
                let system = agent.core.lock().system_prompt();
                self.encoding.keep(self.sent.catch_up_with(&context.without(&self.omitted)));
                (system, agent.declared_tools(), &self.sent.shown_to(&settings.model))
            }
            Subject::Aside { system, question } => {
                (system.into(), Vec::new(), &vec![Exchange::User(vec![Content::Text(question.into())])])
            }
        };
        let prompt = Prompt {
            system: &system,
            tools: &tools.iter().map(|tool| tool.spec()).collect::<Vec<_>>(),
            conversation,
            thinking: endpoint.model.thinking(settings.thinking),
            cache_key: agent.id().as_str(),
            may_search: matches!(subject, Subject::Conversation(..)) && agent.may_search(&agent_env.config),
            may_pause: match subject {
                Subject::Conversation(context, _) => {
                    context.has_paused() || agent.core.lock().ledger.holds_up_done()
                }
                Subject::Aside { .. } => false,
            },
        };
        let mut on_delta = |channel, piece: &str| {
            self.has_begun |= !piece.is_empty();
            let mut core = agent.core.lock();
            if !piece.is_empty() && matches!(subject, Subject::Conversation(_, stop) if !stop.is_cancelled())
            {
                core.extend_live(channel, piece);
            }
        };
        let on_report = |report| match report {
            Report::Limits(limits) => agent.agents.observer.publish(Event::Limits { limits }),
            Report::Adapted(sentence) => agent.warn(sentence),
            Report::Discarded(usage) => agent.charge_discarded(usage),
        };
        let reply =
            provider::stream(&endpoint, &prompt, &mut self.encoding, &mut on_delta, &on_report).await?;
        self.drop_omitted()?;
        Ok(reply)
    }

    /// Keeps out of later requests what this one has succeeded without.
    fn drop_omitted(&mut self) -> Result<()> {
        let Some(refusal) = self.omitted_for.take() else { return Ok(()) };
        let mut names = Vec::new();
        for part in mem::take(&mut self.omitted) {
            self.agent.update(|core| core.commit(Body::Dropped { part }))?;
            names.push(match part {
                Part::Reasoning => "its earlier reasoning",
                Part::OldImages | Part::Images => "the images so far",
            });
        }
        names.dedup();
        let names = names.join(" or ");
        self.agent.warn(format!("The model is no longer sent {names}, because it answered: {refusal}"));
        Ok(())
    }

    /// Prepares for another attempt by waiting, refreshing the token or shrinking the request. Returns the
    /// failure as an error if no further attempt could succeed.
    pub async fn recover(&mut self, mut failure: Failure, context: &Context) -> Result<()> {
        // A provider's message can quote the conversation, so the log gets only the kind of failure.
        tracing::info!(agent = %self.agent.id(), remedy = ?failure.remedy, "a request failed");
        let retries = self.agent.await_env().await.config.requests.retries;
        let suspects: &[Part] = match failure.remedy {
            Remedy::Retry { after } if self.attempts < retries => {
                // A delay that the provider names is enough for one client. Several agents may share the limit.
                let delay = backoff(self.attempts, LONGEST_DELAY).max(after.unwrap_or_default());
                self.count_down(delay, failure).await;
                return Ok(());
            }
            Remedy::RetryBriefly | Remedy::Nudge if self.brief_attempts < BRIEF_RETRIES.min(retries) => {
                self.brief_attempts += 1;
                let is_aside = context.steps().is_empty();
                if failure.remedy == Remedy::Nudge && !is_aside && !mem::replace(&mut self.has_nudged, true) {
                    self.agent.notify_model(NUDGE.into());
                }
                self.count_down(FIRST_DELAY, failure).await;
                return Ok(());
            }
            Remedy::AwaitReset { at } => {
                let until = |at: i64| {
                    Duration::from_secs(
                        at.saturating_sub(Timestamp::now().as_second()).try_into().unwrap_or(0),
                    )
                };
                // The backoff prevents a tight loop if the provider names a reset time that has already
                // passed.
                let delay =
                    at.map_or(UNKNOWN_RESET, until).max(backoff(self.attempts, UNKNOWN_RESET / 8) * 4);
                self.count_down(delay, failure).await;
                return Ok(());
            }
            Remedy::Reauthorize if self.token.is_some() && self.rejected.is_none() => {
                self.rejected = self.token.take();
                return Ok(());
            }
            Remedy::Shrink | Remedy::DropImages => &[Part::OldImages, Part::Images],
            Remedy::DropReasoning => &[Part::Reasoning],
            Remedy::Simplify => &[Part::Reasoning, Part::OldImages, Part::Images],
            Remedy::Retry { .. }
            | Remedy::RetryBriefly
            | Remedy::Nudge
            | Remedy::Reauthorize
            | Remedy::None => &[],
        };
        let (sent, model) = (context.without(&self.omitted), self.agent.settings().model);
        let Some(part) = suspects.iter().find(|part| sent.holds(**part, &model)) else {
            // A guess that did not help may have caused an error of its own, which is not the one to mend.
            if failure.remedy == Remedy::Simplify {
                failure.message = self.omitted_for.take().unwrap_or(failure.message);
            }
            bail!(failure)
        };
        self.omitted.push(*part);
        self.omitted_for.get_or_insert(failure.message);
        Ok(())
    }

    /// Waits out the delay, unless a message comes or the user picks another model meanwhile.
    async fn count_down(&mut self, delay: Duration, failure: Failure) {
        self.attempts += 1;
        // An extension's request is not the agent's turn, so the agent's row does not show its wait.
        if self.voice.is_some() {
            return tokio::time::sleep(delay).await;
        }
        let now = || Timestamp::now().as_duration().as_secs_f64();
        let (agent, until) = (self.agent, now() + delay.as_secs_f64());
        let plan_limit = matches!(failure.remedy, Remedy::AwaitReset { .. });
        let newest_message = |core: &Core| core.queue.last().map(|(id, _)| *id);
        let (model, newest) = agent.update(|core| {
            core.retry = Some(Retry {
                at: until.ceil() as i64,
                attempt: self.attempts,
                plan_limit,
                reason: failure.message,
            });
            (core.settings.model.clone(), newest_message(core))
        });
        let is_cut_short = |core: &Core| core.settings.model != model || newest_message(core) > newest;
        while let Ok(left) = Duration::try_from_secs_f64(until - now()) {
            if tokio::time::timeout(left.min(LONGEST_SLEEP), agent.until(is_cut_short)).await.is_ok() {
                break;
            }
        }
        agent.update(|core| core.retry = None);
    }
}

/// Doubles with each attempt, less a random part so that agents that failed together do not retry together.
fn backoff(attempts: u32, longest: Duration) -> Duration {
    FIRST_DELAY.saturating_mul(1 << attempts.min(16)).min(longest).mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Requests;

    #[test]
    fn the_default_retries_outlast_a_window_of_one_minute() {
        let delays = (0..Requests::default().retries).map(|attempts| backoff(attempts, LONGEST_DELAY));
        assert!((90..125).contains(&delays.sum::<Duration>().as_secs()));
    }
}
