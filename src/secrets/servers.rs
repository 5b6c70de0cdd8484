//! Picks the keys out of MCP servers' entries: their variables, arguments, addresses and headers.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::{Mask, scrub::generated_words, values::in_variable};
use crate::config::{McpServer, McpTransport};

/// Whatever `NAME=value`, `Name: value` or `--name value` gives to a name, without a scheme such as `Bearer`.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:([\w-]+)["']?[=:]|(--[\w-]+)\s)\s*["']?"#;
    Regex::new(&format!(r#"(?i-u){name}(?:(?:bearer|basic|token) +)?(?u)([^\s&"',;-][^\s&"',;]*)"#))
        .expect("the pattern is valid")
});

/// The entry as it is written, without its keys. A value that could be code stays, whatever its name, since the
/// user approves what they are shown.
pub fn masked_entry(server: &McpServer) -> String {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || "-_.+/=:@%".contains(c);
    let keys = in_transport(&server.transport);
    let keys = keys.iter().filter(|key| key.chars().all(is_inert)).map(|key| (key.as_str(), "a key"));
    Mask::new(keys).apply(format!("{:#}", server.written))
}

pub fn in_transport(transport: &McpTransport) -> Vec<String> {
    let mut found = Vec::new();
    match transport {
        McpTransport::Stdio { command, env, .. } => {
            for (before, word) in command.iter().zip(&command[1..]) {
                let is_value = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
                found.extend(in_value(if is_value { before } else { "" }, word));
            }
            found.extend(env.iter().flat_map(|(name, value)| in_value(name, value)));
        }
        McpTransport::Http { url, headers, oauth } => {
            found.extend(in_value("", url.as_str()));
            found.extend(in_value("", &percent_decode_str(url.as_str()).decode_utf8_lossy()));
            for (name, value) in headers {
                found.extend(in_value("", &format!("{name}: {}", String::from_utf8_lossy(value.as_bytes()))));
            }
            found.extend(oauth.client_secret.clone());
        }
    }
    found
}

fn in_value(name: &str, value: &str) -> Vec<String> {
    let mut found = in_variable(name, value);
    let mut position = 0;
    while let Some(pair) = PAIR.captures_at(value, position) {
        let Some(name) = pair.get(1).or(pair.get(2)) else { break };
        // The value may hold further pairs, as an address does.
        position = name.end();
        let is_login =
            ["authorization", "cookie"].iter().any(|it| name.as_str().to_lowercase().ends_with(it));
        found.extend(in_variable(if is_login { "token" } else { name.as_str() }, &pair[3]));
    }
    // A path may well hold a hash.
    if !value.starts_with(['/', '~', '.']) {
        found.extend(generated_words(value).map(str::to_owned));
    }
    found
}
