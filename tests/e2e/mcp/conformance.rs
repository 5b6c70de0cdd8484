//! The official conformance suite's scored client scenarios. A client that does nothing fails no check in some of
//! them, so the number of checks that pass is asserted too.

use regex::Regex;
use yaml_rust2::YamlLoader;

use super::*;

const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/driver.py");

/// Runs each scenario that the version requires. Returns how many there are, and how many checks passed.
fn run_scenarios(version: &str) -> (usize, usize) {
    let requirements =
        fs::read_to_string(format!("{KIT}/../@modelcontextprotocol/conformance/requirements/{version}.yaml"));
    let requirements = YamlLoader::load_from_str(&requirements.unwrap()).unwrap();
    let scenarios: Vec<&str> =
        requirements[0]["client"].as_vec().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let summary = Regex::new(r"Passed: ([1-9]\d*)/\d+, 0 failed, 0 warnings").unwrap();
    let (mut checks, mut failures) = (0, String::new());
    for scenario in &scenarios {
        let world = World::bare();
        install_browser(&world);
        let mut suite = world.program("node");
        suite.args(["-r", LOOPBACK, &format!("{KIT}/conformance"), "client", "--scenario", scenario]);
        suite.args(["--spec-version", version, "--command", &format!("python3 '{DRIVER}' '{ROUSE}'")]);
        let Ran { code, out, err } = world.launch(&mut suite).finish();
        match summary.captures(&format!("{out}{err}")).filter(|_| code == Some(0)) {
            Some(passed) => checks += passed[1].parse::<usize>().unwrap(),
            None => failures += &format!("\n=== {scenario}\n{out}{err}"),
        }
    }
    assert!(failures.is_empty(), "{failures}");
    (scenarios.len(), checks)
}

#[test]
#[ignore = "needs the conformance suite: make test-mcp"]
fn version_2025_11_25() {
    assert_eq!(run_scenarios("2025-11-25"), (18, 377));
}

#[test]
#[ignore = "needs the conformance suite: make test-mcp"]
fn version_2026_07_28() {
    assert_eq!(run_scenarios("2026-07-28"), (32, 558));
}
