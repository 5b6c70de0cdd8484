//! Supervised shell commands. Each runs under its own worker process, which outlives the host.

pub mod control;
mod handle;
pub mod keys;
pub mod log;
mod processes;
mod record;
pub mod report;
mod supervisor;
pub mod worker;

pub use handle::Job;
use record::FORMAT;
pub use record::{Exit, Record};
pub use supervisor::Supervisor;

/// Holds a job's directory in every process that the job starts, which is how strays are found.
pub const JOB_VARIABLE: &str = "ROUSE_JOB";

/// A job's terminal until somebody attaches.
const SCREEN: control::Size = control::Size { rows: 40, columns: 120 };
