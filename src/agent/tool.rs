//! Tools, and what a tool can do with the call that it is running.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Agent, CallPlan};
use crate::{
    config::Config,
    id::{EntryId, Id},
    journal::{ToolKind, ToolOutput, WEB_SEARCH, WorkUpdate},
    provider::{AgentEnv, ToolSpec},
    rpc::Preview,
    sandbox::Policy,
};

/// How long an inline wait continues if a message was already queued, so that a quick command can finish.
const GRACE_AFTER_MESSAGE: Duration = Duration::from_secs(1);

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// The kind of a call that cannot be planned.
    fn kind(&self) -> ToolKind;

    /// Only a built-in tool can be relied on to confine its commands.
    fn is_builtin(&self) -> bool {
        false
    }

    /// Whether children may be given the tool.
    fn for_children(&self) -> bool;

    /// True if an extension's tool of the same name has nothing to do with this one, and so takes its place
    /// without taking over its rules for approval and for children.
    fn gives_way(&self) -> bool {
        false
    }

    /// The tool that this one stands in for with OpenAI's models. A request declares one of the two, but an
    /// agent that has that tool can call both.
    fn variant_of(&self) -> Option<&'static str> {
        None
    }

    /// For a variant, the calls of the usual tools that a call amounts to, each with its tool's name.
    /// Extensions are shown these, so that a guard which was written for those tools holds.
    fn parts(&self, _arguments: &Value) -> Option<Vec<(&'static str, Value)>> {
        None
    }

    /// Corrects models' common mistakes in the arguments, so that hooks and the tool see the same, valid
    /// form.
    fn normalize(&self, arguments: &mut Value);

    /// Describes what a call with these normalised arguments would do. Fails if they are bad.
    fn plan(&self, arguments: &Value, agent: &Arc<Agent>) -> Result<CallPlan>;

    /// Finds out what [`Self::plan`] cannot without waiting, such as what a server says of its own tool.
    /// Returns true if the call should be planned again.
    async fn prepare(&self, _arguments: &Value, _call: &Call) -> Result<bool> {
        Ok(false)
    }

    /// What a person is shown when they are asked to approve the call.
    async fn preview(&self, arguments: &Value, call: &Call) -> Result<Preview>;

    /// Must return soon after `call.stop` is cancelled, because the loop never drops a call halfway.
    async fn run(&self, arguments: Value, call: &Call) -> Result<ToolOutput>;
}

impl Agent {
    /// The tools that the agent can call.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.all_tools();
        for active in self.agents.tool_provider.active_tools(self) {
            tools.retain(|tool| {
                active.iter().any(|name| name == tool.variant_of().unwrap_or(&tool.spec().name))
            });
        }
        tools
    }

    /// Like [`Self::tools`], with those that an extension has turned off.
    pub fn all_tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.agents.tool_provider.tools(self);
        if let Some(child) = &self.header.child {
            let is_given = |name: &str| child.tools.iter().any(|given| given == name);
            tools.retain(|tool| {
                tool.for_children() && is_given(tool.variant_of().unwrap_or(&tool.spec().name))
            });
        }
        tools
    }

    /// Completes when a message comes that is newer than `entry`, or when the host is exiting.
    pub async fn steered_after(&self, entry: EntryId) {
        let messaged = self.until(|core| core.newest_steer() > Some(entry));
        self.agents.suspending.run_until_cancelled(messaged).await;
    }

    /// Whether the host is about to exit, and leaves the rest of each turn to its successor.
    pub fn is_suspending(&self) -> bool {
        self.agents.suspending.is_cancelled()
    }

    /// Whether the model is offered its provider's web search. An extension's tool of that name takes its place.
    pub fn may_search(&self, config: &Config) -> bool {
        config.web_search
            && self
                .header
                .child
                .as_ref()
                .is_none_or(|child| child.tools.iter().any(|given| given == WEB_SEARCH))
            && self.tools().iter().all(|tool| tool.spec().name != WEB_SEARCH)
    }

    /// The tools that the agent's model is told of.
    pub(super) fn declared_tools(&self) -> Vec<Arc<dyn Tool>> {
        let model = self.env().and_then(|agent_env| agent_env.model(&self.settings().model).ok());
        let mut tools = self.tools();
        if model.is_some_and(|model| model.is_openai()) {
            let replaced: Vec<&str> = tools.iter().filter_map(|tool| tool.variant_of()).collect();
            tools.retain(|tool| !replaced.contains(&tool.spec().name.as_str()));
        } else {
            tools.retain(|tool| tool.variant_of().is_none());
        }
        tools
    }
}

