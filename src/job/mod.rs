//! Supervised shell commands. Each command runs under its own worker process, which outlives the host.

pub mod caller;
pub mod control;
mod excerpt;
mod handle;
pub mod keeper;
pub mod keys;
pub mod lines;
pub mod log;
mod processes;
mod record;
pub mod report;
mod retry;
mod supervisor;
pub mod worker;

pub use handle::Job;
pub use record::{Exit, JobDir, Record};
pub use supervisor::Supervisor;

/// The environment variable that holds a job's directory. Every process of the job inherits the variable, so
/// the job's processes can be found even after their parents have died.
pub const JOB_VARIABLE: &str = "ROUSE_JOB";

/// The size of a job's terminal until a viewer attaches.
const SCREEN: control::Size = control::Size { rows: 40, columns: 120 };
