//! Makes a job's `connect` and `listen` calls for it, on its own sockets. No data passes through here.
//!
//! The kernel is never told to go on with a call, because the job could change the address after the check.

use std::{
    ffi::{CString, OsStr},
    fs, io,
    net::{SocketAddr, SocketAddrV4, SocketAddrV6},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    sync::Arc,
    thread,
};

use libc::{c_int, seccomp_notif};
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags, fstatvfs, openat2},
    io::{Errno, retry_on_intr},
    net::{AddressFamily, Shutdown, SocketAddrUnix, SocketFlags, SocketType, connect, sockopt},
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};
use socket2::SockRef;

use crate::{
    sandbox::{destination::Listener, network::Network},
    sys,
};

/// The C library asks these about users and hosts, and falls back on its files. Refusing them is no news.
const NAME_SERVICES: [&str; 4] = ["/nscd/", "/run/systemd/", "/var/lib/sss/", "/run/avahi-daemon/"];

/// Holds the descriptor from which the filter's notifications are read.
pub struct Broker(pub OwnedFd);

/// One call, for which a thread of the job is waiting.
struct Call<'a> {
    broker: &'a Broker,
    network: &'a Network,
    notification: seccomp_notif,
}

impl Broker {
    /// Returns once the job's last process has gone.
    pub fn serve(self, network: &Arc<Network>) {
        thread::scope(|scope| {
            loop {
                let mut events = [PollFd::new(&self.0, PollFlags::IN)];
                if retry_on_intr(|| poll(&mut events, None)).is_err()
                    || !events[0].revents().contains(PollFlags::IN)
                {
                    return;
                }
                // Receiving fails if the caller has just been killed.
                let Ok(notification) = sys::receive(self.0.as_fd()) else { continue };
                let call = Call { broker: &self, network, notification };
                // A call can wait for a server or for the user, and must hold up no other.
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, move || call.answer()) {
                    let _ = sys::respond(self.0.as_fd(), notification.id, Err(error));
                }
            }
        });
    }
}

