//! `edit`.

use std::sync::Arc;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{change, patch, patch::Replacement};
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    journal::{FileDiff, ToolKind, ToolOutput},
    text,
    tools::{ToolServices, builtin::Builtin},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    path: String,
    edits: Vec<Replacement>,
}

impl Builtin for Edit {
    const NAME: &str = "edit";
    const KIND: ToolKind = ToolKind::Edit;
    const DESCRIPTION: &str = "Replace text in a file. Each oldText must occur exactly once in the file as it is \
        now, and none may overlap another. All the edits apply, or none does.";

    fn normalize_arguments(arguments: &mut Value) {
        if let Some(fields) = arguments.as_object_mut().filter(|fields| !fields.contains_key("edits"))
            && let (Some(old), Some(new)) = (fields.remove("oldText"), fields.remove("newText"))
        {
            fields.insert("edits".into(), json!({ "oldText": old, "newText": new }));
        }
        let Some(edits) = arguments.get_mut("edits") else { return };
        if let Some(parsed) = edits.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *edits = parsed;
        }
        if edits.is_object() {
            *edits = json!([edits.take()]);
        }
    }

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        Ok(CallPlan::new(Self::KIND, &self.path, [Effect::Write(agent.locate(&self.path))]))
    }

    async fn preview(&self, call: &Call, services: &ToolServices) -> Result<Vec<FileDiff>> {
        let before = change::present(call, services, &self.path).await?;
        Ok(vec![change::diff(&self.path, &before, &patch::apply(&before, &self.edits)?)])
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let summary = format!("Made {} in {}.", text::count(self.edits.len(), "edit"), self.path);
        change::make(call, services, &self.path.clone(), summary, move |found| {
            let before = found.bytes.as_ref().with_context(|| format!("{} does not exist.", self.path))?;
            patch::apply(before, &self.edits)
        })
        .await
    }
}
