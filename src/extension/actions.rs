//! `ctx`: what an extension can do to its agent and to the agent's editor.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use mlua::{Lua, MultiValue, Table, UserData, UserDataRef};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    script::{Callback, Script},
    values, work,
};
use crate::{
    agent::{Agent, Sender},
    config::HumanDuration,
    journal::{Attachment, Delivery, Message, State},
    rpc::wire,
    text,
};

const EDITOR_CODE_TIMEOUT: Duration = Duration::from_secs(10);
const WIDEST_SEGMENT: usize = 80;

/// Weak, because it lives in the script's own Lua state and must not keep an agent in memory.
#[derive(Clone)]
pub struct Scope {
    script: Weak<Script>,
    agent: Weak<Agent>,
}

impl UserData for Scope {}

/// One call of a `ctx` function.
pub struct Action {
    pub script: Arc<Script>,
    pub agent: Arc<Agent>,
    /// Without the function among them, if there is one.
    arguments: Vec<Value>,
    callback: Option<Callback>,
}

#[derive(Clone, Copy, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Verb {
    After,
    Background,
    Confirm,
    Editor,
    Env,
    Every,
    Exec,
    Get,
    HasEditor,
    Input,
    Notify,
    Select,
    Send,
    Set,
    Sleep,
    Status,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sending {
    wake: bool,
}

impl Scope {
    pub fn new(script: &Arc<Script>, agent: &Arc<Agent>) -> Self {
        Self { script: Arc::downgrade(script), agent: Arc::downgrade(agent) }
    }

    pub fn upgrade(&self) -> Option<(Arc<Script>, Arc<Agent>)> {
        self.script.upgrade().zip(self.agent.upgrade())
    }
}

pub fn table(lua: &Lua) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for &verb in <Verb as strum::VariantArray>::VARIANTS {
        let function = move |lua: Lua, (scope, given): (UserDataRef<Scope>, MultiValue)| {
            let action = Action::new(&lua, &scope, given);
            async move {
                let result = async { action?.perform(verb).await }.await;
                values::outcome(&lua, result.with_context(|| format!("ctx.{verb}")))
            }
        };
        table.set(verb.to_string(), lua.create_async_function(function)?)?;
    }
    Ok(table)
}

impl Action {
    fn new(lua: &Lua, scope: &Scope, given: MultiValue) -> Result<Self> {
        let (script, agent) = scope.upgrade().context("its agent has been unloaded")?;
        let mut action = Self { script, agent, arguments: Vec::new(), callback: None };
        for value in given {
            let taken = match value {
                mlua::Value::Function(function) => {
                    Callback::new(lua, function).map(|it| action.callback = Some(it))
                }
                value => values::from_lua(lua, value).map(|value| action.arguments.push(value)),
            };
            taken.map_err(|error| anyhow!("{error}"))?;
        }
        Ok(action)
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

    async fn perform(self, verb: Verb) -> Result<Value> {
        let agent = &self.agent;
        let key = || anyhow::Ok(format!("{}/{}", self.script.name, self.argument::<String>(0, "key")?));
        match verb {
            Verb::Exec => return work::exec(&self).await,
            Verb::Background => return work::background(&self),
            Verb::Editor => return self.run_in_editor().await,
            Verb::HasEditor => {
                return Ok(self.script.services.editors.of(agent.root().id()).is_some().into());
            }
            Verb::Select => {
                return self.ask("select", self.argument::<Vec<String>>(1, "choices")?.into()).await;
            }
            Verb::Input => {
                return self.ask("input", self.argument::<Option<String>>(1, "default")?.into()).await;
            }
            Verb::Confirm => return Ok((self.ask("select", json!(["Yes", "No"])).await? == "Yes").into()),
            Verb::Get => return Ok(agent.recall(&key()?)),
            Verb::Env => {
                let name: String = self.argument(0, "name")?;
                return Ok(agent.await_env().await.variables.get(&name).into());
            }
            Verb::Set => agent.remember(key()?, self.argument(1, "value")?)?,
            // What is left of replaced code must not overwrite its successor's.
            Verb::Status if self.script.retired.is_cancelled() => {}
            Verb::Status => {
                let text = values::text(self.argument(1, "text")?).filter(|text| !text.is_empty());
                agent.root().set_segment(key()?, text.map(|text| text::headline(&text, WIDEST_SEGMENT)));
            }
            Verb::Notify => agent.note(self.argument(0, "text")?),
            Verb::Send => self.send()?,
            Verb::Sleep => tokio::time::sleep(self.argument::<HumanDuration>(0, "duration")?.0).await,
            Verb::After => work::repeat(&self, 1)?,
            Verb::Every => work::repeat(&self, usize::MAX)?,
        }
        Ok(Value::Null)
    }

    fn send(&self) -> Result<()> {
        let (text, Sending { wake }): (String, _) = (self.argument(0, "text")?, self.options(1)?);
        anyhow::ensure!(!text.trim().is_empty(), "the text is empty");
        // A timer must not undo a person's stop.
        if !wake || matches!(self.agent.state(), State::Paused | State::Killed) {
            self.agent.notify_model(text);
            return Ok(());
        }
        let label = format!("from the extension {}", self.script.name);
        let origin = Attachment { text: format!("(This message is {label}.)"), label, image: None };
        self.agent.send(Message { text, attachments: vec![origin] }, Delivery::Steer, Sender::Program)
    }

    async fn run_in_editor(&self) -> Result<Value> {
        let editor =
            self.script.services.editors.of(self.agent.root().id()).context("the agent has no editor")?;
        let arguments = match self.argument(1, "args")? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            single => vec![single],
        };
        let arguments = arguments.iter().map(wire::encode).collect::<Result<_>>()?;
        let source: String = self.argument(0, "source")?;
        let answer = tokio::time::timeout(EDITOR_CODE_TIMEOUT, editor.exec(&source, arguments)).await;
        wire::decode(&answer.context("the editor is busy")??)
    }

    /// With nobody there to ask, the answer is that of a person who declines.
    async fn ask(&self, function: &str, offered: Value) -> Result<Value> {
        let question = json!({ "prompt": self.argument::<String>(0, "prompt")?, "offered": offered });
        let Some(editor) = self.script.services.editors.of(self.agent.root().id()) else {
            return Ok(Value::Null);
        };
        Ok(editor.ask(&format!("dialog.{function}"), &question).await.unwrap_or_default())
    }
}
