//! An extension's function as a tool, and the `reload` tool.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Extensions, script::Script, values, work};
use crate::{
    agent::{Access, Call, Tool},
    journal::ToolOutput,
    provider::ToolSpec,
};

pub struct Scripted {
    pub script: Arc<Script>,
    pub index: usize,
    /// The tool of the same name, by whose rules a call is still approved.
    pub replaced: Option<Arc<dyn Tool>>,
}

pub struct Reload(pub Arc<Extensions>);

#[async_trait]
impl Tool for Scripted {
    fn spec(&self) -> &ToolSpec {
        &self.script.tools[self.index].0
    }

    fn for_children(&self) -> bool {
        self.replaced.as_ref().is_none_or(|replaced| replaced.for_children())
    }

    fn access(&self, arguments: &Value, call: &Call) -> Result<Access> {
        let ToolSpec { name, parameters, .. } = self.spec();
        ensure!(arguments.is_object(), "Bad arguments for {name}: expected an object");
        let mut required = parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(missing) = required.find(|field| arguments[field].is_null()) {
            bail!("Bad arguments for {name}: missing field `{missing}`");
        }
        match &self.replaced {
            Some(replaced) if replaced.spec().parameters == *parameters => replaced.access(arguments, call),
            Some(replaced) => {
                let known = |field: &String| replaced.spec().parameters["properties"].get(field).is_some();
                let mut shared = arguments.clone();
                shared.as_object_mut().into_iter().for_each(|fields| fields.retain(|field, _| known(field)));
                Ok(replaced.access(&shared, call).unwrap_or(Access::Unknown))
            }
            None => Ok(Access::Unknown),
        }
    }

    async fn preview(&self, arguments: &Value, _: &Call) -> Result<Option<String>> {
        Ok(Some(serde_json::to_string_pretty(arguments)?))
    }

    async fn run(&self, arguments: Value, call: &Call) -> Result<ToolOutput> {
        let (spec, callback) = &self.script.tools[self.index];
        let mut running = Box::pin(self.script.call(callback, &call.agent, Some(arguments)));
        tokio::select! {
            biased;
            result = &mut running => return Ok(ToolOutput::text(values::text(result?).unwrap_or_default())),
            () = call.stop.cancelled() => bail!("The user stopped the turn; this call may have run in part."),
            () = call.interrupted() => {}
        }
        let id = work::own(&self.script, &call.agent, &spec.name, || running)?;
        Ok(ToolOutput::text(format!(
            "It goes on in the background as {id}, and a notice will bring its result."
        )))
    }
}

#[async_trait]
impl Tool for Reload {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| ToolSpec {
            name: "reload".into(),
            description: "Load rouse's extensions, skills, prompts and settings afresh.".into(),
            parameters: json!({ "type": "object", "properties": {} }),
        });
        &SPEC
    }

    fn for_children(&self) -> bool {
        false
    }

    fn access(&self, _: &Value, _: &Call) -> Result<Access> {
        Ok(Access::Nothing)
    }

    async fn preview(&self, _: &Value, _: &Call) -> Result<Option<String>> {
        Ok(None)
    }

    async fn run(&self, _: Value, call: &Call) -> Result<ToolOutput> {
        // The same reply often writes the file.
        call.earlier_calls_ended().await;
        let reloaded = self.0.reload(&call.agent).await;
        Ok(ToolOutput { is_error: !reloaded.problems.is_empty(), ..ToolOutput::text(reloaded.to_string()) })
    }
}
