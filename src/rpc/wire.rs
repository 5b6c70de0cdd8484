//! The edge where typed data becomes msgpack-RPC values, and back.

use anyhow::{Result, bail};
use rmpv::Value;
use serde::{Serialize, de::DeserializeOwned};

/// A msgpack extension type that Neovim does not use.
const PACKED: i8 = 100;

/// Encodes structs as maps, and leaves out absent fields, which Lua would see as a truthy `vim.NIL`.
pub fn encode(data: &impl Serialize) -> Result<Value> {
    let bytes = rmp_serde::to_vec_named(data)?;
    let mut value = rmpv::decode::read_value(&mut bytes.as_slice())?;
    drop_nils(&mut value);
    Ok(value)
}

/// Decodes a plain value, or a value made by [`pack`].
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    let bytes = match value {
        Value::Ext(PACKED, bytes) => bytes,
        value => &to_bytes(value),
    };
    // Without the erasure, the whole msgpack decoder would be compiled again for each of some 300 types.
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    Ok(erased_serde::deserialize(&mut <dyn erased_serde::Deserializer>::erase(&mut decoder))?)
}

/// Wraps a value in one opaque blob. nvim-rs parses a message from its start again for each 80 KiB that
/// arrives, which is slow for a large tree of values but not for a blob.
pub fn pack(value: Value) -> Value {
    Value::Ext(PACKED, to_bytes(&value))
}

pub fn to_bytes(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).expect("a Vec takes every write");
    bytes
}

/// Decodes a request's one argument, a map of its fields.
pub fn decode_argument<T: DeserializeOwned>(argument: Option<Value>) -> Result<T> {
    match argument {
        Some(fields @ Value::Map(_)) => decode(&fields),
        // Lua cannot tell an empty map from an empty array.
        Some(Value::Array(items)) if items.is_empty() => decode(&Value::Map(Vec::new())),
        None | Some(Value::Nil) => decode(&Value::Map(Vec::new())),
        Some(_) => bail!("its argument must be a map"),
    }
}

fn drop_nils(value: &mut Value) {
    match value {
        Value::Map(fields) => {
            fields.retain(|(_, value)| !value.is_nil());
            for (_, value) in fields {
                drop_nils(value);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nils(item);
            }
        }
        _ => {}
    }
}
