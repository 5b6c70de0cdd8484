//! An extension's function as a tool.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::Value;
use tokio::{runtime::Handle, time::timeout};

use super::{
    owner::Source,
    script::{Callback, Script, ScriptTool},
    values, work,
};
use crate::{
    agent::{Agent, Call, CallPlan, Effect, Tool, argument_text},
    journal::{ToolKind, ToolOutput},
    provider::ToolSpec,
    rpc::Preview,
    text,
};

/// How long a call waits for its `title` or its `summary`.
const CAPTION_TIMEOUT: Duration = Duration::from_secs(2);
const WIDEST_CAPTION: usize = 200;
/// A tool that has itself stopped the turn gets this long to return its result.
const GRACE_AFTER_STOP: Duration = Duration::from_millis(200);

pub struct Scripted {
    pub script: Arc<Script>,
    pub index: usize,
    /// The tool of the same name that this tool replaces. Calls are still approved by the replaced tool's
    /// rules.
    pub replaced: Option<Arc<dyn Tool>>,
}

pub fn check_arguments(ToolSpec { name, parameters, .. }: &ToolSpec, arguments: &Value) -> Result<()> {
    ensure!(arguments.is_object(), "Bad arguments for {name}: expected an object");
    let mut required = parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|field| arguments[field].is_null()) {
        Some(missing) => bail!("Bad arguments for {name}: missing field `{missing}`"),
        None => Ok(()),
    }
}

impl Scripted {
    fn tool(&self) -> &ScriptTool {
        &self.script.tools[self.index]
    }

    /// What the tool's `title` or `summary` makes of a value. A failure costs only the caption, and not the call.
    async fn caption(&self, function: &Callback, value: &Value, agent: &Arc<Agent>) -> Option<String> {
        let asking =
            timeout(CAPTION_TIMEOUT, self.script.call(Source::Event, function, agent, value.clone()));
        let late = || format!("extension {} took too long over a title or a summary", self.script.name);
        let answer =
            asking.await.with_context(late).flatten().inspect_err(|error| agent.warn(format!("{error:#}")));
        values::text(answer.ok()?).map(|text| text::headline(&text, WIDEST_CAPTION))
    }

    /// The replaced tool, if this one takes exactly the same arguments.
    fn same_schema(&self) -> Option<&Arc<dyn Tool>> {
        self.replaced.as_ref().filter(|replaced| replaced.spec().parameters == self.spec().parameters)
    }

    /// Plans a call by the rules of a replaced tool that has a different schema. If the call has arguments
    /// that the replaced tool lacks or would refuse, the plan includes [`Effect::Unknown`].
    fn plan_as(replaced: &dyn Tool, arguments: &Value, agent: &Arc<Agent>) -> CallPlan {
        let is_shared = |field: &String| replaced.spec().parameters["properties"].get(field).is_some();
        let mut shared = arguments.clone();
        if let Some(fields) = shared.as_object_mut() {
            fields.retain(|field, _| is_shared(field));
        }
        let Ok(mut plan) = replaced.plan(&shared, agent) else {
            return CallPlan::new(replaced.kind(), &argument_text(arguments), [Effect::Unknown]);
        };
        if shared != *arguments {
            plan.effects.push(Effect::Unknown);
        }
        plan
    }
}

#[async_trait]
impl Tool for Scripted {
    fn spec(&self) -> &ToolSpec {
        &self.tool().spec
    }

    fn kind(&self) -> ToolKind {
        self.replaced.as_ref().map_or(self.tool().kind, |replaced| replaced.kind())
    }

    fn for_children(&self) -> bool {
        self.replaced.as_ref().is_none_or(|replaced| replaced.for_children())
    }

    fn normalize(&self, arguments: &mut Value) {
        if let Some(replaced) = self.same_schema() {
            replaced.normalize(arguments);
        } else if let Some(fields) = arguments.as_object_mut() {
            // Lua would see a null as an absent field anyway.
            fields.retain(|_, value| !value.is_null());
        }
    }

    fn plan(&self, arguments: &Value, agent: &Arc<Agent>) -> Result<CallPlan> {
        check_arguments(self.spec(), arguments)?;
        let mut plan = match (self.same_schema(), &self.replaced) {
            (Some(replaced), _) => replaced.plan(arguments, agent)?,
            (None, Some(replaced)) => Self::plan_as(replaced.as_ref(), arguments, agent),
            (None, None) => {
                let only_reads = matches!(self.kind(), ToolKind::Read | ToolKind::Search);
                CallPlan::new(self.kind(), &argument_text(arguments), [Effect::Extension { only_reads }])
            }
        };
        if let Some(title) = &self.tool().title {
            // Calls are planned on a blocking thread.
            plan.title =
                Handle::current().block_on(self.caption(title, arguments, agent)).unwrap_or(plan.title);
        }
        Ok(plan)
    }

    async fn preview(&self, arguments: &Value, _: &Call) -> Result<Preview> {
        Ok(Preview { diffs: Vec::new(), arguments: Some(serde_json::to_string_pretty(arguments)?) })
    }

    async fn run(&self, arguments: Value, call: &Call) -> Result<ToolOutput> {
        let ScriptTool { spec, callback, summary, .. } = self.tool();
        let mut running = Box::pin(self.script.call(Source::Tool, callback, &call.agent, arguments));
        let result = tokio::select! {
            biased;
            result = &mut running => result?,
            () = call.stop.cancelled() => {
                let result = timeout(GRACE_AFTER_STOP, running).await.ok();
                result.context("The user stopped the turn; this call may have run in part.")??
            }
            () = call.interrupted() => {
                let id = work::own(&self.script, &call.agent, &spec.name, |_| running)?;
                let text = format!("It goes on in the background as {id}, and a notice will bring its result.");
                return Ok(ToolOutput::text(text));
            }
        };
        let summary = match summary {
            Some(summary) => self.caption(summary, &result, &call.agent).await,
            None => None,
        };
        Ok(ToolOutput { summary, ..ToolOutput::text(values::text(result).unwrap_or_default()) })
    }
}
