//! `:AgentGit`, on real repositories.
//!
//! `ROUSE_GIT_SETUP=awkward` runs these tests under settings that change git's output, and `reftable` with that
//! format of refs. `make test-fugitive` does both.

mod commands;
mod files;
mod fugitive;
mod history;
mod objects;
mod running;
mod states;
mod status;

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

const SETTINGS: &str = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
/// The tests' own commands must read what they print, so only rouse's git gets these.
const AWKWARD: &str = include_str!("awkward.gitconfig");
const OWN_GIT: &str = "export GIT_CONFIG_GLOBAL=~/plain.gitconfig";

struct Repo {
    // Fields drop in order, and Neovim must be checked for errors before the world kills it.
    neovim: Neovim,
    world: World,
}

impl Repo {
    fn new(setup: &str) -> Self {
        Self::in_world(World::bare(), setup)
    }

    fn in_world(mut world: World, setup: &str) -> Self {
        let mut settings = "[diff]\nnoprefix = true\n[color]\nui = always\ndiff = always";
        match std::env::var("ROUSE_GIT_SETUP").unwrap_or_default().as_str() {
            "" => {}
            "awkward" => settings = AWKWARD,
            "reftable" => world.set("GIT_DEFAULT_REF_FORMAT", "reftable"),
            other => panic!("there is no setup `{other}`"),
        }
        world.write("../home/plain.gitconfig", SETTINGS);
        world.write("../home/.gitconfig", format!("{SETTINGS}{settings}"));
        world
            .launch(world.program("bash").args(["-ec", &format!("{OWN_GIT}; git init -q\n{setup}")]))
            .finish()
            .ok();
        let has_reftable = world.exists(".git/reftable");
        assert_eq!(has_reftable, world.env.contains_key("GIT_DEFAULT_REF_FORMAT"), "reftable needs git 2.45");
        let neovim = Neovim::start(&world);
        neovim.lua("require('rouse').setup({ fugitive_commands = true })");
        neovim.lua("_G.ended = 0; vim.api.nvim_create_autocmd('User', { pattern = 'RouseGitDone', callback = function() ended = ended + 1 end })");
        Self { neovim, world }
    }

    /// A repository in which `a` and `b` are committed and pushed to a bare remote.
    fn pushed(setup: &str) -> Self {
        Self::new(&format!("{PUSHED}\n{setup}"))
    }

    fn sh(&self, script: &str) -> String {
        self.world.sh(&format!("{OWN_GIT}\n{script}"))
    }

    fn hash(&self, revision: &str) -> String {
        self.sh(&format!("git rev-parse {revision}")).trim().to_owned()
    }

    /// The error with which a command fails.
    #[track_caller]
    fn refuses(&self, command: &str) -> String {
        let outcome = self.neovim.lua(&format!("return {{ pcall(vim.cmd, [==[{command}]==]) }}"));
        assert_eq!(outcome[0], false, ":{command} did not fail");
        outcome[1].as_str().unwrap().to_owned()
    }

    /// Waits for a notification, and forgets all so far.
    #[track_caller]
    fn tells(&self, wanted: &str) -> String {
        let notes = until_shown(wanted, || self.neovim.notes());
        self.neovim.lua("notes = {}");
        notes
    }

    /// Runs the command that the last discard has named.
    #[track_caller]
    fn restore(&self) {
        let notes = self.tells("To restore: :AgentGit ");
        self.git(notes.rsplit("To restore: :AgentGit ").next().unwrap().split(['(', '\n']).next().unwrap());
    }

    /// Waits until the cursor is on this line of this object, which is named as for `:Gedit`.
    #[track_caller]
    fn is_at(&self, object: &str, line: &str) {
        let here =
            "vim.cmd.normal(vim.keycode('y<C-G>')); return vim.fn.getreg('\"') .. ' ' .. vim.fn.getline('.')";
        let wanted = match object.split_once(':') {
            Some((revision, path)) if !revision.is_empty() => {
                format!("{}:{path} {line}", self.hash(revision))
            }
            None if object.starts_with(['H', '@']) => format!("{} {line}", self.hash(object)),
            _ => format!("{object} {line}"),
        };
        eventually(|| {
            let seen = self.neovim.lua(here);
            if seen == wanted {
                Ok(())
            } else {
                Err(format!("{seen}, not {wanted}\n{}", self.neovim.notes()))
            }
        });
    }

    /// Waits until the windows in diff mode hold these texts, from left to right.
    #[track_caller]
    fn compares(&self, texts: &[&str]) {
        let compared = "return vim.iter(vim.api.nvim_tabpage_list_wins(0)):map(function(win)
            return vim.wo[win].diff and table.concat(vim.fn.getbufline(vim.fn.winbufnr(win), 1, '$'), ' ') or nil
          end):totable()";
        eventually(|| {
            let seen = self.neovim.lua(compared);
            if seen == json!(texts) { Ok(()) } else { Err(format!("{seen}\n{}", self.neovim.notes())) }
        });
    }

    #[track_caller]
    fn until_prints(&self, script: &str, expected: &str) {
        eventually(|| {
            Some(self.sh(script))
                .filter(|out| out != expected)
                .map_or(Ok(()), |out| Err(format!("{out:?}\n{}", self.neovim.notes())))
        });
    }

    fn hook(&self, name: &str, script: &str) {
        let hook = self.world.write(format!(".git/hooks/{name}"), format!("#!/bin/bash\n{script}\n"));
        fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Runs an `:AgentGit` command, and waits for it to end.
    #[track_caller]
    fn git(&self, arguments: &str) {
        let before = self.neovim.text("ended");
        self.neovim.command(&format!("AgentGit {arguments}"));
        self.neovim.until(&format!("ended > {before}"));
    }

    #[track_caller]
    fn status(&self, wanted: &str) -> String {
        self.neovim.command("AgentGit");
        self.neovim.until("vim.bo.filetype == 'rouse-git'");
        self.lists(wanted)
    }

    #[track_caller]
    fn lists(&self, wanted: &str) -> String {
        until_shown(wanted, || self.neovim.buffer("rouse-git"))
    }

    /// Moves to the first line that matches the pattern, and presses the keys there.
    fn on(&self, pattern: &str, keys: &str) {
        self.neovim.keys(&format!(":call cursor(1, 1) | call search('{pattern}')<CR>{keys}"));
    }
}

const PUSHED: &str = "seq 30 > a; echo b > b; git add .; git commit -qm first
    git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main";
const SHORT: &str = "git status --short";
/// Three commits: `old` is added, then renamed to `dir/new` with a line put above, and then its `5` is changed.
const RENAMED: &str = "seq 9 > old; git add .; git commit -qm added
    mkdir dir; git mv old dir/new; sed -i '1i top' dir/new; git commit -qam renamed
    sed -i 's/5/five/' dir/new; git commit -qam changed";
/// A merge that has stopped at a conflict in `f`.
const CONFLICT: &str = "echo base > f; git add .; git commit -qm base; git switch -qc other
    echo theirs > f; git commit -qam theirs; git switch -q main; echo ours > f; git commit -qam ours
    git merge -q other || true";
