//! Makes a tool of a struct: its fields are the arguments, and their doc comments the schema's descriptions.

use std::{marker::PhantomData, sync::Arc};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ToolServices;
use crate::{
    agent::{Access, Call, Tool},
    journal::ToolOutput,
    provider::ToolSpec,
};

pub trait Builtin: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const FOR_CHILDREN: bool = true;

    /// Rewrites the near misses that models are known for.
    fn normalize_arguments(_arguments: &mut Value) {}

    fn access(&self, _call: &Call) -> Result<Access> {
        Ok(Access::Nothing)
    }

    fn preview(
        &self,
        _call: &Call,
        _kit: &ToolServices,
    ) -> impl Future<Output = Result<Option<String>>> + Send {
        async { Ok(None) }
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
    let spec =
        ToolSpec { name: T::NAME.into(), description: T::DESCRIPTION.into(), parameters: schema.into() };
    Arc::new(Adapter::<T> { spec, services: services.clone(), arguments: PhantomData })
}

/// Leaves out what costs tokens and tells a model nothing, and the nulls that some providers reject.
fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    for noise in ["title", "format", "minimum", "default", "additionalProperties"] {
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

fn parse<T: Builtin>(mut arguments: Value) -> Result<T> {
    if let Some(fields) = arguments.as_object_mut() {
        // Other agents' tools take this, so models send it out of habit.
        fields.shift_remove("description");
        fields.retain(|_, value| !value.is_null());
        T::normalize_arguments(&mut arguments);
    }
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| anyhow!("Bad arguments for {}: {error}", T::NAME))
}

#[async_trait]
impl<T: Builtin> Tool for Adapter<T> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn for_children(&self) -> bool {
        T::FOR_CHILDREN
    }

    fn access(&self, arguments: &Value, call: &Call) -> Result<Access> {
        parse::<T>(arguments.clone())?.access(call)
    }

    async fn preview(&self, arguments: &Value, call: &Call) -> Result<Option<String>> {
        parse::<T>(arguments.clone())?.preview(call, &self.services).await
    }

    async fn run(&self, arguments: Value, call: &Call) -> Result<ToolOutput> {
        parse::<T>(arguments)?.run(call, &self.services).await
    }
}
