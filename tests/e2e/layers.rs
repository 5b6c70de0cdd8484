//! The code keeps to the layer tables in `doc/architecture.md`, and its imports form no cycle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

use crate::support::*;

/// Maps each module to the modules that it imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The modules in the first column of the first table under a heading, from the highest layer to the lowest.
fn layer_order(heading: &str) -> Vec<String> {
    let document = fs::read_to_string(format!("{REPOSITORY}/doc/architecture.md")).unwrap();
    let in_backticks = Regex::new("`([^`]+)`").unwrap();
    let order: Vec<_> = document
        .lines()
        .skip_while(|line| *line != heading)
        .skip_while(|line| !line.starts_with('|'))
        .map_while(|row| row.strip_prefix('|')?.split('|').next())
        .flat_map(|cell| in_backticks.captures_iter(cell))
        .map(|found| found[1].to_owned())
        .collect();
    assert!(!order.is_empty(), "doc/architecture.md has no layer table under `{heading}`");
    order
}

/// Any one cycle, as a path that ends with the module that it starts with.
fn find_cycle(graph: &Graph) -> Option<Vec<&str>> {
    fn visit<'a>(
        graph: &'a Graph,
        module: &'a str,
        path: &mut Vec<&'a str>,
        acyclic: &mut BTreeSet<&'a str>,
    ) -> Option<Vec<&'a str>> {
        if let Some(start) = path.iter().position(|earlier| *earlier == module) {
            return Some([&path[start..], &[module]].concat());
        }
        if acyclic.contains(module) {
            return None;
        }
        path.push(module);
        for imported in graph.get(module).into_iter().flatten() {
            if let Some(cycle) = visit(graph, imported, path, acyclic) {
                return Some(cycle);
            }
        }
        path.pop();
        acyclic.insert(module);
        None
    }
    let mut acyclic = BTreeSet::new();
    graph.keys().find_map(|module| visit(graph, module, &mut Vec::new(), &mut acyclic))
}

/// The imports that lead to a higher layer. A module's layer is its name up to the first `separator`.
fn upward_imports(graph: &Graph, order: &[String], separator: &str) -> Vec<String> {
    let depth = |module: &str| {
        let layer = module.split(separator).next().unwrap();
        let position = order.iter().position(|listed| listed == layer);
        position.unwrap_or_else(|| panic!("the layer table does not list `{layer}`"))
    };
    let mut upward = Vec::new();
    for (module, imports) in graph {
        let own_depth = depth(module);
        for imported in imports {
            if depth(imported) < own_depth {
                upward.push(format!("{module} -> {imported}"));
            }
        }
    }
    upward
}

/// The plugin's `require` calls, including those inside functions. Names leave out the leading `rouse.`.
fn lua_graph() -> Graph {
    let root = Path::new(REPOSITORY).join("lua/rouse");
    let comment = Regex::new(r"(?m)^\s*--.*$").unwrap();
    let require = Regex::new(r#"\brequire\b(?:\("rouse(?:\.([\w.]+))?"\))?"#).unwrap();
    let pattern = format!("{}/**/*.lua", glob::Pattern::escape(root.to_str().unwrap()));
    let mut graph = Graph::new();
    for file in glob::glob(&pattern).unwrap() {
        let file = file.unwrap();
        let name = file.strip_prefix(&root).unwrap().with_extension("").to_str().unwrap().replace('/', ".");
        let imports = graph.entry(name.trim_end_matches(".init").to_owned()).or_default();
        let source = fs::read_to_string(&file).unwrap();
        for found in require.captures_iter(&comment.replace_all(&source, "")) {
            // A computed name would be an edge that this test cannot see.
            assert_ne!(&found[0], "require", "{name} must require only literal names in `rouse`");
            imports.insert(found.get(1).map_or("init", |module| module.as_str()).to_owned());
        }
    }
    assert!(graph["commands"].contains("chat"), "the requires were not recognised");
    graph
}

#[test]
fn lua_requires_form_no_cycle() {
    assert_eq!(find_cycle(&lua_graph()), None);
}

#[test]
fn lua_modules_require_only_their_own_layer_and_lower_ones() {
    assert_eq!(upward_imports(&lua_graph(), &layer_order("### Lua"), "."), [""; 0]);
}

#[test]
fn a_cycle_and_an_upward_import_are_found() {
    let edges = [("high", "high.a"), ("high.a", "low"), ("low", "high.a")];
    let graph: Graph = edges.into_iter().map(|(from, to)| (from.into(), [to.into()].into())).collect();
    assert_eq!(find_cycle(&graph), Some(vec!["high.a", "low", "high.a"]));
    assert_eq!(upward_imports(&graph, &["high".into(), "low".into()], "."), ["low -> high.a"]);
}
