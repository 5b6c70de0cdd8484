//! One executable that is the command line, the host and each job's worker. See `doc/architecture.md`.

mod agent;
mod aliases;
mod auth;
mod cli;
mod config;
mod editor;
mod extension;
mod files;
mod git;
mod host;
mod http;
mod id;
mod job;
mod journal;
mod library;
mod locks;
mod mcp;
mod permission;
mod provider;
mod review;
mod rpc;
mod sandbox;
mod secrets;
mod storage;
mod sys;
mod text;
mod tools;
mod worktree;

use clap::Parser;

fn main() -> std::process::ExitCode {
    cli::Arguments::parse().run()
}
