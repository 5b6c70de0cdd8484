//! One loaded extension: what it registered, and calls into its functions.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use anyhow::{Context, Result, bail};
use mlua::{Function, Lua, RegistryKey, Table, UserData};
use parking_lot::Mutex;
use serde_json::{Value, json};
use strum::VariantNames;
use tokio_util::sync::CancellationToken;

use super::{
    Services,
    event::ExtensionEvent,
    owner::{LINEAGE, Lineage, Owner, Source, WeakOwner},
    runtime,
    runtime::Runtime,
    values,
};
use crate::{agent::Agent, id::Id, journal::ToolKind, provider::ToolSpec};

const MAKE_CONTEXT: &str = "make_context";

pub struct Script {
    pub name: String,
    /// The file, or the directory of its `init.lua`.
    pub path: PathBuf,
    pub tools: Vec<ScriptTool>,
    pub commands: Vec<(crate::rpc::Command, Callback)>,
    pub handlers: Vec<(ExtensionEvent, Callback)>,
    pub services: Arc<Services>,
    /// Cancelled when the script is replaced or unloaded, which ends its loops.
    pub retired: CancellationToken,
    /// The latest job for each command line that the script has run on a terminal.
    pub last_jobs: Mutex<HashMap<String, Id>>,
    runtime: Runtime,
}

pub struct ScriptTool {
    pub spec: ToolSpec,
    pub kind: ToolKind,
    pub callback: Callback,
    pub title: Option<Callback>,
    pub summary: Option<Callback>,
}

/// The script and the owner that a `ctx` acts on. The references are weak, because a scope lives in the
/// script's own Lua state and must keep neither the script nor an agent in memory.
pub struct Scope {
    script: Weak<Script>,
    owner: WeakOwner,
}

impl UserData for Scope {}

impl Scope {
    pub fn upgrade(&self) -> Option<(Arc<Script>, Owner)> {
        self.script.upgrade().zip(self.owner.upgrade())
    }
}

/// Makes the table of `ctx` functions.
pub type CtxFunctions = fn(&Lua) -> mlua::Result<Table>;

/// One of a script's Lua functions.
#[derive(Clone)]
pub struct Callback {
    function: Arc<RegistryKey>,
    /// A hash of the function's code, which is the same for all the closures that are made of that code.
    pub code: u64,
}

/// What `rouse.tool`, `rouse.command` or `rouse.on` was given.
struct Registration {
    name: String,
    description: String,
    parameters: Value,
    kind: Value,
    callback: Callback,
    title: Option<Callback>,
    summary: Option<Callback>,
}

impl Callback {
    pub fn new(lua: &Lua, function: Function) -> mlua::Result<Self> {
        let code = BuildHasherDefault::<DefaultHasher>::new().hash_one(function.dump(false));
        Ok(Self { function: Arc::new(lua.create_registry_value(function)?), code })
    }
}

impl Script {
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join("init.lua") } else { path.to_owned() }
    }

    pub async fn load(
        path: &Path,
        source: String,
        services: Arc<Services>,
        ctx: CtxFunctions,
    ) -> Result<Arc<Self>> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (runtime, file) = (Runtime::start()?, Self::file(path));
        let [tools, commands, handlers] =
            runtime.run(async move |lua| register(&lua, &file, source, ctx).await).await?;
        let tools = tools.into_iter().map(
            |Registration { name, description, parameters, kind, callback, title, summary }| {
                let parameters = schema(parameters).with_context(|| format!("the parameters of `{name}`"))?;
                let kind: Option<ToolKind> =
                    serde_json::from_value(kind).with_context(|| format!("the kind of `{name}`"))?;
                Ok(ScriptTool {
                    spec: ToolSpec { name, description, parameters, grammar: None },
                    kind: kind.unwrap_or_default(),
                    callback,
                    title,
                    summary,
                })
            },
        );
        let commands = commands.into_iter().map(|Registration { name, description, callback, .. }| {
            (crate::rpc::Command { name, description, arguments: Vec::new() }, callback)
        });
        let handlers = handlers.into_iter().map(|handler| Ok((handler.name.parse()?, handler.callback)));
        Ok(Arc::new(Self {
            name,
            path: path.to_owned(),
            tools: tools.collect::<Result<_>>()?,
            commands: commands.collect(),
            handlers: handlers.collect::<Result<_>>()?,
            services,
            retired: CancellationToken::new(),
            last_jobs: Mutex::default(),
            runtime,
        }))
    }

    pub fn handlers_of(&self, wanted: ExtensionEvent) -> impl Iterator<Item = &Callback> {
        self.handlers.iter().filter(move |(event, _)| *event == wanted).map(|(_, callback)| callback)
    }

    /// Whether the extension has a part that belongs to the project.
    pub fn is_resident(&self) -> bool {
        self.handlers_of(ExtensionEvent::Project).next().is_some()
    }

    /// Calls `callback(argument, ctx)`. This does not lock the agent, so `Hook::observe` may use it.
    pub fn call(
        self: &Arc<Self>,
        source: Source,
        callback: &Callback,
        agent: &Arc<Agent>,
        argument: Value,
    ) -> impl Future<Output = Result<Value>> + use<> {
        let lineage = Lineage { source, ..Lineage::default() };
        self.call_for(&Owner::Agent(agent.clone()), lineage, callback, Some(argument))
    }

    /// Like [`Self::call`], for any owner. With no argument, it calls `callback(ctx)`.
    pub fn call_for(
        self: &Arc<Self>,
        owner: &Owner,
        lineage: Lineage,
        callback: &Callback,
        argument: Option<Value>,
    ) -> impl Future<Output = Result<Value>> + use<> {
        let scope = Scope { script: Arc::downgrade(self), owner: owner.downgrade() };
        let (owner, callback) = (owner.clone(), callback.clone());
        let running = self.runtime.run(async move |lua| {
            let make_context: Function = lua.named_registry_value(MAKE_CONTEXT)?;
            let context: mlua::Value =
                make_context.call((scope, values::to_lua(&lua, &owner.into_facts())?))?;
            let argument = argument.map(|argument| values::to_lua(&lua, &argument)).transpose()?;
            let arguments: mlua::MultiValue = argument.into_iter().chain([context]).collect();
            let function: Function = lua.registry_value(&callback.function)?;
            let running = lineage.children.clone().guard(function.call_async(arguments));
            values::from_lua(&lua, LINEAGE.scope(lineage, running).await?)
        });
        // The future keeps the script alive, so that a reload does not end a call in progress.
        let script = self.clone();
        async move { running.await.with_context(|| format!("extension {}", script.name)) }
    }
}

