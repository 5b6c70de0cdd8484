//! MCP servers. Most tests use `server.py`, and `make test-mcp` adds the reference servers and conformance suite.

mod approval;
mod calls;
mod conformance;
mod http;
mod keys;
mod planted;
mod reference;
mod settings;
mod user;

use std::fs;

use crate::support::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/server.py");
const LOOPBACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/loopback.cjs");
/// Where `make test-mcp` installs the reference programs.
const KIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/mcp/node_modules/.bin");

/// The settings for a server in these modes of `server.py`.
fn fake(name: &str, modes: &[&str]) -> String {
    format!("[mcp.{name}]\ncommand = {:?}\n", [&["python3", SERVER, name], modes].concat())
}

/// A call of one tool of the server `fake`.
fn tool(name: &str, words: &str) -> Reply {
    call("mcp", json!({ "server": "fake", "tool": name, "arguments": { "words": words } }))
}

fn search(words: &str) -> Reply {
    call("mcp", json!({ "search": words }))
}

/// A model that makes the call, and then answers with its result.
fn relaying(reply: Reply) -> Model {
    Model::new(move |request| if request.turn() == 0 { reply.clone() } else { say(request.last()) })
}

/// Starts `server.py` in the mode `http` and these, and returns its port.
fn serve(world: &World, modes: &[&str]) -> String {
    let server = world.launch(world.program("python3").args([SERVER, "fake", "http"]).args(modes));
    until_shown("\n", || fs::read_to_string(&server.out).unwrap()).trim().to_owned()
}

/// How many of the messages that a server has received begin with `start`.
fn received(world: &World, server: &str, start: &str) -> usize {
    let log = fs::read_to_string(world.root.join(format!("home/{server}.log"))).unwrap_or_default();
    log.lines().filter(|line| line.starts_with(start)).count()
}

/// Has a sign-in page opened by a browser that consents at once.
fn install_browser(world: &World) {
    world.sh(r#"mkdir -p ~/../bin; cd ~/../bin
        printf '#!/bin/sh\nexec curl -sL "$1"\n' | tee open > xdg-open; chmod +x open xdg-open"#);
}
