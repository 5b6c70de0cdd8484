//! The part of a policy that follows from the user's machine and settings.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use regex::Regex;

use super::{Access, Place, Policy, Scope, TMP, Unavailable, caches, mirrors, resolver::Resolver};
use crate::{
    config::{
        Config, Environment, HostPattern, in_home,
        paths::{expand, resolve},
    },
    secrets,
    storage::save,
    text,
};

/// Private files in the home, beyond [`secrets::IN_HOME`]: logins, histories, browsers' profiles and the records
/// of other agents.
const PRIVATE: &str = ".git-credentials,.netrc,.npmrc,.pgpass,.pypirc,.env,\
    .bash_history,.zsh_history,.histfile,.python_history,.node_repl_history,.psql_history,\
    .mysql_history,.local/share/fish/fish_history,.local/share/atuin,.local/state/nvim,.viminfo,.docker,\
    .mozilla,.thunderbird,.librewolf,.config/mozilla,.config/google-chrome,.config/chromium,.config/BraveSoftware,\
    .config/microsoft-edge,.config/vivaldi,snap/firefox,snap/chromium,.var/app,.pki,.local/share/kwalletd,\
    .claude.json,.claude/projects,.codex/sessions,.gemini/oauth_creds.json,.pi/agent/auth.json,\
    .local/share/opencode/auth.json,.local/share/uv/credentials,.Xauthority,Library/Keychains,Library/Cookies,\
    Library/Safari,Library/Mail,Library/Messages,Library/Application Support/Google/Chrome,\
    Library/Application Support/Firefox,Library/Application Support/BraveSoftware";
/// Variables that name a private file or directory.
const PRIVATE_VARIABLES: &str = "AWS_SHARED_CREDENTIALS_FILE CLOUDSDK_CONFIG DOCKER_CONFIG GH_CONFIG_DIR GNUPGHOME \
    GOOGLE_APPLICATION_CREDENTIALS HISTFILE KUBECONFIG NETRC NVIM PASSWORD_STORE_DIR SSH_AUTH_SOCK XAUTHORITY";
const SECRET_LINE: &str = r"(?im)^[^=\n]*(?:auth|token|pass|secret|key|credential)[^=\n]*=.*$";
/// Settings that hold tokens among things that builds need. Their tools fail if they cannot read them, so a job
/// gets a copy without what the pattern matches.
const REDACTED: [(&str, &str); 3] = [
    (".npmrc", SECRET_LINE),
    (".gradle/gradle.properties", SECRET_LINE),
    (
        ".m2/settings.xml",
        r"(?s)<servers>.*?</servers>|<proxies>.*?</proxies>|<[\w.-]*(?i:pass|token|secret)[^<]*</[^>]*>",
    ),
];

/// Fails if making the project writable would leave nothing to guard.
pub fn check_project(project: &Path, config: &Config) -> Result<(), Unavailable> {
    let home = config.home.as_deref().map(resolve);
    let outer = [
        (home.as_deref(), "your home"),
        (Some(config.state.root()), "rouse's state"),
        (TMP.map(Path::new), "/tmp"),
    ];
    match outer.into_iter().find(|(dir, _)| dir.is_some_and(|dir| dir.starts_with(project))) {
        None => Ok(()),
        Some((_, name)) => Err(Unavailable {
            reason: format!("{} takes in {name}", project.display()),
            remedy: "Start rouse in a project's own directory.".into(),
        }),
    }
}

/// The policy for a job of `project` that works in `top`: the project itself, or a worktree of it. Nothing
/// inside `top` is guarded yet.
pub fn policy_for(
    scope: Scope,
    project: &Path,
    top: &Path,
    config: &Config,
    env: &Environment,
) -> Result<Policy> {
    let place = Place::of(project, &config.state);
    place.create().context("cannot make the sandbox's scratch directory")?;
    let mut policy = Policy::new(scope, place);
    let own = if scope == Scope::Nothing { Access::Read } else { Access::Write };
    policy.set(config.state.root().to_owned(), Access::Hidden);
    policy.set(config.state.manuals(), Access::Read);
    policy.set(policy.place.outputs(), Access::Read);
    policy.set(policy.place.scratch(), Access::Write);
    policy.set(top.to_owned(), own);

    let added = added_dirs(config, project, env);
    let hidden =
        config.sandbox.hide.iter().flat_map(|written| [project, top].map(|dir| expand(written, dir, env)));
    // A worktree may have a copy of a file that the settings name by its path in the project.
    let in_worktree = |path: &Path| Some(top.join(resolve(path).strip_prefix(project).ok()?));
    let hidden = hidden.flat_map(|path| in_worktree(&path).into_iter().chain([path]));
    let (caches, paths) = (caches::create(env, top), Resolver::default());
    let home = env.home();
    let holds_home = |dir: &PathBuf| home.as_ref().is_some_and(|home| home.starts_with(paths.resolve(dir)));
    let caches = caches.iter().filter(|cache| !holds_home(cache));
    for dir in caches.chain(added.iter().filter(|_| own == Access::Write)) {
        // A job could turn a path that it can write into a link to anywhere.
        let can_be_swapped = dir.ancestors().skip(1).any(|above| {
            let above = paths.resolve(above);
            above.starts_with(top) || above.starts_with(project) || policy.access(&above) == Access::Write
        });
        if !can_be_swapped && paths.exists(dir) {
            policy.set(paths.resolve(dir), Access::Write);
        }
    }
    for file in private_files(env, top).chain(hidden.flat_map(|pattern| matches(&pattern))) {
        let real = paths.resolve(&file);
        // A variable such as `HISTFILE=/dev/null` or `GNUPGHOME=~` must not hide what every job needs.
        if !top.starts_with(&real) && !real.starts_with("/dev") {
            policy.set(real, Access::Hidden);
        }
    }
    for (name, pattern) in REDACTED {
        for file in in_home(name, env) {
            redact(&mut policy, &file, pattern).with_context(|| format!("cannot copy {}", file.display()))?;
        }
    }
    // pnpm could otherwise put a store in the project, since it cannot link across mounts. npm warns of the setting.
    let store = policy.files.paths().find(|dir| dir.ends_with("pnpm/store"));
    policy.pnpm_store = store.filter(|_| !top.join("package-lock.json").exists()).map(Into::into);
    let needed = [project.to_owned()].into_iter().chain(home).chain(env.path()).chain(added);
    replace_tmp(&mut policy, needed.map(|path| paths.resolve(&path)));
    policy.hosts = listed_hosts(config, env).collect();
    Ok(policy)
}

