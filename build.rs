//! Stamps the executable with the checksum of its source, which `rouse built-from` prints.

use std::process::Command;

fn main() {
    for path in ["Cargo.toml", "Cargo.lock", "src", "doc", "examples", "scripts/stamp"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let stamp = Command::new("sh").arg("scripts/stamp").output().expect("sh runs");
    assert!(stamp.status.success(), "scripts/stamp failed: {}", String::from_utf8_lossy(&stamp.stderr));
    println!("cargo::rustc-env=ROUSE_STAMP={}", String::from_utf8_lossy(&stamp.stdout).trim());
}
