//! `rouse` on a real PTY, and the screen that it draws.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{ROUSE, World, eventually};

pub struct Terminal {
    arguments: String,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: 40, cols: 100, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(ROUSE);
        command.args(arguments);
        command.cwd(&world.project);
        command.env_clear();
        world.env.iter().for_each(|(name, value)| command.env(name, value));
        let child = pty.slave.spawn_command(command).unwrap();

        let parser = vt100::Parser::new(NonZeroU16::new(40).unwrap(), NonZeroU16::new(100).unwrap(), 0);
        let seen = Arc::new(Mutex::new((parser, Vec::new())));
        let (mut output, shared) = (pty.master.try_clone_reader().unwrap(), seen.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut seen = shared.lock();
                seen.0.process(&buffer[..length]);
                seen.1.extend_from_slice(&buffer[..length]);
            }
        });
        Self {
            arguments: arguments.join(" "),
            keyboard: pty.master.take_writer().unwrap(),
            master: pty.master,
            child,
            seen,
        }
    }

    pub fn keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.seen.lock().0.set_size(NonZeroU16::new(rows).unwrap(), NonZeroU16::new(cols).unwrap());
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    #[track_caller]
    pub fn shows(&self, wanted: &str) -> String {
        eventually(|| {
            let screen = self.seen.lock().0.screen().contents();
            let missing = || format!("no `{wanted}` on the screen of `rouse {}`:\n{screen}", self.arguments);
            screen.contains(wanted).then(|| screen.clone()).ok_or_else(missing)
        })
    }

    /// Every byte that was written to the terminal.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().1).into_owned()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        eventually(|| self.child.try_wait().unwrap().ok_or_else(|| self.seen.lock().0.screen().contents()))
            .exit_code()
    }
}