async fn register(
    lua: &Lua,
    file: &Path,
    source: String,
    ctx: CtxFunctions,
) -> mlua::Result<[Vec<Registration>; 3]> {
    let native = values::json_functions(lua)?;
    native.set("is_overdue", lua.create_function(|lua, ()| Ok(runtime::is_overdue(lua)))?)?;
    let logged = file.display().to_string();
    let print = move |_: &Lua, parts: mlua::MultiValue| {
        let parts = parts.iter().map(mlua::Value::to_string).collect::<mlua::Result<Vec<_>>>()?;
        tracing::info!("{logged}: {}", parts.join(" "));
        Ok(())
    };
    native.set("print", lua.create_function(print)?)?;

    let given = (native, ctx(lua)?, ExtensionEvent::VARIANTS.to_vec(), file.parent());
    let (registered, make_context): (Table, Function) =
        lua.load(include_str!("prelude.lua")).set_name("=rouse").call(given)?;
    lua.set_named_registry_value(MAKE_CONTEXT, make_context)?;
    // Lua truncates long chunk names, so the name is only the path's last two parts. The caller adds the
    // whole path to a loading error.
    let short: PathBuf = file.iter().skip(file.iter().count().saturating_sub(2)).collect();
    lua.load(source).set_name(format!("@{}", short.display())).exec_async().await?;
    registered.set("closed", true)?;

    let read = |spec: Table| {
        // A tool's table may hold fields of its author's own under these names, which are not for rouse.
        let optional = |name: &str| match spec.get(name)? {
            mlua::Value::Function(function) => Callback::new(lua, function).map(Some),
            _ => Ok(None),
        };
        Ok(Registration {
            name: spec.get("name")?,
            description: spec.get::<Option<String>>("description")?.unwrap_or_default(),
            parameters: values::from_lua(lua, spec.get("parameters")?)?,
            kind: values::from_lua(lua, spec.get("kind")?)?,
            callback: Callback::new(lua, spec.get("run")?)?,
            title: optional("title")?,
            summary: optional("summary")?,
        })
    };
    let all = |kind| registered.get::<Vec<Table>>(kind)?.into_iter().map(read).collect::<mlua::Result<_>>();
    Ok([all("tools")?, all("commands")?, all("handlers")?])
}

/// Checks and completes a tool's schema. A schema that the provider rejects would fail every later request.
fn schema(mut written: Value) -> Result<Value> {
    if written.is_null() || written == json!({}) {
        written = json!({ "type": "object" });
    }
    if written["type"] != "object" {
        bail!("they must be a JSON Schema whose `type` is \"object\"");
    }
    if written["properties"].is_null() {
        written["properties"] = json!({});
    }
    drop_empty_lists(&mut written);
    Ok(written)
}

/// Removes each empty `required`, which Lua's `{}` would turn into an object where providers expect an array.
fn drop_empty_lists(schema: &mut Value) {
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|name, value| name != "required" || *value != json!({}));
        for value in fields.values_mut() {
            drop_empty_lists(value);
        }
    }
}
