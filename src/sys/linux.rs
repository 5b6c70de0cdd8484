//! The calls that the sandbox needs on Linux.

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::{fs::MetadataExt, process::CommandExt},
    },
    process::{Child, Command},
};

use libc::{c_int, c_long, seccomp_notif, sock_filter};
use rustix::mount::MountAttrFlags;

fn check(result: impl Into<c_long>) -> io::Result<c_long> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Starts the command in a copy of this process that has run `prepare`. Fails if this one has several threads.
pub fn spawn_after(
    mut command: Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Child> {
    // The directory has two links of its own, and one for each thread.
    if fs::metadata("/proc/self/task")?.nlink() != 3 {
        return Err(io::Error::other("a process with several threads cannot fork safely"));
    }
    // SAFETY: there is no other thread, so the copy inherits no lock that it could wait for.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Enters new user, mount and IPC namespaces. Fails if the process has several threads.
pub fn unshare() -> io::Result<()> {
    // SAFETY: it takes no pointer, and these flags leave the table of descriptors shared.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWIPC) }).map(drop)
}

/// Sets attributes on one mount.
pub fn restrict_mount(mount: BorrowedFd, attributes: MountAttrFlags) -> io::Result<()> {
    mount_setattr(mount, attributes, libc::AT_EMPTY_PATH)
}

/// Sets attributes on a mount and on all those below it.
pub fn restrict_mounts(top: BorrowedFd, attributes: MountAttrFlags) -> io::Result<()> {
    mount_setattr(top, attributes, libc::AT_EMPTY_PATH | libc::AT_RECURSIVE)
}

fn mount_setattr(mount: BorrowedFd, attributes: MountAttrFlags, flags: c_int) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (mount, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the path is a C string, and `change` is as long as `size` says.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &raw const change, size)
    })
    .map(drop)
}

/// Keeps every descriptor but the standard three from the next program.
pub fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: with this flag nothing is closed yet, so every owned descriptor stays valid.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }).map(drop)
}

/// Returns the descriptor for the filter's notifications.
pub fn install_filter(code: &mut [sock_filter]) -> io::Result<OwnedFd> {
    let length = code.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len: length, filter: code.as_mut_ptr() };
    // Without the second flag, a signal would restart a `connect` that the broker has already made.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` points at `length` instructions.
    let made = check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(made as c_int) })
}

pub fn receive(notifications: BorrowedFd) -> io::Result<seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut received = seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request writes one `seccomp_notif`.
    check(unsafe {
        libc::ioctl(notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut received)
    })?;
    Ok(received)
}

pub fn check_is_valid(notifications: BorrowedFd, id: u64) -> io::Result<()> {
    // SAFETY: the request reads one `u64`.
    check(unsafe {
        libc::ioctl(notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id)
    })
    .map(drop)
}

/// Ends a call with zero, or with an error.
pub fn respond(notifications: BorrowedFd, id: u64, result: io::Result<()>) -> io::Result<()> {
    let error = result.err().map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EIO));
    let mut response = libc::seccomp_notif_resp { id, val: 0, error, flags: 0 };
    // SAFETY: the request reads one `seccomp_notif_resp`.
    check(unsafe {
        libc::ioctl(notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response)
    })
    .map(drop)
}

/// Ends a call with a copy of `result` as the descriptor that it returns.
pub fn respond_with(
    notifications: BorrowedFd,
    id: u64,
    result: BorrowedFd,
    closes_on_exec: bool,
) -> io::Result<()> {
    let response = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: result.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: if closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
    };
    // SAFETY: the request reads one `seccomp_notif_addfd`.
    check(unsafe {
        libc::ioctl(notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const response)
    })
    .map(drop)
}

/// Fills `buffer` from another process's memory.
pub fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote =
        libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: `local` is the whole of `buffer`, and the kernel checks `remote` against the other process.
    let read =
        check(unsafe { libc::process_vm_readv(pid.cast_signed(), &local, 1, &remote, 1, 0) } as c_long)?;
    if read as usize == buffer.len() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
}
