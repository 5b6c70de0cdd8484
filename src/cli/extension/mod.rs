//! `rouse extension`: managing packages, and calling a tool or a command with no model.

mod package;

use std::{
    io,
    io::IsTerminal,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use package::{Package, Packages};

use super::{launch, output, print_stderr, setup};
use crate::{
    config::{AGENT_VARIABLE, Config, Environment, paths::StateDir},
    library,
    library::Contents,
    rpc::{
        Called, ClientKind,
        request::{CallExtension, Reload},
    },
    text,
};

#[derive(Subcommand)]
pub enum Command {
    /// Install a git repository of extensions, skills, prompts and presets, pinned to a commit
    Add {
        #[arg(value_name = "URL-OR-PATH")]
        source: String,
        #[command(flatten)]
        pinning: Pinning,
    },
    /// List the packages, their commits and what they bring
    List,
    /// Move a package, or every package, to its newest commit
    Update {
        name: Option<String>,
        #[command(flatten)]
        pinning: Pinning,
    },
    /// Delete a package
    Remove { name: String },
    /// Run an extension's tool or /command with no model; exits 1 if it fails
    Call {
        /// A tool's name, or a command's with or without its slash
        name: String,
        /// A tool's arguments, or a command's text
        #[arg(
            value_name = "JSON",
            default_value = "",
            hide_default_value = true,
            allow_hyphen_values = true
        )]
        argument: String,
        /// Load the project's own extensions too
        #[arg(long)]
        trust: bool,
        /// Also load this Lua file, or this directory's init.lua
        #[arg(long = "extension", value_name = "PATH", value_parser = |path: &str| std::fs::canonicalize(path))]
        extensions: Vec<PathBuf>,
    },
}

