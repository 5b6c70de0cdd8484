//! Stamps the executable with the checksum of its source, which `rouse built-from` prints, and with the time.

use std::{env, process::Command, time::UNIX_EPOCH};

fn main() {
    for path in ["Cargo.toml", "Cargo.lock", "src", "doc", "examples", "scripts/stamp"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let stamp = Command::new("sh").arg("scripts/stamp").output().expect("sh runs");
    assert!(stamp.status.success(), "scripts/stamp failed: {}", String::from_utf8_lossy(&stamp.stderr));
    println!("cargo::rustc-env=ROUSE_STAMP={}", String::from_utf8_lossy(&stamp.stdout).trim());

    // Packagers set this variable, so that two builds of one source are the same.
    println!("cargo::rerun-if-env-changed=SOURCE_DATE_EPOCH");
    let now = || UNIX_EPOCH.elapsed().expect("the clock is set").as_secs().to_string();
    println!("cargo::rustc-env=ROUSE_BUILT={}", env::var("SOURCE_DATE_EPOCH").unwrap_or_else(|_| now()));
}
