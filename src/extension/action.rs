//! One call of a `ctx` function, and its arguments.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use mlua::{Lua, MultiValue};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    owner::{LINEAGE, Lineage, Owner},
    script::{Callback, Scope, Script},
    values,
};
use crate::agent::{Agent, Effect};

pub struct Action {
    pub script: Arc<Script>,
    pub owner: Owner,
    pub lineage: Lineage,
    /// The arguments, except for a function, which is stored in `callback`.
    arguments: Vec<Value>,
    callback: Option<Callback>,
}

impl Action {
    pub fn new(lua: &Lua, scope: &Scope, given: MultiValue) -> Result<Self> {
        let (script, owner) = scope.upgrade().context("its agent has been unloaded")?;
        let (mut arguments, mut callback) = (Vec::new(), None);
        // An mlua error cannot leave the Lua thread, so only its text is kept.
        let as_text = |error: mlua::Error| anyhow!("{error}");
        for value in given {
            match value {
                mlua::Value::Function(function) => {
                    callback = Some(Callback::new(lua, function).map_err(as_text)?)
                }
                value => arguments.push(values::from_lua(lua, value).map_err(as_text)?),
            }
        }
        let lineage = LINEAGE.try_with(Lineage::clone).unwrap_or_default();
        Ok(Self { script, owner, lineage, arguments, callback })
    }

    pub fn agent(&self) -> Result<&Arc<Agent>> {
        self.owner.agent()
    }

    /// The agent, for an action that leads to a model request.
    pub fn agent_with_model(&self) -> Result<&Arc<Agent>> {
        let agent = self.agent()?;
        ensure!(!agent.settings().model.is_empty(), "there is no model under `rouse extension call`");
        Ok(agent)
    }

    /// Asks the user wherever the model would have to. `action` completes "wants to".
    pub async fn approve(&self, action: &str, effects: Vec<Effect>) -> Result<()> {
        let action = format!("{action}, for the extension {}", self.script.name);
        self.script.services.tools.gate.approve(self.agent()?, action, effects).await
    }

    pub fn argument<T: DeserializeOwned>(&self, index: usize, name: &str) -> Result<T> {
        T::deserialize(self.arguments.get(index).unwrap_or(&Value::Null))
            .with_context(|| format!("bad `{name}`"))
    }

    /// Text for a model, which must not be blank.
    pub fn text(&self, index: usize, name: &str) -> Result<String> {
        let text: String = self.argument(index, name)?;
        ensure!(!text.trim().is_empty(), "the {name} is empty");
        Ok(text)
    }

    pub fn options<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        self.table(index, "options")
    }

    /// A table of named fields, which may be absent. An empty table in a field is an empty list.
    pub fn table<T: DeserializeOwned>(&self, index: usize, name: &str) -> Result<T> {
        let mut fields = self.argument::<Option<Map<String, Value>>>(index, name)?.unwrap_or_default();
        fields.values_mut().filter(|field| **field == json!({})).for_each(|field| *field = json!([]));
        serde_path_to_error::deserialize(Value::Object(fields)).with_context(|| format!("bad `{name}`"))
    }

    pub fn callback(&self) -> Result<&Callback> {
        self.callback.as_ref().context("give it a function")
    }
}
