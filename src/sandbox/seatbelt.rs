//! The same policy on macOS, as a profile for `sandbox-exec`.
//!
//! Seatbelt cannot hand a connection to the worker. So all of loopback is open there, and every other address is
//! reached only through the proxy.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io,
    net::{SocketAddr, TcpListener},
    path::Path,
    process::{Child, Command},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{Access, Place, Policy, destination::Listener, network::Network};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// Of two rules that match, the later one wins. `trustd` checks certificates for Go and for the system's curl.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
    "com.apple.system.notification_center" "com.apple.bsd.dirhelper" "com.apple.logd" "com.apple.trustd.agent"
    "com.apple.FSEvents"))
(allow file-read*)
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))
(deny file-read-data (regex #"^/dev/(ttys|r?disk)"))
(allow file-read-data file-write* file-ioctl
  (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local tcp "localhost:*"))
(allow network-outbound (remote tcp "localhost:*"))
"#;

/// Seatbelt decides by itself.
pub struct Broker;

pub struct Listeners;

pub fn command(program: &Path, policy: &Policy) -> Command {
    let (mut command, (profile, paths)) = (Command::new(SANDBOX_EXEC), profile(policy));
    command.args(["-p", &profile]);
    for (index, path) in paths.into_iter().enumerate() {
        let mut parameter = OsString::from(format!("-DP{index}="));
        parameter.push(path);
        command.arg(parameter);
    }
    command.arg("--").arg(program);
    command
}

/// `sandbox-exec` exits with an error, and runs nothing, if it cannot apply the profile.
pub fn start(mut command: Command, _: &Policy) -> Result<(Child, Broker)> {
    Ok((command.spawn().context(format!("cannot run {SANDBOX_EXEC}"))?, Broker))
}

impl Broker {
    pub fn serve(self, _: &Arc<Network>) {}
}

impl Listeners {
    pub fn of(_: &Place) -> Self {
        Self
    }

    pub fn trust(&self, _: &TcpListener) {}

    pub fn at_port(&self, _: SocketAddr) -> io::Result<Listener> {
        Ok(Listener::Own)
    }

    pub fn forget(&self) {}
}

/// The profile, and the paths that it names as `P0`, `P1` and so on. No path is written into the profile, so none
/// can be taken for a rule.
fn profile(policy: &Policy) -> (String, Vec<&Path>) {
    let (mut profile, mut paths) = (BASE.to_owned(), Vec::new());
    let mut add = |path, rules: &[&str]| {
        for rule in rules {
            profile += &rule.replace("PATH", &format!("(param \"P{}\")", paths.len()));
            profile.push('\n');
        }
        paths.push(path);
    };
    const SOCKETS: &str = "(allow network-bind network-inbound network-outbound (subpath PATH))";
    const NO_SOCKETS: &str = "(deny network-bind network-outbound (subpath PATH))";
    const NO_WRITES: &str = "(deny file-write* file-link (subpath PATH))";
    // A directory sorts before its contents, so the nearest rule comes last.
    for (path, access) in policy.files.iter() {
        add(
            path,
            match access {
                Access::Write => &["(allow file-read* file-write* file-link (subpath PATH))", SOCKETS],
                Access::Read => &["(allow file-read* (subpath PATH))", NO_WRITES, NO_SOCKETS],
                Access::Hidden => {
                    &["(deny file-read-data file-read-xattr (subpath PATH))", NO_WRITES, NO_SOCKETS]
                }
            },
        );
    }
    for path in &policy.absent {
        add(path, &[NO_WRITES]);
    }
    // Rules go by path, so renaming a directory would take its contents out from under theirs.
    let ruled = policy.files.paths().chain(policy.absent.iter().map(AsRef::as_ref)).flat_map(Path::ancestors);
    for dir in ruled.filter(|dir| policy.access(dir) == Access::Write).collect::<BTreeSet<_>>() {
        add(dir, &["(deny file-write-unlink (literal PATH))"]);
    }
    (profile, paths)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Scope;

    const ODD: &str = "/p/a\") (allow default) (\"";

    fn policy() -> Policy {
        let mut policy = Policy::new(Scope::Files, Place::at("/state/s".as_ref()));
        for (path, access) in [
            ("/home/.ssh", Access::Hidden),
            ("/p", Access::Write),
            ("/p/.git", Access::Read),
            ("/p/sub/.env", Access::Read),
            (ODD, Access::Hidden),
            ("/state", Access::Hidden),
            ("/state/s/tmp", Access::Write),
        ] {
            policy.set(path.into(), access);
        }
        policy.absent.push("/p/tools/hooks".into());
        policy
    }

    /// Applies the generated rules as Seatbelt does: the last one that names the operation and the path decides.
    fn allows(operation: &str, path: &str) -> bool {
        let policy = policy();
        let (profile, paths) = profile(&policy);
        let verdict = profile.strip_prefix(BASE).unwrap().lines().rev().find_map(|rule| {
            let (head, filter) = rule[1..].split_once(" (").unwrap();
            let (verdict, operations) = head.split_once(' ').unwrap();
            let named = paths[filter.split('"').nth(1).unwrap()[1..].parse::<usize>().unwrap()];
            let is_path = if filter.starts_with("literal") {
                named == path
            } else {
                Path::new(path).starts_with(named)
            };
            let is_operation =
                operations.split(' ').any(|it| operation.starts_with(it.trim_end_matches('*')));
            (is_path && is_operation).then_some(verdict == "allow")
        });
        verdict.unwrap_or(operation.starts_with("file-read"))
    }

    #[test]
    fn the_profile_gives_each_path_the_access_of_the_policy() {
        for path in [
            "/etc/a",
            "/home/.ssh/id",
            "/p/a",
            "/p/.git/config",
            "/p/sub/.env",
            ODD,
            "/state/a",
            "/state/s/tmp/a",
        ] {
            let access = policy().access(path.as_ref());
            assert_eq!(allows("file-read-data", path), access != Access::Hidden, "{path}");
            assert_eq!(allows("file-write-data", path), access == Access::Write, "{path}");
            assert_eq!(allows("network-outbound", path), access == Access::Write, "{path}");
        }
    }

    #[test]
    fn a_guarded_name_can_be_neither_made_nor_moved_away() {
        assert!(!allows("file-write-create", "/p/tools/hooks"));
        for (dir, is_movable) in [("/p", false), ("/p/sub", false), ("/p/tools", false), ("/p/other", true)] {
            assert_eq!(allows("file-write-unlink", dir), is_movable, "{dir}");
        }
    }

    #[test]
    fn paths_reach_the_profile_only_as_parameters() {
        let command = command("bash".as_ref(), &policy());
        let words: Vec<OsString> = command.get_args().map(ToOwned::to_owned).collect();
        let [_, profile, parameters @ .., end, shell] = &words[..] else { panic!("{words:?}") };
        let profile = profile.to_str().unwrap();
        assert_eq!([command.get_program(), end, shell], [SANDBOX_EXEC, "--", "bash"]);
        assert!(profile.starts_with("(version 1)\n(deny default)\n") && !profile.contains("allow default"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        assert!(parameters.contains(&format!("-DP3={ODD}").into()), "{parameters:?}");
    }
}
