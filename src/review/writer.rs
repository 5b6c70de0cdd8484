//! Carries out a plan, on disk and in modified buffers. It holds one file in memory at a time.
//!
//! Everything here blocks. Being synchronous, a plan cannot be cancelled halfway and go unrecorded.

use std::{
    ffi::OsStr,
    fs,
    fs::Permissions,
    io::ErrorKind,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use tokio::runtime::Handle;

use super::{
    steps::{Place, Plan, Steps},
    store::{self, Reader},
    version::Version,
};
use crate::{
    config::{paths, process::Umask},
    files::{Bytes, File, Files, Landed, disk, merge},
    id::Id,
    journal::{Blob, Change, Mode},
};

pub struct Writer<'a> {
    pub top: &'a Path,
    pub files: &'a Files,
    pub agent: &'a Id,
    pub umask: Umask,
    pub reader: Reader,
}

#[derive(Default)]
pub struct Written {
    pub changes: Vec<Change>,
    /// The files that could not be changed.
    pub left: Vec<(PathBuf, anyhow::Error)>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Conflict(&'static str);

const CHANGED_SINCE: Conflict = Conflict("later changes conflict");

/// One copy of a file, and what it is to become.
struct Rewrite {
    from: Option<Version>,
    to: Option<Version>,
}

impl Writer<'_> {
    /// A file that fails does not hold up the others.
    pub fn write(&mut self, plan: &Plan) -> Written {
        let mut written = Written::default();
        // A directory must be emptied before it goes, and be there before its files come.
        let deletions = plan.iter().rev().filter(|(_, steps)| steps.last_version().is_none());
        for (path, steps) in deletions.chain(plan.iter().filter(|(_, steps)| steps.last_version().is_some()))
        {
            if let Err(error) = self.write_file(path, steps, &mut written.changes) {
                written.left.push((path.clone(), error));
            }
        }
        // A directory gets its own permissions last, because they may forbid writing in it.
        for Change { path, after, .. } in written.changes.iter().rev() {
            if let Some(Blob { mode: Mode::Directory, bits: Some(bits), .. }) = after
                && let Err(error) = fs::set_permissions(self.top.join(path), Permissions::from_mode(*bits))
            {
                written.left.push((path.clone(), error.into()));
            }
        }
        written
    }

    /// The files in which the plan would conflict. Nothing is written.
    pub fn conflicts<'p>(&mut self, plan: &'p Plan) -> Vec<&'p PathBuf> {
        let mut conflicts = Vec::new();
        for (path, steps) in plan {
            let whole = self.top.join(path);
            let is_deleted = |other: &Path| {
                let steps = other.strip_prefix(self.top).ok().and_then(|other| plan.get(other));
                steps.is_some_and(|steps| steps.last_version().is_none())
            };
            let obstacle =
                whole.ancestors().skip(1).find(|dir| dir.symlink_metadata().is_ok() && !is_deleted(dir));
            let is_reachable = obstacle.is_some_and(|dir| dir.is_dir() && paths::resolve(dir) == dir);
            let fits = match whole.is_dir() && !whole.is_symlink() {
                true => steps.first_version().is_none() && holds_only(&whole, &is_deleted),
                false => self.work_out(&whole, steps, &self.files.peek(&whole, Some(self.agent))).is_ok(),
            };
            if !(is_reachable && fits) {
                conflicts.push(path);
            }
        }
        conflicts
    }

    /// What the steps make of the unsaved text, if there is any, and of the disk.
    fn work_out(&mut self, path: &Path, steps: &Steps, file: &File) -> Result<(Option<Rewrite>, Rewrite)> {
        let conflict =
            || if steps.is_foreign { Conflict("it differs on this branch") } else { CHANGED_SINCE };
        let on_disk = Version::read(path)?;
        let has_buffers = file.is_loaded() && file.path == path;
        let unsaved = if has_buffers { Handle::current().block_on(file.unsaved())? } else { None };
        let buffer = match unsaved.map(|text| Version::with_mode_of(path, text)) {
            Some(text) => match steps.carry(&mut self.reader, Some(text.clone()), Place::Buffer)? {
                Ok(Some(to)) if to.is_file() => Some(Rewrite { from: Some(text), to: Some(to) }),
                Ok(_) => return Err(Conflict("it has unsaved changes").into()),
                Err(_) => return Err(conflict().into()),
            },
            None => None,
        };
        let place = if buffer.is_some() { Place::DiskBehindBuffer } else { Place::Disk };
        let to = steps.carry(&mut self.reader, on_disk.clone(), place)?.map_err(|_| conflict())?;
        Ok((buffer, Rewrite { from: on_disk, to }))
    }

    fn write_file(&mut self, path: &Path, steps: &Steps, changes: &mut Vec<Change>) -> Result<()> {
        let whole = self.top.join(path);
        let mut file = self.files.peek(&whole, Some(self.agent));
        let dir = whole.parent().unwrap_or(self.top);
        let is_direct = file.path == whole || paths::resolve(dir) == dir;
        ensure!(is_direct, Conflict("its folder has become a symlink"));
        // Only directories are left where a file is to be made, if the plan has deleted the files in them.
        if steps.first_version().is_none()
            && steps.last_version().is_some_and(|to| to.mode != Mode::Directory)
            && !whole.is_symlink()
            && whole.is_dir()
            && holds_only(&whole, &|_| false)
        {
            fs::remove_dir_all(&whole)?;
        }
        let (buffer, disk) = self.work_out(&whole, steps, &file)?;

        // The buffer's change is recorded apart, because only it knows where the unsaved lines stood.
        if let Some(buffer) = buffer.filter(|buffer| buffer.from != buffer.to) {
            let change =
                Change { unsaved: true, disk: store::id_on_disk(&whole), ..self.store(path, &buffer)? };
            let edit = buffer.into_edit();
            file.ahead =
                Handle::current().block_on(file.change(self.umask, move |bytes, _| edit(bytes)))?.after;
            changes.push(change);
        }
        if disk.from == disk.to {
            return Ok(());
        }
        let (change, made) = (self.store(path, &disk)?, missing_directories(self.top, path));
        let Some(landed) = replace(&whole, &file, disk, self.umask)? else { return Ok(()) };
        changes.extend(made.into_iter().chain([change]));
        ensure!(landed != Landed::Clashed, Conflict("a buffer with unsaved changes still holds the change"));
        Ok(())
    }

    /// Both versions are stored before anything is written, so that the write can be stepped back.
    fn store(&mut self, path: &Path, Rewrite { from, to }: &Rewrite) -> Result<Change> {
        let store = &mut self.reader;
        Ok(Change::new(path.to_owned(), store.put_version(from.as_ref())?, store.put_version(to.as_ref())?))
    }
}

