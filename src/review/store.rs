//! A project's checkpoint store: versions of files, as blobs in a private git directory.
//!
//! Loose blobs are written and read here without running git, because an undo may touch thousands. Git
//! packs them, and reads the packs.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use miniz_oxide::{deflate::compress_to_vec_zlib, inflate::decompress_to_vec_zlib};
use sha1::{Digest, Sha1};
use tempfile::NamedTempFile;

use crate::{config::Environment, files::disk};

/// A command waits while blobs are written, so speed counts for more than size.
const COMPRESSION: u8 = 1;
const HEAD: &str = "ref: refs/heads/main\n";

#[derive(Clone)]
pub struct Store {
    pub dir: PathBuf,
    /// For git, which must obey no setting of the user's here.
    pub env: Environment,
}

/// Reads many blobs from a [`Store`].
pub struct Reader {
    pub store: Store,
    packed: Batch,
    /// The id of the last blob that was read, and found intact.
    last_read: String,
}

/// Reads blobs through one `git cat-file --batch`, which starts when the first is wanted.
pub struct Batch {
    command: Command,
    running: Option<(Child, BufReader<ChildStdout>)>,
}

impl Store {
    pub fn new(dir: PathBuf, client: &Environment) -> Self {
        let mut env = Environment::default();
        env.set("PATH", client.get("PATH").unwrap_or_default());
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        env.set("GIT_DIR", &dir.to_string_lossy());
        Self { dir, env }
    }

    /// Makes whatever the directory lacks to be a git directory. Returns true if it had no blobs.
    pub fn repair(&self) -> Result<bool> {
        let was_empty = !self.dir.join("objects").is_dir();
        if was_empty || fs::read(self.dir.join("HEAD")).ok().as_deref() != Some(HEAD.as_bytes()) {
            let making =
                ["objects", "refs"].iter().try_for_each(|name| fs::create_dir_all(self.dir.join(name)));
            making
                .and_then(|()| fs::write(self.dir.join("HEAD"), HEAD))
                .with_context(|| self.cannot_write())?;
        }
        Ok(was_empty)
    }

    /// Returns the blob's id.
    pub fn put(&self, bytes: &[u8]) -> Result<String> {
        let id = id_of(bytes);
        let path = self.loose(&id);
        // A power cut can leave a file that was never synced empty.
        if fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
            return Ok(id);
        }
        let write = || -> std::io::Result<()> {
            let dir = path.parent().unwrap_or(&self.dir);
            let mut file = NamedTempFile::new_in(dir)
                .or_else(|_| fs::create_dir_all(dir).and_then(|()| NamedTempFile::new_in(dir)))?;
            file.write_all(&compress_to_vec_zlib(&[header(bytes).as_bytes(), bytes].concat(), COMPRESSION))?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| self.cannot_write())?;
        Ok(id)
    }

    pub fn reader(&self) -> Reader {
        Reader { store: self.clone(), packed: Batch::new(&self.dir, &self.env), last_read: String::new() }
    }

    pub fn loose(&self, id: &str) -> PathBuf {
        let (fan, rest) = id.split_at_checked(2).unwrap_or_default();
        self.dir.join("objects").join(fan).join(rest)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write a checkpoint in {}", self.dir.display())
    }
}

impl Reader {
    /// As [`Store::put`], but a blob that a pack holds is not written again. The project must have been held since
    /// the last read, or packing may have deleted that blob.
    pub fn put(&mut self, bytes: &[u8]) -> Result<String> {
        let id = id_of(bytes);
        let is_stored = id == self.last_read
            || (!self.store.loose(&id).exists() && self.packed.get(&id).is_some_and(|it| it == bytes));
        if is_stored { Ok(id) } else { self.store.put(bytes) }
    }

    /// Fails if the blob is missing or damaged.
    pub fn get(&mut self, id: &str) -> Result<Vec<u8>> {
        self.read(id).inspect(|_| id.clone_into(&mut self.last_read))
    }

    fn read(&mut self, id: &str) -> Result<Vec<u8>> {
        let is_intact = |bytes: &Vec<u8>| id_of(bytes) == id;
        let path = self.store.loose(id);
        if let Ok(compressed) = fs::read(&path) {
            let object = decompress_to_vec_zlib(&compressed).unwrap_or_default();
            match object.split_once_str("\0").map(|(_, bytes)| bytes.to_vec()).filter(is_intact) {
                Some(bytes) => return Ok(bytes),
                // With the damaged copy gone, the next `put` of these bytes writes a good one.
                None => drop(fs::remove_file(&path)),
            }
        }
        self.packed.get(id).filter(is_intact).context("its checkpoint is missing or damaged")
    }
}

impl Batch {
    pub fn new(dir: &Path, env: &Environment) -> Self {
        let mut command = Command::new(crate::config::paths::program_for(dir, "git", env));
        command.args(["cat-file", "--batch"]).current_dir(dir).env_clear().envs(env.iter());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Self { command, running: None }
    }

    /// Returns `None` if git cannot give the blob.
    pub fn get(&mut self, id: &str) -> Option<Vec<u8>> {
        if self.running.is_none() {
            let mut git = self.command.spawn().ok()?;
            self.running = git.stdout.take().map(|output| (git, BufReader::new(output)));
        }
        let (git, output) = self.running.as_mut()?;
        git.stdin.as_mut()?.write_all(format!("{id}\n").as_bytes()).ok()?;
        let mut header = String::new();
        output.read_line(&mut header).ok()?;
        let size: usize = header.trim_end().split(' ').nth(2)?.parse().ok()?;
        let mut bytes = vec![0; size + "\n".len()];
        output.read_exact(&mut bytes).ok()?;
        bytes.truncate(size);
        Some(bytes)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Some((mut git, output)) = self.running.take() {
            drop(output);
            // `wait` closes git's input, which ends git.
            let _ = git.wait();
        }
    }
}

/// The id that git gives these bytes.
pub fn id_of(bytes: &[u8]) -> String {
    let hash = Sha1::new().chain_update(header(bytes)).chain_update(bytes).finalize();
    format!("{hash:x}")
}

pub fn id_on_disk(file: &Path) -> Option<String> {
    disk::load(file).ok().map(|bytes| id_of(&bytes))
}

fn header(bytes: &[u8]) -> String {
    format!("blob {}\0", bytes.len())
}