impl Call<'_> {
    fn answer(&self) {
        let (notifications, id) = (self.broker.0.as_fd(), self.notification.id);
        let result = match self.notification.data.nr.into() {
            libc::SYS_connect => self.connect(),
            libc::SYS_listen => self.listen(),
            _ => {
                let closes = self.argument(1) & libc::SOCK_CLOEXEC != 0;
                match self
                    .mute_socket()
                    .and_then(|it| sys::respond_with(notifications, id, it.as_fd(), closes))
                {
                    Ok(()) => return,
                    failed => failed,
                }
            }
        };
        let _ = sys::respond(notifications, id, result);
    }

    fn argument(&self, index: usize) -> c_int {
        self.notification.data.args[index] as c_int
    }

    /// A UDP socket that cannot send. Java and the C library need one merely to list the interfaces.
    fn mute_socket(&self) -> io::Result<OwnedFd> {
        let flags = SocketFlags::from_bits_truncate(self.argument(1).cast_unsigned()) & SocketFlags::NONBLOCK;
        let family = AddressFamily::from_raw(self.argument(0) as u16);
        let socket = rustix::net::socket_with(family, SocketType::DGRAM, flags | SocketFlags::CLOEXEC, None)?;
        SockRef::from(&socket).bind_device(Some(b"lo"))?;
        // This reports that the socket is not connected, and takes effect all the same.
        let _ = rustix::net::shutdown(&socket, Shutdown::Write);
        Ok(socket)
    }

    fn listen(&self) -> io::Result<()> {
        let socket = self.socket()?;
        let handle = SockRef::from(&socket);
        // A server on a wildcard address must not be open to the network.
        if sockopt::socket_domain(&socket)? != AddressFamily::UNIX
            && handle.device()?.as_deref() != Some(b"lo")
        {
            handle.bind_device(Some(b"lo"))?;
        }
        self.network.listeners.add(&socket)?;
        handle.listen(self.argument(1))
    }

    fn connect(&self) -> io::Result<()> {
        let length =
            usize::try_from(self.argument(2)).ok().filter(|it| *it <= size_of::<libc::sockaddr_storage>());
        let mut address = vec![0; length.ok_or(Errno::INVAL)?];
        sys::read_memory(self.notification.pid, self.notification.data.args[1], &mut address)?;
        let socket = self.socket()?;
        let (family, address) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        match (c_int::from(u16::from_ne_bytes(*family)), address) {
            _ if sockopt::socket_type(&socket)? == SocketType::DGRAM => Err(Errno::NETUNREACH.into()),
            (libc::AF_UNIX, [0, name @ ..]) => match self.network.listeners.at_name(name)? {
                Listener::Own => Ok(connect(socket, &SocketAddrUnix::new_abstract_name(name)?)?),
                Listener::Nobody => Err(Errno::CONNREFUSED.into()),
                Listener::Other => Err(self.network.refuse(format!("@{}", name.escape_ascii()))),
            },
            (libc::AF_UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                self.connect_to_path(&socket, OsStr::from_bytes(path).as_ref())
            }
            (family, address) => {
                let address = internet_address(family, address).ok_or(Errno::AFNOSUPPORT)?;
                self.network.admit(address)?;
                Ok(connect(socket, &address)?)
            }
        }
    }

    /// Connects only to a socket that lies where the job can write. Any other, such as rouse's, Neovim's or
    /// Docker's, may run commands for the user.
    fn connect_to_path(&self, socket: &OwnedFd, path: &Path) -> io::Result<()> {
        let process = Path::new("/proc").join(self.notification.pid.to_string());
        let path = fs::read_link(process.join("cwd"))?.join(path);
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(process.join("root"), flags, Mode::empty())?;
        self.check_is_waiting()?;
        let file = loop {
            // Opening fails with `EAGAIN` if anything is mounted or renamed meanwhile.
            match openat2(&root, &path, flags, Mode::empty(), ResolveFlags::IN_ROOT) {
                Err(Errno::AGAIN) => {}
                opened => break opened?,
            }
        };
        if fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
            let name = path.display().to_string();
            let is_news = !NAME_SERVICES.iter().any(|service| name.contains(service));
            return Err(if is_news { self.network.refuse(name) } else { Errno::ACCESS.into() });
        }
        // Going through the descriptor reaches the very file that was checked.
        let checked = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        Ok(connect(socket, &SocketAddrUnix::new(checked)?)?)
    }

    /// The socket that the call's first argument names.
    fn socket(&self) -> io::Result<OwnedFd> {
        // The notification names a thread, and before Linux 6.9 only a process can be opened.
        let status = fs::read(format!("/proc/{}/status", self.notification.pid))?;
        let status = String::from_utf8_lossy(&status);
        let process =
            status.lines().find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
        let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        self.check_is_waiting()?;
        Ok(pidfd_getfd(process, self.argument(0), PidfdGetfdFlags::empty())?)
    }

    /// Fails if the caller has died, since its pid may then have led to another process.
    fn check_is_waiting(&self) -> io::Result<()> {
        sys::check_is_valid(self.broker.0.as_fd(), self.notification.id)
    }
}

/// Reads what follows the family in a `sockaddr_in` or a `sockaddr_in6`.
fn internet_address(family: c_int, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let port = u16::from_be_bytes(*port);
    match family {
        libc::AF_INET => Some(SocketAddrV4::new((*rest.first_chunk::<4>()?).into(), port).into()),
        libc::AF_INET6 => {
            let (address, scope) = rest.get(4..)?.split_first_chunk::<16>()?;
            let scope = scope.first_chunk().copied().map_or(0, u32::from_ne_bytes);
            Some(SocketAddrV6::new((*address).into(), port, 0, scope).into())
        }
        _ => None,
    }
}