impl Rewrite {
    /// The change as a merge, so that whatever is typed or saved at the last moment is kept.
    fn into_edit(self) -> impl Fn(&Bytes) -> Result<Bytes> + Send + Sync + 'static {
        let [from, to] = [self.from, self.to].map(|version| version.map(|it| it.bytes));
        move |bytes| Ok(merge::carry(&from, &to, bytes).map_err(|_| CHANGED_SINCE)?)
    }
}

/// The creation of each directory that writing `path` would have to make.
pub fn missing_directories(top: &Path, path: &Path) -> Vec<Change> {
    let missing = path.ancestors().skip(1).take_while(|dir| top.join(dir).symlink_metadata().is_err());
    let directory = Blob { mode: Mode::Directory, ..Blob::default() };
    missing.map(|dir| Change::new(dir.to_owned(), None, Some(directory.clone()))).collect()
}

/// Returns `None` if a directory stays, because somebody has put a file in it.
fn replace(path: &Path, file: &File, mut rewrite: Rewrite, umask: Umask) -> Result<Option<Landed>> {
    let kind = |version: &Option<Version>| {
        version.as_ref().map(|it| if it.is_file() { Mode::File } else { it.mode })
    };
    let (from, to) = (kind(&rewrite.from), kind(&rewrite.to));
    match (from, to) {
        (Some(Mode::Directory), Some(Mode::Directory)) => {
            // The directory's files are yet to be written. Its real permissions are set after them.
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            return Ok(Some(Landed::Disk));
        }
        (Some(Mode::Directory), _) => match fs::remove_dir(path) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                ensure!(to.is_none(), Conflict("a folder with other files is in its place"));
                return Ok(None);
            }
            removed => removed?,
        },
        // A link is replaced, and never written through.
        (Some(Mode::Symlink), _) | (Some(_), Some(Mode::Symlink | Mode::Directory)) => disk::remove(path)?,
        _ => {}
    }
    rewrite.from.take_if(|from| !from.is_file());
    match &rewrite.to {
        Some(Version { mode: Mode::Directory, .. }) => umask.create_dir_all(path)?,
        Some(Version { mode: Mode::Symlink, bytes, .. }) => {
            umask.create_dir_all(&path.with_file_name(""))?;
            symlink(OsStr::from_bytes(bytes), path)?;
        }
        _ => return replace_file(path, file, rewrite, umask).map(Some),
    }
    Ok(Some(Landed::Disk))
}

/// Writes or deletes a regular file, whose path has no symlink in it.
fn replace_file(path: &Path, file: &File, rewrite: Rewrite, umask: Umask) -> Result<Landed> {
    let set_bits = |bits| fs::set_permissions(path, Permissions::from_mode(bits));
    let [old, new] =
        [&rewrite.from, &rewrite.to].map(|version| version.as_ref().map(|it| (it.mode, it.bits)));
    if let (Some((_, Some(old))), Some((_, Some(new)))) = (old, new)
        && old & 0o200 < new & 0o200
    {
        set_bits(old | 0o200)?;
    }
    let mut landed = Landed::Disk;
    match (&rewrite.from, &rewrite.to) {
        (None, None) => {}
        (Some(from), Some(to)) if from.bytes == to.bytes => {}
        _ if file.is_loaded() && file.path == path => {
            landed = Handle::current().block_on(file.change_disk(umask, rewrite.into_edit()))?.landed;
        }
        (_, Some(to)) => disk::save(path, &to.bytes, umask, None)?,
        (_, None) => disk::remove(path)?,
    }
    match new.filter(|_| new != old) {
        Some((_, Some(bits))) => set_bits(bits)?,
        Some((mode, None)) => {
            let bits = fs::metadata(path)?.permissions().mode();
            set_bits(if mode == Mode::Executable { bits | (bits & 0o444) >> 2 } else { bits & !0o111 })?;
        }
        None => {}
    }
    Ok(landed)
}

/// Whether there is nothing below `dir` but directories, and files that are `wanted`.
fn holds_only(dir: &Path, wanted: &dyn Fn(&Path) -> bool) -> bool {
    let mut entries = ignore::WalkBuilder::new(dir).standard_filters(false).build();
    entries.all(|entry| {
        entry.is_ok_and(|it| it.file_type().is_some_and(|kind| kind.is_dir()) || wanted(it.path()))
    })
}
