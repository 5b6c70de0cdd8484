//! A user's machine in a temporary directory: a home, a project, and a host of its own.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use bstr::ByteSlice;
use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

use super::{Api, Model, Value, eventually, json, until};

pub const ROUSE: &str = env!("CARGO_BIN_EXE_rouse");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub struct World {
    _dir: TempDir,
    pub root: PathBuf,
    pub project: PathBuf,
    pub env: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub struct Running {
    pub child: Child,
    pub out: PathBuf,
    pub err: PathBuf,
}

/// A command that runs until the test calls [`World::release`] with the same name.
/// [`World::gates`] must have made the gate.
pub fn held(name: &str) -> String {
    format!("await-gate {name}")
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn kill(pid: &Value) {
    kill_process(Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
}

/// Limits the size of the files that a process writes. A limit of zero imitates a full disk without a mount.
#[cfg(target_os = "linux")]
pub fn set_quota(pid: &Value, bytes: Option<u64>) {
    use rustix::process::{Resource, Rlimit, prlimit};
    let pid = Pid::from_raw(pid.as_i64().unwrap() as i32);
    prlimit(pid, Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

impl World {
    pub fn bare() -> Self {
        // A confined job has a `/tmp` of its own, so a home in the real one would be unlike any user's.
        Self::bare_in("/var/tmp")
    }

    pub fn bare_in(parent: &str) -> Self {
        let dir = tempfile::tempdir_in(parent).unwrap();
        let root = dir.path().canonicalize().unwrap();
        let project = root.join("project");
        fs::create_dir_all(&project).unwrap();
        fs::create_dir_all(root.join("home/.config/rouse")).unwrap();
        let env = [
            ("HOME", root.join("home").display().to_string()),
            ("PATH", format!("{}/bin:{REPOSITORY}/.tools/bin:/usr/local/bin:/usr/bin:/bin", root.display())),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
            ("TZ", "UTC".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            // Neovim would load the plugins that the system's packages put there, such as Fugitive.
            ("XDG_DATA_DIRS", root.join("share").display().to_string()),
        ];
        let world =
            Self { _dir: dir, root, project, env: env.map(|(name, value)| (name.to_owned(), value)).into() };
        world.configure("");
        world
    }

    /// Uses the model through Chat Completions, in the default approval mode.
    pub fn new(model: &Model) -> Self {
        Self::with(model, "")
    }

    /// Like [`Self::new`], but a command asks for approval unless it only reads.
    pub fn asking(model: &Model) -> Self {
        Self::with(model, "approval = 'edits'")
    }

    /// Like [`Self::new`], but nothing is confined or asks for approval.
    pub fn auto(model: &Model) -> Self {
        Self::with(model, "approval = 'auto'")
    }

    pub fn with(model: &Model, settings: &str) -> Self {
        Self::on(Api::Chat, model, settings)
    }

    /// Uses the model through `api`. Every API is configured as a provider with the name of that API.
    pub fn on(api: Api, model: &Model, settings: &str) -> Self {
        Self::bare().using(api, model, settings)
    }

    pub fn using(self, api: Api, model: &Model, settings: &str) -> Self {
        let world = self;
        let provider = |api: Api| {
            format!("[providers.{api}]\napi = '{api}'\nbase_url = '{}'\ncontext_window = 100000\n", model.url)
        };
        world.configure(&format!("model = '{api}/mock'\n{settings}\n{}", Api::ALL.map(provider).concat()));
        world
    }

    /// Grants command prefixes such as `git add` in the project, as the answer "always" does.
    pub fn granting(self, prefixes: &[&str]) -> Self {
        self.grant(prefixes);
        self
    }

    fn grant(&self, prefixes: &[&str]) {
        let (file, project) = (self.state().join("approvals.json"), self.project.to_str().unwrap());
        let mut grants = match fs::read(&file) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap(),
            Err(_) => json!({ "version": 1, "projects": {} }),
        };
        let mut granted = grants["projects"][project].as_array().cloned().unwrap_or_default();
        granted.extend(prefixes.iter().map(|prefix| prefix.split(' ').collect::<Value>()));
        grants["projects"][project] = granted.into();
        self.write(file, grants.to_string());
    }

    pub fn configure(&self, config: &str) {
        // The real Codex is on the PATH. It is turned off unless the test has pointed it at a loopback
        // backend.
        let usage = if config.contains("usage") { "" } else { "\n[usage]\ncodex = false\n" };
        self.write("../home/.config/rouse/config.toml", format!("{config}{usage}"));
    }

    /// Installs a Lua extension for the user.
    pub fn extension(&self, name: &str, source: &str) {
        self.write(format!("../home/.config/rouse/extensions/{name}.lua"), source);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("home/.local/state/rouse")
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.project.join(path)).unwrap()).into_owned()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.project.join(path).exists()
    }

    /// Makes the named pipes that [`held`] commands wait at, and lets agents run those commands unasked.
    pub fn gates(&self, names: &[&str]) {
        // Another process writes the script. If this one did, a child forked by another test's thread could
        // inherit the open file, and running the script would fail with "text file busy".
        self.sh(r#"mkdir -p ~/../bin; cd ~/../bin
            printf '#!/bin/sh\nread -r _ < "$HOME/$1.gate"\n' > await-gate; chmod +x await-gate"#);
        self.grant(&["await-gate"]);
        assert!(
            self.program("mkfifo")
                .args(names.iter().map(|name| format!("../home/{name}.gate")))
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn release(&self, name: &str) {
        let gate = self.root.join(format!("home/{name}.gate"));
        let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
        let open = || {
            rustix::fs::open(&gate, flags, rustix::fs::Mode::empty())
                .map_err(|_| format!("nothing waits at {name}"))
        };
        rustix::io::write(eventually(open), b"\n").unwrap();
    }

    /// Puts an executable that is stamped as newer than all before it at one path, as an update does.
    pub fn install_newer_build(&self) -> PathBuf {
        const BUILT: &str = env!("ROUSE_BUILT");
        static LATER_BY: AtomicU64 = AtomicU64::new(1);
        static PLACES: LazyLock<Vec<usize>> =
            LazyLock::new(|| fs::read(ROUSE).unwrap().find_iter(BUILT).collect());
        let built = BUILT.parse::<u64>().unwrap() + LATER_BY.fetch_add(1, Ordering::Relaxed);
        // A shell writes the file, because an executable cannot be run while a thread of this process has it open
        // for writing.
        let mut script = format!("cp '{ROUSE}' fresh");
        for place in PLACES.iter() {
            script += &format!(" && printf {built} | dd of=fresh bs=1 seek={place} conv=notrunc 2>/dev/null");
        }
        if cfg!(target_os = "macos") {
            script += " && codesign --force --sign - fresh";
        }
        script += " && mv fresh rouse";
        assert!(self.program("sh").current_dir(&self.root).args(["-c", &script]).status().unwrap().success());
        self.root.join("rouse")
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.project).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn launch(&self, command: &mut Command) -> Running {
        let [out, err] = [(); 2].map(|()| self.root.join(format!("output-{}", fastrand::u64(..))));
        let child =
            command.stdout(fs::File::create(&out).unwrap()).stderr(fs::File::create(&err).unwrap()).spawn();
        Running { child: child.unwrap(), out, err }
    }

    /// Runs a script in the project, and returns the script's standard output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran =
            self.launch(self.program("bash").args(["-ec", script]).env("GIT_OPTIONAL_LOCKS", "0")).finish();
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.out
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.launch(self.program(ROUSE).args(arguments))
    }

    #[track_caller]
    pub fn rouse(&self, arguments: &[&str]) -> Ran {
        self.start(arguments).finish()
    }

    /// Runs a prompt to a successful end, and returns the answer.
    #[track_caller]
    pub fn run(&self, prompt: &str) -> String {
        self.rouse(&["run", prompt]).ok()
    }

    #[track_caller]
    pub fn detach(&self, prompt: &str) -> String {
        self.rouse(&["run", "--detach", prompt]).ok()
    }

    pub fn rows(&self) -> Vec<Value> {
        serde_json::from_str(&self.rouse(&["ls", "--json"]).ok()).unwrap()
    }

    /// Waits until the newest agent or job with this id or name is in `state`, and returns its row. As for
    /// `rouse`, a project's directory names its top-level agents.
    #[track_caller]
    pub fn row(&self, target: &str, state: &str) -> Value {
        eventually(|| {
            let rows = self.rows();
            let is_top_level = |row: &&Value| row["kind"] == "agent" && row["owner"].is_null();
            let is_in_project = |row: &&Value| Path::new(row["project"].as_str().unwrap()).ends_with(target);
            let row = (rows.iter().rfind(|row| row["id"] == target || row["name"] == target))
                .or_else(|| rows.iter().filter(is_top_level).rfind(is_in_project));
            let ready =
                |row: &&Value| row["state"] == state && (state != "running" || row["pid"].is_number());
            row.filter(ready).cloned().ok_or_else(|| format!("{target} is not {state}: {rows:#?}"))
        })
    }

    /// Starts a host that obeys file permissions even as root, and that survives a write over its file size
    /// limit.
    pub fn start_ordinary_host(&self) {
        let unprivileged =
            if rustix::process::geteuid().is_root() { "setpriv --bounding-set=-all,+setfcap" } else { "" };
        let start = format!("trap '' XFSZ; {unprivileged} \"$0\" host start");
        self.launch(self.program("sh").args(["-c", &start, ROUSE])).finish().ok();
    }

    pub fn host(&self) -> Value {
        serde_json::from_str(&self.rouse(&["host", "status", "--json"]).ok()).unwrap()
    }

    pub fn host_log(&self) -> String {
        fs::read_to_string(self.state().join("host.log")).unwrap_or_default()
    }

    pub fn kill_host(&self) {
        let pid = self.host()["pid"].clone();
        kill(&pid);
        until("the host lives", || self.processes().iter().all(|(other, _)| pid != *other));
    }

    /// The live processes that were started in this world, with their command lines.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let mark = OsString::from(format!("HOME={}", self.env["HOME"]));
        let mut system = System::new().unwrap();
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_environ(UpdateKind::Always)
            .with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let ours = system.processes().values().filter(|process| process.environ().contains(&mark));
        let live = ours.filter(|process| process.status() != ProcessStatus::Zombie);
        live.map(|process| (process.pid().as_u32(), process.cmd().join(" ".as_ref()).display().to_string()))
            .collect()
    }

    pub fn is_running(&self, command_line: &str) -> bool {
        self.processes().iter().any(|(_, line)| line == command_line)
    }
}

impl Drop for World {
    #[expect(clippy::print_stderr, reason = "the test runner shows it with the failure")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Running: {:#?}\nThe host's log:\n{}", self.processes(), self.host_log());
        }
        // The killing is repeated, because a Neovim may start a new host before it dies.
        for _ in 0..100 {
            let left = self.processes();
            if left.is_empty() {
                break;
            }
            for (pid, _) in left {
                let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
            }
        }
        let log = self.host_log();
        if !std::thread::panicking() {
            assert!(!log.contains("ERROR") && !log.contains("rejected its events"), "{log}");
        }
    }
}

impl Running {
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let status = eventually(|| {
            self.child.try_wait().unwrap().ok_or_else(|| format!("still running: {}", self.stderr()))
        });
        Ran {
            code: status.code(),
            out: String::from_utf8_lossy(&fs::read(&self.out).unwrap()).into_owned(),
            err: self.stderr(),
        }
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.err).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.out.trim_end().to_owned()
    }

    /// Asserts the exit code, and returns the standard error.
    #[track_caller]
    pub fn fails(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.err
    }
}
