//! The system calls that no safe library offers. This is rouse's only `unsafe` code.

#![expect(unsafe_code, reason = "each function wraps one or two system calls")]

#[cfg(target_os = "linux")]
mod linux;

use std::{os::unix::process::CommandExt, process::Command};

#[cfg(target_os = "linux")]
pub use linux::*;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use rustix::{
    process::{ioctl_tiocsctty, setsid},
    stdio::stdin,
};

/// Makes the program's standard input its controlling terminal. portable-pty does so only in a `spawn` of its own,
/// which leaves no room to confine the process.
pub fn control_by_terminal(command: &mut Command) {
    let take_terminal = || {
        // A host that was started under `nohup` would pass on that it ignores the terminal's signals.
        for ignored in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM] {
            // SAFETY: the default action runs no code of this program.
            unsafe { signal(ignored, SigHandler::SigDfl) }?;
        }
        SigSet::empty().thread_set_mask()?;
        setsid()?;
        Ok(ioctl_tiocsctty(stdin())?)
    };
    // SAFETY: the closure only makes system calls, so it takes no lock that a thread held at the fork.
    unsafe { command.pre_exec(take_terminal) };
}
