//! What the tests of review and undo share.

use std::ops::Deref;

use super::*;

pub const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Makes the project a repository in which `a.txt` and `b.txt` are committed and `out/` is ignored. It has
/// the gates `job` and `command`.
pub fn repository(world: World) -> World {
    world.write(
        "../home/.gitconfig",
        "[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n",
    );
    world.write("a.txt", LINES);
    world.write("b.txt", LINES);
    world.sh("git init -q; echo out/ > .gitignore; mkdir out; git add .; git commit -qm first");
    world.gates(&["job", "command"]);
    world
}

/// A reply that starts a background job, which runs until the gate `job` is released.
pub fn slow_job() -> Reply {
    monitor("slow", held("job"))
}

/// A file's lines, joined by spaces.
pub fn flat(world: &World, path: &str) -> String {
    world.read(path).trim_end().replace('\n', " ")
}

/// A conversation that is driven from the shell. It derefs to its id.
pub struct Conversation<'a> {
    world: &'a World,
    id: String,
}

impl<'a> Conversation<'a> {
    /// Starts a conversation, and waits until the agent is in `state`.
    #[track_caller]
    pub fn until(world: &'a World, prompt: &str, state: &str) -> Self {
        let id = world.detach(prompt);
        world.row(&id, state);
        Self { world, id }
    }

    #[track_caller]
    pub fn done(world: &'a World, prompt: &str) -> Self {
        Self::until(world, prompt, "done")
    }

    /// Sends a message or a slash command, and returns the output.
    #[track_caller]
    pub fn send(&self, text: &str) -> String {
        self.world.rouse(&["send", &self.id, text]).ok()
    }

    /// Sends a message, and waits for the agent to be done with it.
    #[track_caller]
    pub fn say(&self, text: &str) {
        self.send(text);
        self.world.rouse(&["wait", &self.id]).ok();
    }

    /// Releases a gate, and waits for the agent to be done.
    #[track_caller]
    pub fn release(&self, gate: &str) {
        self.world.release(gate);
        self.world.row(&self.id, "done");
    }

    /// The number of the first point of `/tree` whose line has this text.
    #[track_caller]
    pub fn point(&self, text: &str) -> String {
        let tree = self.send("/tree");
        let line = tree.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("{tree}"));
        line.trim_start_matches('*').split_whitespace().next().unwrap().to_owned()
    }
}

impl Deref for Conversation<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.id
    }
}

/// Sends a message from Neovim, and waits for the agent to be done with it.
#[track_caller]
pub fn say_to(neovim: &Neovim, text: &str) {
    neovim.lua(
        "_G.done = false
        vim.api.nvim_create_autocmd('User', { pattern = 'RouseDone', callback = function() done = true end })",
    );
    neovim.command(&format!("Agent {text}"));
    neovim.until("done");
}

/// Runs a command, and returns what answers it: a notification, or the text of undo's popup.
#[track_caller]
pub fn answer(neovim: &Neovim, command: &str) -> String {
    neovim.lua("_G.notes = {}; if vim.bo.filetype == 'rouse-undo' then vim.cmd.close() end");
    neovim.command(command);
    next_answer(neovim)
}

/// Says yes to undo's popup, and returns what answers that.
#[track_caller]
pub fn accept(neovim: &Neovim) -> String {
    neovim.lua("_G.notes = {}; vim.cmd.normal('gy')");
    next_answer(neovim)
}

#[track_caller]
fn next_answer(neovim: &Neovim) -> String {
    neovim.until("#notes > 0 or vim.bo.filetype == 'rouse-undo'");
    neovim.text("#notes > 0 and table.concat(notes, '\\n') or table.concat(vim.fn.getline(1, '$'), '\\n')")
}

/// Runs `:AgentUndo`, agrees to its list if it shows one, and returns the report.
#[track_caller]
pub fn undo_in(neovim: &Neovim) -> String {
    let shown = answer(neovim, "AgentUndo");
    if shown.starts_with("restore ") || shown.starts_with("delete ") { accept(neovim) } else { shown }
}

/// Waits for the review's list to be exactly this.
#[track_caller]
pub fn lists(neovim: &Neovim, expected: &str) {
    eventually(|| Some(neovim.buffer("rouse-review")).filter(|list| list != expected).map_or(Ok(()), Err));
}