type Deferred = Box<dyn FnOnce() + Send>;

/// One tool call in progress.
#[derive(Clone)]
pub struct Call {
    pub id: String,
    pub plan: CallPlan,
    pub agent: Arc<Agent>,
    pub agent_env: Arc<AgentEnv>,
    /// Cancelled when the turn is stopped.
    pub stop: CancellationToken,
    /// The entry of the reply that made the call.
    pub reply: EntryId,
    /// The work updates that the call has taken, and that its result must include.
    pub(super) told: Arc<Mutex<Vec<EntryId>>>,
    /// See [`Self::after_result`].
    pub(super) deferred: Arc<Mutex<Vec<Deferred>>>,
    pub(super) clearance: Arc<OnceLock<Clearance>>,
}

/// The terms on which approval has let a call go ahead.
pub struct Clearance {
    /// How the call's command must be confined.
    pub policy: Option<Policy>,
    /// True if an unconfined command runs because of what its words say, with no person or `auto` allowing it.
    pub is_unasked: bool,
    /// True if the command leaves the sandbox that the mode would give it.
    pub steps_out: bool,
    /// With the sandbox: where the call's paths led when they were judged.
    pub files: Option<Vec<PathBuf>>,
}

impl Call {
    /// Completes when a tool must stop waiting for its work, because a message has come or the host is
    /// exiting.
    pub async fn interrupted(&self) {
        let messaged = async {
            if self.agent.core.lock().newest_steer().is_none() {
                return self.agent.until(|core| core.newest_steer().is_some()).await;
            }
            let again = self.agent.until(|core| core.newest_steer() > Some(self.reply));
            let _ = tokio::time::timeout(GRACE_AFTER_MESSAGE, again).await;
        };
        self.agent.agents.suspending.run_until_cancelled(messaged).await;
    }

    /// Completes when a message comes that is newer than the call's reply, or when the host is exiting.
    pub async fn superseded(&self) {
        self.agent.steered_after(self.reply).await;
    }

    /// Waits for something that the call needs before it can act. Fails if the turn is stopped or a newer message
    /// comes first.
    pub async fn wait_for<T>(&self, needed: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = needed => result,
            () = self.stop.cancelled() => bail!("Not run: the user stopped the turn."),
            () = self.superseded() => bail!("Not run: a message or a restart of rouse came first; make the call again."),
        }
    }

    pub fn clear(&self, clearance: Clearance) {
        self.clearance.get_or_init(|| clearance);
    }

    /// Fails if a path has come to lead elsewhere since it was judged, as a confined job could arrange.
    pub fn check_judged(&self, real: &Path) -> Result<()> {
        let is_judged =
            self.clearance()?.files.as_ref().is_none_or(|files| files.iter().any(|file| file == real));
        ensure!(is_judged, "Not run: the path has just changed where it leads. Make the call again.");
        Ok(())
    }

    pub fn clearance(&self) -> Result<&Clearance> {
        self.clearance.get().context("Not run: the call has not been judged.")
    }

    /// Runs `action` once the call's result is in the journal. Until then a crash could lose the result, so
    /// nothing may assume that the model will read it.
    pub fn after_result(&self, action: impl FnOnce() + Send + 'static) {
        self.deferred.lock().push(Box::new(action));
    }

    /// The updates about a piece of work that the model has not been told.
    /// The call's result must include them, because no notice will.
    pub fn take_updates(&self, work: &Id) -> Vec<WorkUpdate> {
        self.take_updates_if(work, |_| true)
    }

    pub fn take_updates_if(&self, work: &Id, mut wanted: impl FnMut(&WorkUpdate) -> bool) -> Vec<WorkUpdate> {
        let mut core = self.agent.core.lock();
        let pending =
            core.ledger.untold_about(work).filter_map(|entry| Some((entry, core.journal.update(entry)?.1)));
        let (entries, updates): (Vec<EntryId>, Vec<WorkUpdate>) = pending
            .filter(|(_, update)| wanted(update))
            .map(|(entry, update)| (entry, update.clone()))
            .unzip();
        for entry in &entries {
            core.ledger.reserve(*entry);
        }
        self.told.lock().extend(entries);
        updates
    }
}
