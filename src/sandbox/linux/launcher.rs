//! Starts a confined program. A copy of the worker confines itself, and then becomes the program.
//!
//! The copy sends back the filter's descriptor over a socket, and the text of any error.

use std::{
    io,
    io::{IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    process::{Child, Command},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags, recvmsg, sendmsg,
    },
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};

use super::{Broker, filter, landlock, mounts};
use crate::{sandbox::Policy, sys, text};

pub fn command(program: &Path, _: &Policy) -> Command {
    Command::new(program)
}

pub fn start(command: Command, policy: &Policy) -> Result<(Child, Broker)> {
    let ((mut reports, mut worker), policy) = (UnixStream::pair()?, policy.clone());
    let program = command.get_program().to_owned();
    let child = sys::spawn_after(command, move || {
        // `spawn` would pass on only the error's number.
        confine(&worker, &policy).or_else(|error| {
            worker.write_all(format!("{error:#}").as_bytes()).and(Err(io::ErrorKind::Other.into()))
        })
    });

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut rights, mut error) = (RecvAncillaryBuffer::new(&mut space), vec![b' ']);
    recvmsg(&reports, &mut [IoSliceMut::new(&mut error)], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    reports.read_to_end(&mut error)?;
    let error = text::decode(error.trim_ascii());
    ensure!(error.is_empty(), "{error}");
    let child = child.with_context(|| format!("cannot run {}", program.display()))?;
    let notifications = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((child, Broker(notifications.context("the process died before it was confined")?)))
}

fn confine(worker: &UnixStream, policy: &Policy) -> Result<()> {
    let dir = std::env::current_dir()?;
    mounts::enter(policy)?;
    // The old working directory still lies on a writable mount.
    std::env::set_current_dir(&dir).with_context(|| format!("cannot enter {}", dir.display()))?;
    landlock::restrict(policy).context("cannot use Landlock")?;
    // Root would otherwise keep the right to make the mounts writable again.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    send_descriptor(worker, filter::install().context("cannot install a seccomp filter")?)?;
    Ok(sys::close_others_on_exec()?)
}

fn send_descriptor(worker: &UnixStream, descriptor: OwnedFd) -> Result<()> {
    let (mut space, descriptors) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [descriptor.as_fd()]);
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(worker, &[IoSlice::new(b" ")], &mut rights, SendFlags::empty())?;
    Ok(())
}
