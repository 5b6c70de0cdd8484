//! One call of a `ctx` function, and its arguments.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use mlua::{Lua, MultiValue};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    script::{Callback, Scope, Script},
    values,
};
use crate::{agent::Agent, id::Id};

pub struct Action {
    pub script: Arc<Script>,
    pub agent: Arc<Agent>,
    /// The background function that makes the call, if any.
    pub work: Option<Id>,
    /// The arguments, except for a function, which is stored in `callback`.
    arguments: Vec<Value>,
    callback: Option<Callback>,
}

impl Action {
    pub fn new(lua: &Lua, scope: &Scope, given: MultiValue) -> Result<Self> {
        let (script, agent) = scope.upgrade().context("its agent has been unloaded")?;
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
        Ok(Self { script, agent, work: scope.work.clone(), arguments, callback })
    }

    pub fn argument<T: DeserializeOwned>(&self, index: usize, name: &str) -> Result<T> {
        T::deserialize(self.arguments.get(index).unwrap_or(&Value::Null))
            .with_context(|| format!("bad `{name}`"))
    }

    pub fn options<T: DeserializeOwned + Default>(&self, index: usize) -> Result<T> {
        Ok(self.argument::<Option<T>>(index, "options")?.unwrap_or_default())
    }

    pub fn callback(&self) -> Result<&Callback> {
        self.callback.as_ref().context("give it a function")
    }
}
