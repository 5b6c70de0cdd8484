//! Makes a tool of a struct: its fields are the arguments, and their doc comments the schema's descriptions.

use std::{marker::PhantomData, sync::Arc};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ToolServices;
use crate::{
    agent::{Agent, Call, CallPlan, Tool},
    aliases,
    journal::{FileDiff, ToolKind, ToolOutput},
    provider::ToolSpec,
    rpc::Preview,
};

pub trait Builtin: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const KIND: ToolKind;
    const FOR_CHILDREN: bool = true;
    /// See [`Tool::gives_way`].
    const GIVES_WAY: bool = false;
    /// See [`ToolSpec::grammar`].
    const GRAMMAR: Option<&str> = None;
    /// An earlier tool that takes the same arguments, so that they need not be described twice.
    const ARGUMENTS_AS: Option<&str> = None;
    /// See [`Tool::variant_of`].
    const VARIANT_OF: Option<&str> = None;

    /// Corrects the mistakes that models often make in this tool's arguments.
    fn normalize_arguments(_arguments: &mut Value) {}

    /// Describes the call's effects. There is no default, so that a new tool cannot skip approval by
    /// omission.
    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan>;

    /// See [`Tool::parts`]. Only a variant has any.
    fn parts(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// See [`Tool::prepare`].
    fn prepare(&self, _call: &Call, _services: &ToolServices) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// What a person must see to approve the call, if neither its effects nor its diffs show it.
    fn shown_arguments(&self) -> Option<String> {
        None
    }

    fn preview(
        &self,
        _call: &Call,
        _services: &ToolServices,
    ) -> impl Future<Output = Result<Vec<FileDiff>>> + Send {
        async { Ok(Vec::new()) }
    }

    fn run(
        self,
        call: &Call,
        services: &Arc<ToolServices>,
    ) -> impl Future<Output = Result<ToolOutput>> + Send;
}

pub fn tool<T: Builtin>(services: &Arc<ToolServices>) -> Arc<dyn Tool> {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema =
        settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<T>();
    schema.remove("description");
    let mut description = T::DESCRIPTION.to_owned();
    if let Some(other) = T::ARGUMENTS_AS {
        description += &format!(" Arguments as in {other}.");
        RecursiveTransform(|schema: &mut Schema| drop(schema.remove("description"))).transform(&mut schema);
    }
    let spec = ToolSpec { name: T::NAME.into(), description, parameters: schema.into(), grammar: T::GRAMMAR };
    Arc::new(Adapter::<T> { spec, services: services.clone(), arguments: PhantomData })
}

/// Leaves out what costs tokens and tells a model nothing, and the nulls that some providers reject.
fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    for noise in ["title", "format", "minimum", "maximum", "default", "additionalProperties"] {
        fields.shift_remove(noise);
    }
    if let Some(Value::Array(types)) = fields.get("type") {
        fields["type"] = types[0].clone();
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(choices)) = fields.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &choices[..] {
            let only = only.clone();
            fields.shift_remove("anyOf");
            fields.extend(only);
        }
    }
}

struct Adapter<T> {
    spec: ToolSpec,
    services: Arc<ToolServices>,
    arguments: PhantomData<T>,
}

fn parse<T: Builtin>(arguments: &Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let example =
            aliases::example(T::NAME).map(|example| format!("\nA right call: {} {example}", T::NAME));
        anyhow!("Bad arguments for {}: {error}{}", T::NAME, example.unwrap_or_default())
    })
}

#[async_trait]
impl<T: Builtin> Tool for Adapter<T> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_builtin(&self) -> bool {
        true
    }

    fn for_children(&self) -> bool {
        T::FOR_CHILDREN
    }

    fn gives_way(&self) -> bool {
        T::GIVES_WAY
    }

    fn variant_of(&self) -> Option<&'static str> {
        T::VARIANT_OF
    }

    fn parts(&self, arguments: &Value) -> Option<Vec<(&'static str, Value)>> {
        T::VARIANT_OF.map(|_| parse::<T>(arguments).map(|call| call.parts()).unwrap_or_default())
    }

    fn kind(&self) -> ToolKind {
        T::KIND
    }

    fn normalize(&self, arguments: &mut Value) {
        let Some(fields) = arguments.as_object_mut() else { return };
        // Other agents' tools take a `description`, so models send one out of habit.
        fields.shift_remove("description");
        fields.retain(|_, value| !value.is_null());
        T::normalize_arguments(arguments);
    }

    fn plan(&self, arguments: &Value, agent: &Arc<Agent>) -> Result<CallPlan> {
        parse::<T>(arguments)?.plan(agent)
    }

    async fn prepare(&self, arguments: &Value, call: &Call) -> Result<bool> {
        parse::<T>(arguments)?.prepare(call, &self.services).await
    }

    async fn preview(&self, arguments: &Value, call: &Call) -> Result<Preview> {
        let parsed = parse::<T>(arguments)?;
        Ok(Preview {
            diffs: parsed.preview(call, &self.services).await?,
            arguments: parsed.shown_arguments(),
        })
    }

    async fn run(&self, arguments: Value, call: &Call) -> Result<ToolOutput> {
        parse::<T>(&arguments)?.run(call, &self.services).await
    }
}