#[derive(Args)]
pub struct Pinning {
    /// The branch, tag or commit to take, now and in later updates
    #[arg(long)]
    rev: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(command: Command) -> Result<ExitCode> {
    let env = Environment::current();
    if !matches!(command, Command::List) {
        let is_in_job = env.get(AGENT_VARIABLE).is_some() || launch::is_in_job()?;
        ensure!(!is_in_job, "an agent's job can only list the packages; ask the user to run this");
    }
    let config = Config::load(&env, None)?;
    let packages = Packages::new(&config, &env)?;
    match command {
        Command::Add { source, pinning } => add(&packages, &config, &source, pinning).await?,
        Command::List => list(&packages, &config).await?,
        Command::Update { name, pinning } => return update(&packages, &config, name, pinning).await,
        Command::Remove { name } => {
            packages.open(&name).await?.remove().await?;
            show(&format!("Removed {name}."))?;
            reload().await?;
        }
        Command::Call { name, argument, trust, extensions } => {
            call(CallExtension { name, argument, trust, extensions }).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn call(request: CallExtension) -> Result<()> {
    let Called { result, error, effects } = launch::connect(ClientKind::Script).await?.call(request).await?;
    effects.iter().for_each(|line| print_stderr(line));
    match (error, result) {
        (Some(error), _) => bail!(error),
        (None, Some(result)) if io::stdout().is_terminal() => show(&result),
        (None, Some(result)) => Ok(output(&result)?),
        (None, None) => Ok(()),
    }
}

async fn list(packages: &Packages, config: &Config) -> Result<()> {
    let dirs = library::packages(config);
    if dirs.is_empty() {
        print_stderr("There are no packages. `rouse extension add URL` adds one.");
    }
    for dir in dirs {
        let name = package::name_of(&dir);
        let heading =
            packages.open(&name).await.map_or_else(|error| format!("{error:#}"), |it| it.to_string());
        show(&[vec![heading], contents(&dir, config)].concat().join("\n"))?;
    }
    Ok(())
}

async fn add(packages: &Packages, config: &Config, source: &str, pinning: Pinning) -> Result<()> {
    let source = package::locate(source)?;
    let name = package::name_for(&source)?;
    ensure!(
        !packages.has(&name),
        "there is a package {name} already; `rouse extension update {name}` updates it"
    );
    let fetched = packages.fetch(&name, &source, pinning.rev).await?;
    offer(&fetched.package, config, Vec::new(), pinning.yes)?;
    fetched.install()?;
    show(&format!("Added {name}."))?;
    reload().await
}

/// One package that cannot be updated does not hold up the others.
async fn update(
    packages: &Packages,
    config: &Config,
    name: Option<String>,
    pinning: Pinning,
) -> Result<ExitCode> {
    ensure!(name.is_some() || pinning.rev.is_none(), "--rev needs the name of a package");
    let all = || library::packages(config).iter().map(|dir| package::name_of(dir)).collect();
    let (mut has_changed, mut code) = (false, ExitCode::SUCCESS);
    for name in name.map_or_else(all, |name| vec![name]) {
        match update_one(packages, config, &name, &pinning).await {
            Ok(is_new) => has_changed |= is_new,
            Err(error) => {
                print_stderr(&format!("rouse: {error:#}"));
                code = ExitCode::FAILURE;
            }
        }
    }
    if has_changed {
        reload().await?;
    }
    Ok(code)
}

/// Returns false if the package is up to date.
async fn update_one(packages: &Packages, config: &Config, name: &str, pinning: &Pinning) -> Result<bool> {
    let old = packages.open(name).await?;
    old.check_unchanged().await?;
    let fetched = packages.fetch(name, &old.source, pinning.rev.clone().or(old.rev.clone())).await?;
    let new = &fetched.package;
    if (&new.commit, &new.rev) == (&old.commit, &old.rev) {
        show(&format!("{name} is up to date."))?;
        return Ok(false);
    }
    offer(new, config, new.commits_since(&old).await, pinning.yes)?;
    old.update(new).await?;
    show(&format!("Updated {name}."))?;
    Ok(true)
}

/// Says what the package brings, and fails unless the user takes it.
fn offer(package: &Package, config: &Config, commits: Vec<String>, is_agreed: bool) -> Result<()> {
    let brings = contents(&package.dir, config);
    ensure!(
        !brings.is_empty(),
        "{package} has no init.lua or SKILL.md, and nothing in extensions/, skills/, prompts/ or agents/"
    );
    let commits = commits.into_iter().map(|commit| format!("  new: {commit}")).collect();
    let warning =
        "Its code runs with all your rights, outside the sandbox, and its texts instruct your agents.";
    show(&[vec![package.to_string()], commits, brings, vec![warning.to_owned()]].concat().join("\n"))?;
    if !is_agreed {
        ensure!(io::stdin().is_terminal(), "nothing was changed; add --yes to install it");
        let answer = setup::ask("Install it? (y/N)", "")?;
        ensure!(["y", "yes"].contains(&answer.to_lowercase().as_str()), "nothing was changed");
    }
    Ok(())
}

/// A line for each kind of item that the package has.
fn contents(package: &Path, config: &Config) -> Vec<String> {
    let Contents { extensions, skills, prompts, presets } = Contents::of(package, config);
    let loaded = library::extensions(config);
    let installed = library::packages_dir(config).join(package::name_of(package));
    let extension = |path: &PathBuf| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let other = loaded
            .iter()
            .find(|other| other.file_stem() == path.file_stem() && !other.starts_with(&installed));
        other.map_or(name.to_string(), |other| {
            format!("{name} (only one loads, and there is {})", other.display())
        })
    };
    let extensions = extensions.iter().map(extension).collect();
    let kinds = [("extensions", extensions), ("skills", skills), ("prompts", prompts), ("presets", presets)];
    let kinds = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    kinds.map(|(kind, names)| format!("  {kind}: {}", names.join(", "))).collect()
}

/// Has a running host take the change up.
async fn reload() -> Result<()> {
    if launch::running_host(&StateDir::locate(&Environment::current())?).await?.is_none() {
        return Ok(());
    }
    let (host, cwd) = (launch::connect(ClientKind::Script).await?, std::env::current_dir()?);
    let reloaded = host.call(Reload { cwd }).await.context("the host did not reload")?;
    reloaded.problems.iter().for_each(|problem| print_stderr(problem));
    Ok(())
}

/// Names and commit messages are a stranger's text.
fn show(text: &str) -> Result<()> {
    Ok(output(&text::sanitize_for_terminal(text))?)
}
