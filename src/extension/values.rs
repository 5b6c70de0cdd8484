//! Conversions between Lua values and JSON. All data crosses to and from an extension's thread as JSON.

use anyhow::{Result, anyhow};
use mlua::{
    Lua, LuaSerdeExt, Table,
    serde::{de, ser},
};
use serde_json::Value;

/// `null` becomes `nil`, because mlua's default placeholder for it is truthy.
pub fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<mlua::Value> {
    lua.to_value_with(value, ser::Options::new().serialize_none_to_null(false).serialize_unit_to_null(false))
}

/// Keys are sorted, so that a tool's schema is the same in every request.
pub fn from_lua(lua: &Lua, value: mlua::Value) -> mlua::Result<Value> {
    lua.from_value_with(value, de::Options::new().sort_keys(true)).map(to_json)
}

/// The conversion goes through msgpack's values, which can hold a string that is not UTF-8. `string.sub` makes one
/// whenever it cuts a character in two, and that must cost only the character.
fn to_json(value: rmpv::Value) -> Value {
    match value {
        rmpv::Value::Binary(bytes) => String::from_utf8_lossy(&bytes).into(),
        rmpv::Value::Array(items) => items.into_iter().map(to_json).collect(),
        rmpv::Value::Map(fields) => {
            let field = |(key, value)| (text(to_json(key)).unwrap_or_default(), to_json(value));
            fields.into_iter().map(field).collect()
        }
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}

/// What a function returned, for a person or a model to read.
pub fn text(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

/// Converts a result to the pair that the prelude expects: the error message or `nil`, and then the value.
pub fn outcome(lua: &Lua, result: Result<Value>) -> mlua::Result<(Option<String>, mlua::Value)> {
    match result {
        Ok(value) => Ok((None, to_lua(lua, &value)?)),
        Err(error) => Ok((Some(format!("{error:#}")), mlua::Value::Nil)),
    }
}

pub fn json_functions(lua: &Lua) -> mlua::Result<Table> {
    let encode = |lua: &Lua, (_, value): (mlua::Value, mlua::Value)| {
        outcome(
            lua,
            from_lua(lua, value).map(|value| value.to_string().into()).map_err(|error| anyhow!("{error}")),
        )
    };
    let decode = |lua: &Lua, (_, text): (mlua::Value, mlua::LuaString)| {
        outcome(lua, serde_json::from_slice(&text.as_bytes()).map_err(|error| anyhow!("not JSON: {error}")))
    };
    lua.create_table_from([
        ("encode", lua.create_function(encode)?),
        ("decode", lua.create_function(decode)?),
    ])
}
