//! The files that configure git, and the programs that its configuration runs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::Git;
use crate::{
    config::{
        paths::{expand, resolve},
        repository::{shared_git_dir, work_tree_top},
    },
    permission::environment::find_program,
};

/// Settings whose value is a command that git may run while it only reads, as a section and a last word.
const COMMANDS: &[(&str, &str)] = &[
    ("core", "fsmonitor"),
    ("diff", "command"),
    ("diff", "external"),
    ("diff", "textconv"),
    ("filter", "clean"),
    ("filter", "process"),
    ("filter", "smudge"),
    ("gpg", "program"),
];
/// Programs that load code from their working directory although no argument names it, as `python -m` does.
const LAUNCHERS: &str = "bun bundle bunx cargo deno go just lua make node npm npx pdm pipenv pnpm poetry python \
    rake uv yarn";
/// Variables that point git at another repository than the one that it would find.
const REDIRECTS: [&str; 3] = ["GIT_COMMON_DIR", "GIT_DIR", "GIT_WORK_TREE"];
/// The one hook that git runs while it only reads, when it refreshes the index.
const INDEX_HOOK: &str = "post-index-change";

/// How git is set up in one directory. All paths are free of symlinks, and need not exist.
pub struct Setup {
    /// The top of the work tree, or the directory itself if it is in none.
    pub top: PathBuf,
    /// The configuration files, hooks and programs that git loads or runs.
    pub files: Vec<PathBuf>,
    /// Whether a diff includes the files of submodules.
    pub diffs_submodules: bool,
    /// Whether a filter may run a program in the project.
    pub filters_with_project: bool,
    /// Why even a git command that only reads must ask here.
    pub objection: Option<String>,
}

impl Setup {
    pub fn of(dir: &Path, git: &Git) -> Result<Self, String> {
        let dir = resolve(dir);
        let top = work_tree_top(&dir).unwrap_or(&dir).to_owned();
        let listing = git.ask(&top, &["config", "--list", "--show-origin", "-z"])?;
        let mut setup = Self {
            top,
            files: Vec::new(),
            diffs_submodules: false,
            filters_with_project: false,
            objection: None,
        };
        let mut hooks = shared_git_dir(&setup.top).map(|git_dir| git_dir.join("hooks"));
        let mut fields = listing.split_str("\0").map(ByteSlice::to_str_lossy);
        while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, ""));
            let (section, name) =
                (key.split('.').next().unwrap_or(key), key.rsplit('.').next().unwrap_or(key));
            let file = origin.strip_prefix("file:").map(|file| setup.top.join(file));
            setup.files.extend(file.as_deref().map(resolve));
            match (section, name) {
                ("include" | "includeif", "path") => {
                    let beside = file.as_deref().and_then(Path::parent).unwrap_or(&setup.top);
                    setup.files.push(resolve(&expand(value, beside, git.env)));
                }
                ("core", "hookspath") => {
                    hooks = (!value.is_empty()).then(|| expand(value, &setup.top, git.env));
                }
                ("diff", "submodule") => setup.diffs_submodules = value == "diff",
                setting if COMMANDS.contains(&setting) => setup.add_command(key, value, git),
                _ => {}
            }
        }
        if let Some(hooks) = hooks {
            setup.add_hooks(&hooks, git);
        }
        setup.add_variables(git);
        Ok(setup)
    }

    /// Guarding a program's own file would not be enough, since the program may load any file beside it.
    fn add_command(&mut self, setting: &str, command: &str, git: &Git) {
        let words = shlex::split(command).unwrap_or_default();
        let parts = command.split(|c: char| c.is_whitespace() || "\"'=;|&()<>`".contains(c));
        let mut runs_project = command.contains('$');
        for word in words.iter().map(String::as_str).chain(parts).filter(|word| !word.is_empty()) {
            let name = word.rsplit('/').next().unwrap_or(word);
            let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            runs_project |= LAUNCHERS.split_whitespace().any(|launcher| launcher == name);

            let file = resolve(&expand(word, &self.top, git.env));
            // A file that is missing now can be written, unless the word is no path at all.
            let is_path =
                file.is_file() || (word.contains(['/', '.']) && !word.starts_with('-') && !file.is_dir());
            let on_path = find_program(word, &self.top, git.env);
            for file in is_path.then_some(file).into_iter().chain(on_path) {
                runs_project |= (git.is_in_project)(&file);
                self.files.push(file);
            }
        }
        if runs_project {
            self.filters_with_project |= setting.starts_with("filter.");
            self.objection = Some(format!("git's {setting} may run a program in the project"));
        }
    }

    fn add_hooks(&mut self, dir: &Path, git: &Git) {
        let hooks = fs::read_dir(dir).into_iter().flatten().flatten();
        // Any other hook is guarded with its directory.
        let linked = hooks.filter(|hook| !hook.file_type().is_ok_and(|kind| kind.is_file()));
        self.files.extend(linked.map(|hook| resolve(&hook.path())));
        // Husky points git at `.husky/_`, whose scripts run the hooks one level up.
        let all = resolve(dir.parent().filter(|_| dir.ends_with(".husky/_")).unwrap_or(dir));
        self.files.push(all);

        let hook = resolve(&dir.join(INDEX_HOOK));
        if hook.exists() && (git.is_in_project)(&hook) && !hook.starts_with(self.top.join(".git")) {
            self.objection = Some(format!("git's {INDEX_HOOK} hook is a program in the project"));
        }
    }

    fn add_variables(&mut self, git: &Git) {
        let env = git.env;
        if let Some(command) = env.get("GIT_EXTERNAL_DIFF") {
            self.add_command("$GIT_EXTERNAL_DIFF", command, git);
        }
        // Git's listing names no configuration file that is empty or missing.
        let path_in = |name: &str| Some(self.top.join(env.get(name)?));
        let in_config_home = path_in("XDG_CONFIG_HOME").map(|dir| dir.join("git/config"));
        let files = [path_in("GIT_CONFIG_GLOBAL"), path_in("GIT_CONFIG_SYSTEM"), in_config_home];
        self.files.extend(files.iter().flatten().map(|file| resolve(file)));

        for name in REDIRECTS {
            let found = if name == "GIT_WORK_TREE" { self.top.clone() } else { self.top.join(".git") };
            // A relative value starts at whichever directory the shell is in.
            if env.get(name).map(Path::new).is_some_and(|set| set.is_relative() || resolve(set) != found) {
                self.objection = Some(format!("${name} may point git outside the project"));
            }
        }
    }
}
