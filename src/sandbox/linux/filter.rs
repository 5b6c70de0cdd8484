//! The seccomp filter. It sends `connect` and `listen` to the broker, and closes the ways around them.

use std::{mem::offset_of, os::fd::OwnedFd};

use anyhow::{Result, bail};
use libc::{c_int, c_long, seccomp_data, sock_filter};

use crate::sys;

type Code = Vec<sock_filter>;

/// Marks the calls of x86-64's x32 ABI, which have other numbers under the same architecture.
const X32_BIT: u32 = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const TYPE_MASK: c_int = 0xf;

/// Installs the filter, and returns the descriptor from which its notifications are read.
pub fn install() -> Result<OwnedFd> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => 0xc000_003e,
        "aarch64" => 0xc000_00b7,
        other => bail!("there is none for {other}"),
    };
    Ok(sys::install_filter(&mut program(architecture))?)
}

fn program(architecture: u32) -> Code {
    let (allow, notify) = (verdict(libc::SECCOMP_RET_ALLOW), verdict(libc::SECCOMP_RET_USER_NOTIF));
    let fail = |errno: c_int| verdict(libc::SECCOMP_RET_ERRNO | errno.cast_unsigned());
    let of_type =
        |kind: c_int, then: &Code| when(argument(1), TYPE_MASK.cast_unsigned(), kind.cast_unsigned(), then);

    // A Unix datagram socket can send to any path without connecting, even if it was made as one of a pair.
    let unix = [of_type(libc::SOCK_STREAM, &allow), of_type(libc::SOCK_SEQPACKET, &allow)].concat();
    let tcp = [on_argument(2, 0, &allow), on_argument(2, libc::IPPROTO_TCP, &allow)].concat();
    let internet = [of_type(libc::SOCK_STREAM, &tcp), of_type(libc::SOCK_DGRAM, &notify)].concat();
    let socket = [
        on_argument(0, libc::AF_UNIX, &unix),
        on_argument(0, libc::AF_INET, &internet),
        on_argument(0, libc::AF_INET6, &internet),
        on_argument(0, libc::AF_NETLINK, &on_argument(2, libc::NETLINK_ROUTE, &allow)),
        fail(libc::EACCES),
    ];
    // TCP Fast Open connects without a `connect`.
    let flag = libc::MSG_FASTOPEN.cast_unsigned();
    let fast_open = |flags| when(argument(flags), flag, flag, &fail(libc::EOPNOTSUPP));
    // These type into the terminal, and so into whatever reads it later.
    let typing =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| on_argument(1, request as c_int, &fail(libc::EPERM)));
    // io_uring makes calls that no filter sees, and the kernel's keyring holds the user's secrets.
    let missing = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];

    let native = [
        when(offset_of!(seccomp_data, nr), X32_BIT, X32_BIT, &fail(libc::ENOSYS)),
        on_call(libc::SYS_connect, &notify),
        on_call(libc::SYS_listen, &notify),
        on_call(libc::SYS_socket, &socket.concat()),
        on_call(libc::SYS_socketpair, &[on_argument(0, libc::AF_UNIX, &unix), fail(libc::EACCES)].concat()),
        on_call(libc::SYS_sendto, &[fast_open(3), allow.clone()].concat()),
        on_call(libc::SYS_sendmsg, &[fast_open(2), allow.clone()].concat()),
        on_call(libc::SYS_sendmmsg, &[fast_open(3), allow.clone()].concat()),
        on_call(libc::SYS_ioctl, &[typing.concat(), allow.clone()].concat()),
        missing.map(|call| on_call(call, &fail(libc::ENOSYS))).concat(),
        allow.clone(),
    ];
    [when(offset_of!(seccomp_data, arch), u32::MAX, architecture, &native.concat()), fail(libc::ENOSYS)]
        .concat()
}

/// Where the low half of an argument lies. The kernel ignores the high half of all those that are tested here.
fn argument(index: usize) -> usize {
    offset_of!(seccomp_data, args) + index * size_of::<u64>()
}

fn on_call(call: c_long, then: &Code) -> Code {
    when(offset_of!(seccomp_data, nr), u32::MAX, call as u32, then)
}

fn on_argument(index: usize, value: c_int, then: &Code) -> Code {
    when(argument(index), u32::MAX, value.cast_unsigned(), then)
}

/// Runs `then` if the masked word at `offset` equals `value`. Either way, what follows runs next.
fn when(offset: usize, mask: u32, value: u32, then: &Code) -> Code {
    let skip = then.len().try_into().expect("a branch is shorter than the longest jump");
    let mut code = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)];
    // The kernel compiles the filter for each job, so an instruction that does nothing is left out.
    code.extend((mask != u32::MAX).then(|| instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, mask)));
    code.push(sock_filter { jf: skip, ..instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value) });
    code.extend(then);
    code
}

fn verdict(action: u32) -> Code {
    vec![instruction(libc::BPF_RET | libc::BPF_K, action)]
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
