//! One executable that is the command line, the host and each job's worker. See `doc/architecture.md`.

mod agent;
mod cli;
mod config;
mod editor;
mod extension;
mod files;
mod git;
mod host;
mod job;
mod journal;
mod model;
mod protocol;
mod queues;
mod review;
mod text;
mod tools;

use clap::Parser;

fn main() -> std::process::ExitCode {
    cli::Arguments::parse().run()
}
