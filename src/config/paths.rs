//! Where rouse keeps things.

use std::{
    fs,
    fs::{DirBuilder, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{Environment, repository::work_tree_top};
use crate::{id::Id, storage::fingerprint};

pub const CONFIG_FILE: &str = "config.toml";
/// The variables by which the settings and the state are found.
pub const LOCATING_VARIABLES: [&str; 3] = ["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];
pub const JOB_LOG: &str = "output.log";
/// The directory in a project that holds the same kinds of files as the user's settings directory.
pub const PROJECT_DIR: &str = ".rouse";

/// Leaves room for a file name within the 104 bytes that macOS allows a socket's path.
const LONGEST_SOCKET_DIR: usize = 88;

/// The paths inside the state directory. Each state directory has its own host.
#[derive(Clone, Debug, Default)]
pub struct StateDir {
    root: PathBuf,
    sockets: PathBuf,
}

impl StateDir {
    pub fn locate(env: &Environment) -> Result<Self> {
        let root = resolve(&base_dir(env, "XDG_STATE_HOME", ".local/state")?);
        let mut sockets = root.join("sockets");
        if sockets.as_os_str().len() > LONGEST_SOCKET_DIR {
            // `$TMPDIR` is not used, because it can differ between clients, which must all find the same
            // socket.
            let user = rustix::process::getuid().as_raw();
            sockets = format!("/tmp/rouse-{user}-{}", fingerprint(root.as_os_str().as_bytes())).into();
        }
        Ok(Self { root, sockets })
    }

    /// Creates the directories, with access for this user only.
    pub fn create(&self) -> Result<()> {
        for dir in [&self.root, &self.sockets, &self.journals(), &self.listed(), &self.jobs()] {
            let context = || format!("cannot create {}", dir.display());
            DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(context)?;
            let metadata = fs::symlink_metadata(dir).with_context(context)?;
            ensure!(is_ours(&metadata), "{} belongs to another user", dir.display());
            if metadata.mode() & 0o077 != 0 {
                fs::set_permissions(dir, Permissions::from_mode(0o700)).with_context(context)?;
            }
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The host's socket, or `None` if its directory is missing or belongs to another user.
    pub fn trusted_socket(&self) -> Option<PathBuf> {
        fs::symlink_metadata(&self.sockets).ok().filter(is_ours).map(|_| self.socket())
    }

    pub fn socket(&self) -> PathBuf {
        self.sockets.join("host")
    }

    /// The lock that the running host holds.
    pub fn host_lock(&self) -> PathBuf {
        self.root.join("host.lock")
    }

    /// The lock that a client holds while it starts a host.
    pub fn launch_lock(&self) -> PathBuf {
        self.root.join("launch.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.root.join("host.log")
    }

    pub fn journals(&self) -> PathBuf {
        self.root.join("agents")
    }

    pub fn journal(&self, agent: &Id) -> PathBuf {
        self.journals().join(format!("{agent}.jsonl"))
    }

    /// Holds a row for each unfinished or recently ended agent, so that a new host need not open every
    /// journal.
    pub fn listed(&self) -> PathBuf {
        self.root.join("listed")
    }

    pub fn jobs(&self) -> PathBuf {
        self.root.join("jobs")
    }

    pub fn job_log(&self, job: &Id) -> PathBuf {
        self.jobs().join(job.as_str()).join(JOB_LOG)
    }

    pub fn job_socket(&self, job: &Id) -> PathBuf {
        self.sockets.join(job.as_str())
    }

    pub fn checkpoint_stores(&self) -> PathBuf {
        self.root.join("checkpoints")
    }

    /// A project's private git directory.
    pub fn checkpoints(&self, project: &Path) -> PathBuf {
        self.checkpoint_stores().join(fingerprint(project.as_os_str().as_bytes()))
    }

    pub fn sandboxes(&self) -> PathBuf {
        self.root.join("sandbox")
    }

    /// What a project's confined jobs share.
    pub fn sandbox(&self, project: &Path) -> PathBuf {
        self.sandboxes().join(fingerprint(project.as_os_str().as_bytes()))
    }

    pub fn worktrees(&self) -> PathBuf {
        self.root.join("worktrees")
    }

    pub fn worktree(&self, agent: &Id) -> PathBuf {
        self.worktrees().join(agent.as_str())
    }

    /// What was typed at `rouse attach` in a project.
    pub fn history(&self, project: &Path) -> PathBuf {
        self.root.join("history").join(fingerprint(project.as_os_str().as_bytes()))
    }

    /// What the requests outside any conversation have used.
    pub fn consulted(&self) -> PathBuf {
        self.root.join("consulted.json")
    }

    pub fn accounts(&self) -> PathBuf {
        self.root.join("auth.json")
    }

    /// Holds what each model's server has refused.
    pub fn quirks(&self) -> PathBuf {
        self.root.join("quirks")
    }

    /// What `rouse models --refresh` fetched.
    pub fn catalog(&self) -> PathBuf {
        self.root.join("catalog.json")
    }

    /// Holds MCP servers' catalogues and tokens.
    pub fn mcp(&self) -> PathBuf {
        self.root.join("mcp")
    }

    /// Where one of the user's own MCP servers starts, for one project.
    pub fn mcp_run(&self, project: &Path, server: &str) -> PathBuf {
        self.mcp().join("run").join(fingerprint(project.join(server).as_os_str().as_bytes()))
    }

    /// Holds the packages that MCP servers' launchers download.
    pub fn mcp_cache(&self) -> PathBuf {
        self.mcp().join("cache")
    }

    pub fn grants(&self) -> PathBuf {
        self.root.join("approvals.json")
    }

    pub fn trusted(&self) -> PathBuf {
        self.root.join("trusted.json")
    }

    /// Where the host installs its built-in manuals, for agents to read.
    pub fn manuals(&self) -> PathBuf {
        self.root.join("doc")
    }
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

pub fn config_dir(env: &Environment) -> Result<PathBuf> {
    base_dir(env, "XDG_CONFIG_HOME", ".config")
}

pub fn config_file(env: &Environment) -> Result<PathBuf> {
    Ok(config_dir(env)?.join(CONFIG_FILE))
}

fn base_dir(env: &Environment, variable: &str, in_home: &str) -> Result<PathBuf> {
    let given = env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = given.or_else(|| Some(Path::new(env.get("HOME")?).join(in_home)));
    Ok(base.with_context(|| format!("set HOME or {variable}"))?.join("rouse"))
}

/// The top of the git work tree that holds `dir`, or `dir` itself if git would accept no repository there.
///
/// A repository at or above the home, such as one of dotfiles, does not count, because it would make all of
/// the user's files free to edit. It still counts inside its own `.git`, so that writes there go on asking.
pub fn project_of(dir: &Path, home: Option<&Path>) -> PathBuf {
    let dir = resolve(dir);
    let spans_home = |top: &Path| home.is_some_and(|home| home.starts_with(top));
    let top = work_tree_top(&dir).filter(|top| !spans_home(top) || dir.starts_with(top.join(".git")));
    top.unwrap_or(&dir).to_owned()
}

/// The file to run for a program that rouse itself starts in `dir`. One in the project is passed over, because a
/// confined job could have put it there, as in an active `.venv/bin`.
pub fn program_for(dir: &Path, name: &str, env: &Environment) -> PathBuf {
    let path = env.path_outside(&project_of(dir, env.home().as_deref()));
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    // The fallback is the usual place, so that a missing program is reported by its name.
    path.iter().map(|dir| dir.join(name)).find(is_program).unwrap_or_else(|| Path::new("/bin").join(name))
}

/// A path as a person or model wrote it, made absolute.
pub fn expand(written: &str, cwd: &Path, env: &Environment) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), env.get("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => cwd.join(written),
    }
}

/// Where a path really leads: every symlink is followed, even to a file that does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    soft_canonicalize::soft_canonicalize(path).unwrap_or_else(|_| path.to_owned())
}
