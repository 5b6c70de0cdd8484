//! The edge where typed data becomes msgpack-RPC values, and back.

use anyhow::{Context, Result, bail};
use rmpv::Value;
use serde::{Serialize, de::DeserializeOwned};
use tokio::net::unix::OwnedWriteHalf;
use tokio_util::compat::Compat;

use super::Request;

/// A msgpack extension type that Neovim does not use.
const PACKED: i8 = 100;

/// The writing half of a connection, as nvim-rs wants it.
pub type Writer = Compat<OwnedWriteHalf>;

/// Encodes structs as maps, and leaves out absent fields, which Lua would see as a truthy `vim.NIL`.
pub fn encode(data: &impl Serialize) -> Result<Value> {
    let bytes = rmp_serde::to_vec_named(data)?;
    let mut value = rmpv::decode::read_value(&mut bytes.as_slice())?;
    drop_nils(&mut value);
    Ok(value)
}

/// Takes a packed value too.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    Ok(match value {
        Value::Ext(PACKED, bytes) => rmp_serde::from_slice(bytes)?,
        value => rmp_serde::from_slice(&to_bytes(value))?,
    })
}

/// Makes one opaque piece of a value. nvim-rs parses a message from its start again for each 80 KiB that arrives.
pub fn pack(value: Value) -> Value {
    Value::Ext(PACKED, to_bytes(&value))
}

fn to_bytes(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).expect("a Vec takes every write");
    bytes
}

/// The method's name and its argument.
pub fn encode_request(request: &Request) -> Result<(String, Value)> {
    let Value::Map(mut fields) = encode(request)? else { bail!("a request must be a map") };
    let (_, method) = fields.remove(0);
    Ok((method.as_str().context("a request must start with its method")?.to_owned(), Value::Map(fields)))
}

pub fn decode_request(method: &str, argument: Option<Value>) -> Result<Request> {
    let mut fields = match argument {
        Some(Value::Map(fields)) => fields,
        // Lua cannot tell an empty map from an empty array.
        Some(Value::Array(items)) if items.is_empty() => Vec::new(),
        None | Some(Value::Nil) => Vec::new(),
        Some(_) => bail!("the argument of `{method}` must be a map"),
    };
    fields.insert(0, ("method".into(), method.into()));
    decode(&Value::Map(fields)).with_context(|| format!("bad `{method}` request"))
}

fn drop_nils(value: &mut Value) {
    match value {
        Value::Map(fields) => {
            fields.retain(|(_, value)| !value.is_nil());
            fields.iter_mut().for_each(|(_, value)| drop_nils(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nils),
        _ => {}
    }
}
