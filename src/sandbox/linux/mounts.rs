//! Makes everything read-only that a job may not write.
//!
//! Landlock alone would not do. It cannot deny anything inside a directory that it grants, such as `.git` in the
//! project, and it does not cover `chmod`.

use std::{
    fs, io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2},
    io::Errno,
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
        OpenTreeFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount, mount_change,
        move_mount, open_tree,
    },
    process::{getegid, geteuid},
};

use crate::{
    sandbox::{Access, Policy},
    sys,
};

/// Moves this process into namespaces of its own, where the mounts follow the policy.
pub fn enter(policy: &Policy) -> Result<()> {
    enter_namespaces().context("cannot make a user namespace")?;
    rearrange(policy).context("cannot mount")
}

fn enter_namespaces() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    sys::unshare()?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn rearrange(policy: &Policy) -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Every copy is taken first, while the originals are still writable and uncovered.
    let mut trees = Vec::new();
    for (path, access) in policy.files.iter() {
        let tree = tree_for(path, access, policy).with_context(|| path.display().to_string())?;
        trees.extend(tree.map(|tree| (path, access, tree)));
    }
    let terminal = rustix::termios::ttyname(io::stdout(), []).ok();
    let terminal = terminal.map(|name| open_tree(CWD, &name, OpenTreeFlags::OPEN_TREE_CLONE)).transpose()?;
    sys::restrict_mounts(open("/".as_ref())?.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY)?;

    for (path, access, tree) in &trees {
        // A directory in the real `/tmp`, or in a hidden one, needs a place in what now covers that.
        if *access != Access::Hidden && path.symlink_metadata().is_err() {
            make_mount_point(path, tree).with_context(|| path.display().to_string())?;
        }
        attach(tree, path).with_context(|| path.display().to_string())?;
    }
    for (_, access, tree) in &trees {
        if *access == Access::Hidden {
            sys::restrict_mount(
                tree.as_fd(),
                MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV,
            )?;
        }
    }

    // The job can open new terminals, but none of the user's. Its own gets a name, so that `tty` works.
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666,mode=0620")?;
    if let Some(terminal) = terminal {
        attach(&terminal, "/dev/console".as_ref())?;
    }
    if let Ok(shared_memory) = fs::canonicalize("/dev/shm")
        && policy.files.get(&shared_memory).is_none()
        && policy.files.below(&shared_memory).next().is_none()
    {
        attach(&empty_directory("1777")?, &shared_memory)?;
    }
    Ok(())
}

/// What to mount on a path, or `None` if the path is missing or Landlock suffices.
fn tree_for(path: &Path, access: Access, policy: &Policy) -> io::Result<Option<OwnedFd>> {
    let substitute = policy.substitutes.get(path);
    if substitute.is_none() && access != Access::Write && !policy.is_in_writable_tree(path) {
        return Ok(None);
    }
    let source = match open(substitute.map_or(path, |substitute| substitute)) {
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
        opened => opened?,
    };
    Ok(Some(match access {
        Access::Write => copy(&source)?,
        Access::Hidden if substitute.is_none() && is_directory(&source)? => empty_directory("0111")?,
        Access::Hidden if substitute.is_none() => copy(&open("/dev/null".as_ref())?)?,
        Access::Read | Access::Hidden => {
            let tree = copy(&source)?;
            sys::restrict_mounts(tree.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY)?;
            tree
        }
    }))
}

/// Opens a path without following any symlink, since a running job may have put one there.
pub fn open(path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn is_directory(file: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fstat(file)?.st_mode).is_dir())
}

fn copy(file: &OwnedFd) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(file, "", OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | whole)?)
}

fn empty_directory(mode: &str) -> io::Result<OwnedFd> {
    let tmpfs = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&tmpfs, "mode", mode)?;
    fsconfig_create(&tmpfs)?;
    Ok(fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

fn make_mount_point(path: &Path, tree: &OwnedFd) -> io::Result<()> {
    if is_directory(tree)? {
        return fs::create_dir_all(path);
    }
    fs::create_dir_all(path.with_file_name(""))?;
    fs::File::create_new(path).map(drop)
}

/// Does nothing if the path is missing, as it is when another mount has hidden it.
fn attach(tree: &OwnedFd, path: &Path) -> rustix::io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    match open(path) {
        Err(Errno::NOENT) => Ok(()),
        target => move_mount(tree, "", target?, "", flags),
    }
}
