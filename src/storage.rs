//! The small JSON files that rouse keeps, and names for things that stay the same in every version.

use std::{fs, io, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// A short name that is the same for the same bytes, in every version.
pub fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Replaces a private file in one step, so that readers never see half of it.
pub fn save_json(path: &Path, data: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec(data)?)?;
    file.persist(path)?;
    Ok(())
}

pub fn load_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// A file that does not exist yet gives the default. A newer one is refused, since saving it would lose fields.
pub fn load_versioned<T: DeserializeOwned + Default>(path: &Path, newest: u32) -> Result<T> {
    let context = || format!("cannot read {}", path.display());
    let file: Value = match load_json(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
        loaded => loaded.with_context(context)?,
    };
    let is_known = file["version"].as_u64() <= Some(newest.into());
    ensure!(is_known, "{} was written by a newer rouse; update to open it", path.display());
    serde_json::from_value(file).with_context(context)
}
