//! Hides the files that a job may not read, and keeps it from other processes.
//!
//! A mount over a secret would do until the user's own program replaced the file, as one does that renews a token.
//! Landlock only grants, so it grants each neighbour of a hidden path instead, and that lasts.

use std::{collections::BTreeSet, ffi::OsString, fs, io, os::fd::AsFd, path::Path};

use anyhow::Result;
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::mounts::open;
use crate::sandbox::{Access, Policy};

/// The first that lets a file be renamed into another directory, which builds need. The rights that later ones
/// add are covered by the mounts and the filter.
const OLDEST: ABI = ABI::V2;
/// All else in `/dev` is hidden, because root could read a whole disk there.
const DEVICES: &str = "console full null ptmx pts random shm tty urandom zero";

pub fn restrict(policy: &Policy) -> Result<()> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let mut policy = policy.clone();
    policy.set("/dev".into(), Access::Hidden);
    for device in DEVICES.split(' ').filter_map(|name| Path::new("/dev").join(name).canonicalize().ok()) {
        policy.set(device, Access::Write);
    }
    policy.reveal("/".as_ref());

    add(&mut ruleset, "/".as_ref(), AccessFs::ReadDir.into())?;
    for (path, access) in policy.files.iter() {
        match access {
            Access::Write => add(&mut ruleset, path, AccessFs::from_all(OLDEST))?,
            Access::Read if !policy.is_in_writable_tree(path) => grant_reading(&mut ruleset, path, &policy)?,
            Access::Read | Access::Hidden => {}
        }
    }
    // `/dev/stdout` leads to the job's terminal by its old name.
    if rustix::termios::isatty(io::stdout()) {
        (&mut ruleset)
            .add_rule(PathBeneath::new(io::stdout().as_fd(), AccessFs::ReadFile | AccessFs::WriteFile))?;
    }
    ruleset.restrict_self()?;
    Ok(())
}

fn grant_reading(ruleset: &mut RulesetCreated, path: &Path, policy: &Policy) -> Result<()> {
    if !policy.hides_below(path) {
        return add(ruleset, path, AccessFs::from_read(OLDEST));
    }
    let names: BTreeSet<OsString> = match fs::read_dir(path) {
        Ok(listing) => listing.flatten().map(|entry| entry.file_name()).collect(),
        // A directory that can be entered but not listed, as `/home` often is, still leads to the user's own.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let known = policy.files.paths().filter_map(|below| below.strip_prefix(path).ok()?.iter().next());
            known.map(ToOwned::to_owned).collect()
        }
        Err(_) => return Ok(()),
    };
    for child in names.iter().map(|name| path.join(name)).filter(|child| policy.files.get(child).is_none()) {
        grant_reading(ruleset, &child, policy)?;
    }
    Ok(())
}

/// A path that cannot be opened needs no rule. One on a symlink has no effect, since the target's counts. For a
/// file, the library drops the rights that only directories have.
fn add(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Result<()> {
    if let Ok(file) = open(path) {
        ruleset.add_rule(PathBeneath::new(file, rights))?;
    }
    Ok(())
}
