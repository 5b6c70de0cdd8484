//! The host, Neovim and model that several rounds share, each round in a repository of its own.

use std::{collections::BTreeMap, fs, fs::File, os::unix::fs::OpenOptionsExt};

use rustix::fs::OFlags;

use crate::support::*;

/// Each line is unique. The branch `other` has a line and a file of its own.
const TEMPLATE: &str = "
    git config --global user.name T; git config --global user.email t@example.com
    git config --global maintenance.auto false
    git init -q -b main --template= ../template; cd ../template
    for file in a b c; do seq -f \"user $file%g.\" 8 > $file; done
    git add .; git commit -qm first
    git switch -qc other; sed -i '4a user other.' b; echo 'user d1.' > d; git add .; git commit -qm second
    git switch -q main";

/// Waiting inside Neovim ends as soon as the condition holds, which polling from the test would not.
const HELPERS: &str = r#"
    require("rouse.git")
    local connection = require("rouse.host.connection")
    function _G.await(holds)
      assert(vim.wait(20000, holds, 1), "gave up waiting")
    end
    function _G.ask(method, params)
      local answer
      params.origin = method == "send" and connection.origin() or nil
      connection.call(method, params, function(result, problem) answer = { result = result, problem = problem } end)
      await(function() return answer ~= nil end)
      return answer
    end
    function _G.insert(file, after, line)
      local buf = vim.fn.bufadd(file)
      vim.cmd(vim.bo[buf].modified and "buffer " .. buf or "buffer! " .. buf .. " | edit!")
      local at = vim.fn.index(vim.fn.getline(1, "$"), after) + 1
      vim.api.nvim_buf_set_lines(buf, after == "" and 0 or at, at, true, { line })
    end
    function _G.unsaved()
      local texts = vim.empty_dict()
      for _, info in ipairs(vim.fn.getbufinfo({ bufmodified = 1 })) do
        texts[vim.fs.basename(info.name)] = table.concat(vim.fn.getbufline(info.bufnr, 1, "$"), "\n") .. "\n"
      end
      return texts
    end
"#;

/// Texts by file name.
pub type Texts = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files {
    pub disk: Texts,
    pub unsaved: Texts,
}

pub struct Stage {
    pub neovim: Neovim,
    pub world: World,
    _model: Model,
}

/// A message that makes the model give one reply for each of these calls, and then end its turn.
pub fn orders(calls: &[(&str, Value)]) -> String {
    format!("play {}", json!(calls))
}

/// A reply depends on its request alone, so a request that a crash repeats starts nothing new.
fn script(request: &Request) -> Reply {
    let mut replies = 0;
    for message in request.messages.iter().rev() {
        replies += usize::from(message.role == Role::Assistant);
        if message.role == Role::User
            && let Some(calls) = message.text.lines().find_map(|line| line.strip_prefix("play "))
        {
            let calls: Vec<(String, Value)> = serde_json::from_str(calls).unwrap();
            return calls.into_iter().nth(replies).map_or(say("done"), |(name, input)| call(&name, input));
        }
    }
    panic!("no orders in:\n{}", request.told())
}

impl Stage {
    pub fn new(gates: &[&str]) -> Self {
        let model = Model::new(script);
        let world = World::auto(&model);
        world.gates(gates);
        world.sh(TEMPLATE);
        let neovim = Neovim::start(&world);
        neovim.lua(HELPERS);
        Self { neovim, world, _model: model }
    }

    pub fn enter_new_project(&mut self, name: &str) {
        assert!(self.succeeds(&format!("cp -a ../template ../{name}")));
        self.world.project = self.world.root.join(name);
        self.neovim.command(&format!("silent %bwipeout! | cd {}", self.world.project.display()));
    }

    pub fn succeeds(&self, script: &str) -> bool {
        self.world.program("sh").args(["-ec", script]).output().unwrap().status.success()
    }

    /// Makes a request of the host from Neovim, as the plugin's commands do.
    pub fn ask(&self, method: &str, params: Value) -> Result<Value, String> {
        let params = format!("vim.json.decode([==[{params}]==], {{ luanil = {{ object = true }} }})");
        let answer = self.neovim.lua(&format!("return ask('{method}', {params})"));
        answer["problem"].as_str().map_or(Ok(answer["result"].clone()), |problem| Err(problem.into()))
    }

    pub fn send(&self, agent: Option<&str>, text: &str) -> Result<Value, String> {
        self.ask("send", json!({ "target": agent, "message": { "text": text, "typed": true } }))
    }

    /// Runs a git command as `:AgentGit` does, and returns whether it succeeded.
    pub fn git_in_neovim(&self, line: &str) -> bool {
        let op = json!({ "op": "run", "words": shlex::split(line), "key": 0 });
        self.ask("git", json!({ "dir": self.world.project, "op": op })).unwrap()["code"] == 0
    }

    pub fn await_state(&self, agent: &str, state: &str) {
        let row = format!("(ask('find', {{ target = '{agent}' }}).result or {{}})");
        self.neovim.lua(&format!("await(function() return {row}.state == '{state}' end)"));
    }

    /// Waits until a command is at the gate. Writing a line to the result lets the command go on.
    pub fn await_gate(&self, name: &str) -> File {
        let path = self.world.root.join(format!("home/{name}.gate"));
        let open = || File::options().write(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(&path);
        eventually(|| open().map_err(|_| format!("nothing waits at {name}")))
    }

    pub fn files(&self) -> Files {
        let names = fs::read_dir(&self.world.project).unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap()).filter(|name| name != ".git");
        Files {
            disk: names.map(|name| (name.clone(), self.world.read(name))).collect(),
            unsaved: serde_json::from_value(self.neovim.lua("return unsaved()")).unwrap(),
        }
    }
}
