//! Finds out whether this system can confine a job, by confining one.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
};

use super::{Access, Launch, Place, Policy, Scope, TMP};
use crate::{
    config::{HostPattern, paths::StateDir},
    text,
};

/// Unless something waits for the trial, the first request has the processor to itself for this long.
const HEAD_START: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(20);
/// Succeeds if the scratch directory is writable, the rest is not, and a connection goes through.
const TRIAL: &str = r#"echo > "$TMPDIR/inside" && ! echo > "$0/outside" && exec 3<> "/dev/tcp/127.0.0.1/$1""#;
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Why jobs cannot be confined, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unavailable {
    pub reason: String,
    pub remedy: String,
}

/// The outcome of one trial, which starts in the background when it is first wanted.
pub struct Probe {
    executable: PathBuf,
    dir: PathBuf,
    runtime: Handle,
    outcome: OnceLock<watch::Receiver<Option<Result<(), Unavailable>>>>,
    awaited: Arc<Notify>,
}

impl Probe {
    pub fn new(executable: PathBuf, state: &StateDir) -> Self {
        Self {
            executable,
            dir: state.sandboxes().join("probe"),
            runtime: Handle::current(),
            outcome: OnceLock::new(),
            awaited: Arc::default(),
        }
    }

    fn started(&self) -> &watch::Receiver<Option<Result<(), Unavailable>>> {
        self.outcome.get_or_init(|| {
            let ((sender, outcome), executable, dir) =
                (watch::channel(None), self.executable.clone(), self.dir.clone());
            let awaited = self.awaited.clone();
            self.runtime.spawn(async move {
                let _ = tokio::time::timeout(HEAD_START, awaited.notified()).await;
                let outcome = run_trial(&executable, &dir).await.map_err(|error| {
                    let reason = format!("{error:#}");
                    tracing::warn!("jobs cannot be confined: {reason}");
                    Unavailable { remedy: remedy(&reason, &executable), reason }
                });
                sender.send_replace(Some(outcome));
            });
            outcome
        })
    }

    /// The outcome, or success while the trial is still running. Nothing may run on the strength of this.
    pub fn presumed(&self) -> Result<(), Unavailable> {
        self.started().borrow().clone().unwrap_or(Ok(()))
    }

    pub async fn outcome(&self) -> Result<(), Unavailable> {
        self.awaited.notify_one();
        let outcome =
            self.started().clone().wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        match outcome {
            Some(outcome) => outcome,
            // The runtime is shutting down.
            None => std::future::pending().await,
        }
    }
}

/// The trial runs in a process of its own, which stands to it as a worker does to a job.
async fn run_trial(executable: &Path, dir: &Path) -> Result<()> {
    let mut trial = tokio::process::Command::new(executable);
    trial.arg("sandbox-probe").arg(dir).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    let ran = tokio::time::timeout(
        PATIENCE,
        trial.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).output(),
    );
    let ran = ran.await.context("a trial job did not end")?.context("cannot start a trial job")?;
    let error = text::decode(&ran.stderr);
    ensure!(
        ran.status.success(),
        "{}",
        error.trim().trim_start_matches("rouse: cannot set up the sandbox: ")
    );
    Ok(())
}

/// `rouse sandbox-probe`: confines a shell that works in `dir`, and fails unless the confinement holds.
pub fn try_out(dir: &Path) -> Result<()> {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = server.local_addr()?.port();
    let mut policy = Policy::new(Scope::Nothing, Place::at(dir));
    let tmp = TMP.map_or(policy.place.scratch(), PathBuf::from);
    policy.substitutes.insert(tmp.clone(), policy.place.scratch());
    policy.set(tmp, Access::Write);
    policy.hosts.push(HostPattern::new("localhost", port));

    let launch = Launch::new(&policy)?;
    let mut shell = launch.command("bash".as_ref())?;
    shell.args(["-c", TRIAL]).arg(dir).arg(port.to_string()).current_dir("/");
    shell.stdout(Stdio::null()).stderr(Stdio::piped());
    let (shell, confined) = launch.start(shell)?;
    let served = confined.serve(Box::new(|_| false));
    let ran = shell.wait_with_output()?;
    served.finish();
    let _ = fs::remove_dir_all(dir);
    let error = text::decode(&ran.stderr);
    ensure!(
        ran.status.success(),
        "a trial job failed: {}",
        error.lines().last().unwrap_or("it was not confined")
    );
    Ok(())
}

fn remedy(reason: &str, executable: &Path) -> String {
    if cfg!(target_os = "macos") {
        "Start rouse outside any other sandbox, since Seatbelt's do not nest.".into()
    } else if reason.contains("Landlock") {
        "Use Linux 5.19 or later, with `landlock` among its security modules.".into()
    } else if text::read(APPARMOR_SWITCH.as_ref()).is_ok_and(|switch| switch.trim() == "1") {
        apparmor_remedy(executable)
    } else {
        "Allow unprivileged user namespaces and seccomp notification, and run `rouse host stop`. In a container \
         that is itself the boundary, set approval = \"auto\"."
            .into()
    }
}

/// Ubuntu lets a program use user namespaces only if it has a profile.
fn apparmor_remedy(executable: &Path) -> String {
    let profile = format!(
        "abi <abi/4.0>, profile rouse \"{}\" flags=(unconfined) {{ userns, }}",
        executable.to_string_lossy().escape_debug()
    );
    format!(
        "Give rouse an AppArmor profile: printf '%s\\n' {} | sudo tee /etc/apparmor.d/rouse && sudo apparmor_parser -r \
         /etc/apparmor.d/rouse && rouse host stop",
        shlex::try_quote(&profile).unwrap_or_default()
    )
}