/// The hosts that need no approval.
pub fn listed_hosts(config: &Config, env: &Environment) -> impl Iterator<Item = HostPattern> {
    mirrors::hosts(env).chain(config.sandbox.hosts.iter().cloned())
}

/// The paths that the settings make writable.
pub fn added_dirs(config: &Config, project: &Path, env: &Environment) -> Vec<PathBuf> {
    // Leading `..` are worked out here, so that the path is not taken to lead through the project.
    let locate = |written: &String| {
        let climbs = Path::new(written).iter().take_while(|name| *name == "..").count();
        let rest: PathBuf = Path::new(written).iter().skip(climbs).collect();
        expand(&rest.to_string_lossy(), project.ancestors().nth(climbs).unwrap_or("/".as_ref()), env)
    };
    config.sandbox.write.iter().map(locate).collect()
}

fn private_files<'a>(env: &'a Environment, top: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    let listed =
        secrets::IN_HOME.iter().copied().chain(PRIVATE.split(',')).flat_map(|path| in_home(path, env));
    let named = PRIVATE_VARIABLES.split(' ').filter_map(|name| env.get(name)).flat_map(std::env::split_paths);
    // A dotfile manager links single files, so a key may lie outside the directory that is named.
    let linked = in_home(".ssh", env).chain(in_home(".aws", env)).flat_map(fs::read_dir).flatten().flatten();
    let linked = linked.map(|entry| entry.path());
    let linked = linked.filter(move |path| path.is_symlink() && !resolve(path).starts_with(top));
    // Neovim's state holds its undo files, its history and rouse's drafts.
    let neovims =
        env.get("NVIM_APPNAME").map(|name| Vec::from_iter(in_home(&format!(".local/state/{name}"), env)));
    listed.chain(named.filter(|path| path.is_absolute())).chain(linked).chain(neovims.into_iter().flatten())
}

/// The files that a pattern matches, and the pattern itself, which may be a plain path that does not exist yet.
fn matches(pattern: &Path) -> Vec<PathBuf> {
    let found = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
    found.chain([pattern.to_owned()]).collect()
}

fn redact(policy: &mut Policy, file: &Path, pattern: &str) -> Result<()> {
    let Ok(settings) = text::read(file) else { return Ok(()) };
    let secret = Regex::new(&format!(r"{pattern}|(//)[^/@\s]*@")).expect("the pattern is valid");
    let (redacted, copy) = (secret.replace_all(&settings, "$1"), policy.place.copy_of(file));
    // Replacing an unchanged copy would take it away from the jobs that are running.
    if text::read(&copy).ok().as_deref() != Some(&redacted) {
        save(&copy, redacted.as_bytes())?;
    }
    policy.set(copy.clone(), Access::Read);
    policy.substitutes.insert(resolve(file), copy);
    Ok(())
}

/// Puts the scratch directory in the place of `/tmp`, which can hold the sockets and files of any program. The
/// directories of the real one that hold something `needed` stay, read-only.
fn replace_tmp(policy: &mut Policy, needed: impl Iterator<Item = PathBuf>) {
    let Some(tmp) = TMP.map(Path::new) else { return };
    let tops = needed.filter_map(|real| Some(tmp.join(real.strip_prefix(tmp).ok()?.iter().next()?)));
    for top in tops.filter(|top| top.is_dir()) {
        policy.reveal(&top);
    }
    policy.set(tmp.to_owned(), Access::Write);
    policy.substitutes.insert(tmp.to_owned(), policy.place.scratch());
}
