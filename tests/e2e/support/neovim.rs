//! A real Neovim with the plugin, driven over its standard streams.

use std::{
    io::{BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc,
    thread,
};

use super::{PATIENCE, REPOSITORY, ROUSE, Value, World, eventually, json, until_shown};

/// Records notifications, and has `vim.ui.select` choose the first item that holds the next of `choices`.
const PRELUDE: &str = r#"
    vim.o.columns, vim.o.lines, vim.o.more, vim.o.swapfile = 140, 50, false, false
    _G.notes, _G.choices, _G.menus = {}, {}, {}
    vim.notify = function(text) table.insert(notes, text) end
    vim.ui.select = function(items, options, choose)
      local labels, wanted = vim.tbl_map(options.format_item or tostring, items), table.remove(choices, 1)
      table.insert(menus, (options.prompt or "") .. "\n" .. table.concat(labels, "\n"))
      for index, label in ipairs(labels) do
        if wanted and label:find(wanted, 1, true) then return choose(items[index], index) end
      end
      choose(nil)
    end
    vim.ui.input = function(_, give) give(table.remove(choices, 1)) end
"#;

pub struct Neovim {
    child: Child,
    responses: mpsc::Receiver<Value>,
}

impl Neovim {
    pub fn start(world: &World) -> Self {
        let mut command = world.program("nvim");
        command.args([
            "--clean",
            "--embed",
            "--headless",
            "-i",
            "NONE",
            "--cmd",
            &format!("set runtimepath^={REPOSITORY}"),
        ]);
        command.args(["--cmd", &format!("let g:rouse = {{'binary': '{ROUSE}'}}")]);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.expect("Neovim is missing; `make test` fetches it");
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let (sender, responses) = mpsc::channel();
        thread::spawn(move || {
            while let Ok(message) = rmpv::decode::read_value(&mut output) {
                let _ = sender.send(to_json(message));
            }
        });
        let neovim = Self { child, responses };
        neovim.lua(PRELUDE);
        neovim
    }

    fn try_call(&self, method: &str, arguments: Value) -> Result<Value, String> {
        let mut input = self.child.stdin.as_ref().unwrap();
        input
            .write_all(&rmp_serde::to_vec(&json!([0, 1, method, arguments])).unwrap())
            .map_err(|error| error.to_string())?;
        let response = self
            .responses
            .recv_timeout(PATIENCE)
            .map_err(|_| format!("Neovim does not answer {arguments}"))?;
        if response[2].is_null() { Ok(response[3].clone()) } else { Err(response[2].to_string()) }
    }

    #[track_caller]
    pub fn lua(&self, code: &str) -> Value {
        self.try_call("nvim_exec_lua", json!([code, []])).unwrap()
    }

    /// A Lua expression's value as text.
    #[track_caller]
    pub fn text(&self, expression: &str) -> String {
        self.lua(&format!("return tostring(({expression}))")).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn command(&self, command: &str) {
        self.try_call("nvim_command", json!([command])).unwrap();
    }

    pub fn keys(&self, keys: &str) {
        self.try_call("nvim_input", json!([keys])).unwrap();
    }

    /// Sets what the next menus and input prompts are answered with.
    pub fn choose(&self, choices: &[&str]) {
        self.try_call("nvim_exec_lua", json!(["_G.choices = ...", [choices]])).unwrap();
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        eventually(|| match self.lua(&format!("return ({condition}) and true or false")) == true {
            true => Ok(()),
            false => Err(format!("{condition}\n{}\n{}", self.screen(), self.notes())),
        });
    }

    pub fn screen(&self) -> String {
        self.lua(
            "vim.cmd.redraw()
            local rows = {}
            for row = 1, vim.o.lines do
              local cells = {}
              for column = 1, vim.o.columns do cells[column] = vim.fn.screenstring(row, column) end
              rows[row] = table.concat(cells):gsub('%s+$', '')
            end
            return table.concat(rows, '\\n')",
        )
        .as_str()
        .unwrap()
        .to_owned()
    }

    /// Waits for text to be on the screen.
    #[track_caller]
    pub fn shows(&self, wanted: &str) -> String {
        until_shown(wanted, || self.screen())
    }

    /// The text of this tab page's buffer with that filetype.
    pub fn buffer(&self, filetype: &str) -> String {
        self.text(&format!(
            "vim.iter(vim.fn.tabpagebuflist()):map(function(buf)
              return vim.bo[buf].filetype == '{filetype}' and table.concat(vim.fn.getbufline(buf, 1, '$'), '\\n') or nil
            end):next()"
        ))
    }

    pub fn notes(&self) -> String {
        self.text("table.concat(notes, '\\n')")
    }

    pub fn menus(&self) -> String {
        self.text("table.concat(menus, '\\n')")
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Runs a last command, such as `qa`, and waits for the exit.
    pub fn quit(mut self, command: &str) {
        let _ = self.try_call("nvim_command", json!([command]));
        eventually(|| self.child.try_wait().unwrap().ok_or("Neovim is still running".into()));
    }
}

impl Drop for Neovim {
    fn drop(&mut self) {
        let checked = !thread::panicking() && self.child.try_wait().unwrap().is_none();
        let messages = checked.then(|| self.text("vim.fn.execute('messages')"));
        let _ = self.child.kill();
        let _ = self.child.wait();
        assert!(
            messages.as_ref().is_none_or(|messages| !messages.contains("stack traceback")),
            "{}",
            messages.unwrap()
        );
    }
}

fn to_json(value: rmpv::Value) -> Value {
    match value {
        rmpv::Value::String(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        rmpv::Value::Array(items) => items.into_iter().map(to_json).collect(),
        rmpv::Value::Map(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.as_str().unwrap().to_owned(), to_json(value)))
            .collect(),
        other => other.to_string().parse().unwrap_or_default(),
    }
}
