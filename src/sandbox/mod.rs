//! Confining a job with the kernel's help. `doc/rouse-sandbox.txt` says what that covers.
//!
//! The host works out a [`Policy`] for each job. The job's worker starts the shell under it, and then decides about
//! the job's connections for as long as it runs.

mod caches;
mod destination;
mod files;
mod hint;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
mod mirrors;
mod network;
mod place;
mod planted;
mod policy;
mod probe;
mod proxy;
mod resolver;
mod rules;
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "it is compiled here so that it cannot rot"))]
mod seatbelt;

pub use destination::{Destination, Listener, is_public, loopback};
pub use files::Access;
pub use hint::hint;
pub use launch::{Confined, Incidents, Launch};
#[cfg(target_os = "linux")]
use linux as system;
pub use network::listener_at;
pub use place::Place;
pub use policy::{Policy, Scope};
pub use probe::{Probe, Unavailable, try_out};
pub use rules::{added_dirs, check_project, listed_hosts, policy_for};
#[cfg(not(target_os = "linux"))]
use seatbelt as system;

/// Set in a confined job, so that programs can explain why they cannot reach something.
pub const SANDBOX_VARIABLE: &str = "ROUSE_SANDBOX";

/// Where a job finds its scratch directory. macOS cannot put one directory in the place of another.
const TMP: Option<&str> = if cfg!(target_os = "linux") { Some("/tmp") } else { None };
