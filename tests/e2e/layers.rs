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

/// A module's path from the root of the crate.
type RustPath = Vec<String>;

/// The executable's source files by module, without their comments, literals and unit tests.
struct Crate(BTreeMap<RustPath, RustFile>);

struct RustFile {
    code: String,
    /// The paths that the file imports, each with the name that it binds. A glob binds `*`.
    imports: Vec<(String, RustPath)>,
}

impl Crate {
    fn read() -> Self {
        let root = Path::new(REPOSITORY).join("src");
        let pattern = format!("{}/**/*.rs", glob::Pattern::escape(root.to_str().unwrap()));
        let files =
            glob::glob(&pattern).unwrap().map(Result::unwrap).filter(|file| !file.ends_with("tests.rs"));
        Self::parse(files.map(|file| {
            let name = file.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            (name, fs::read_to_string(file).unwrap())
        }))
    }

    /// Takes each file's name below `src/` with its text.
    fn parse(files: impl Iterator<Item = (String, String)>) -> Self {
        let ignored = Regex::new(
            r##"(?s)//[^\n]*|\br#".*?"#|\br"[^"]*"|'(?:\\.|[^\\])'|"(?:\\.|[^"\\])*"|\nmod tests \{.*"##,
        )
        .unwrap();
        let import = Regex::new(r"\buse ([^;]+);").unwrap();
        let parsed = files.filter(|(name, _)| name != "main.rs").map(|(name, source)| {
            let code = ignored.replace_all(&source, "");
            let imports = import.captures_iter(&code).flat_map(|found| expand_import(&found[1])).collect();
            let module = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(String::from);
            (module.collect(), RustFile { code: import.replace_all(&code, "").into_owned(), imports })
        });
        Self(parsed.collect())
    }

    /// The file that defines what `path` names when it is written in `module`. `None` for another crate's path.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<RustPath> {
        let (first, rest) = path.split_first()?;
        let start = match first.as_str() {
            "crate" => Vec::new(),
            "self" => module.to_vec(),
            "super" => module[..module.len() - 1].to_vec(),
            _ => self.child(module, first)?,
        };
        Some(self.descend(start, rest))
    }

    /// Follows `path` down from `module`, through submodules and whatever `module` itself imports.
    fn descend(&self, module: RustPath, path: &[String]) -> RustPath {
        let Some((name, rest)) = path.split_first() else { return module };
        if name == "super" {
            return self.descend(module[..module.len() - 1].to_vec(), rest);
        }
        if let Some(child) = self.child(&module, name) {
            return self.descend(child, rest);
        }
        let imports = self.0.get(&module).into_iter().flat_map(|file| &file.imports);
        let mut sources = imports.filter_map(|(bound, imported)| match bound.as_str() {
            "*" => {
                self.resolve(&module, &imported[..imported.len() - 1]).filter(|it| self.0[it].defines(name))
            }
            _ if bound == name => self.resolve(&module, &[imported, rest].concat()),
            _ => None,
        });
        sources.next().unwrap_or_else(|| module.clone())
    }

    fn child(&self, module: &[String], name: &str) -> Option<RustPath> {
        Some([module, &[name.to_owned()]].concat()).filter(|child| self.0.contains_key(child))
    }

    /// Maps each file to the files that it names. A file may name the modules that contain it, so those are left out.
    fn graph(&self) -> Graph {
        let inline = Regex::new(r"\b[a-z_]+(?:::\w+)+").unwrap();
        let edges = self.0.iter().map(|(module, file)| {
            let written = inline.find_iter(&file.code).map(|found| {
                let path: RustPath = found.as_str().split("::").map(String::from).collect();
                match file.imports.iter().find(|(bound, _)| *bound == path[0]) {
                    Some((_, imported)) => [imported, &path[1..]].concat(),
                    None => path,
                }
            });
            let paths = file.imports.iter().map(|(_, path)| path.clone()).chain(written);
            let named =
                paths.filter_map(|path| self.resolve(module, &path)).filter(|it| !module.starts_with(it));
            (module.join("::"), named.map(|it| it.join("::")).collect())
        });
        edges.collect()
    }
}

impl RustFile {
    fn defines(&self, name: &str) -> bool {
        let words: Vec<_> = self.code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let keywords = ["struct", "enum", "trait", "type", "fn", "const", "static"];
        words.windows(2).any(|pair| pair[1] == name && keywords.contains(&pair[0]))
    }
}

/// Turns the tree of one `use`, such as `a::{self, b::C as D}`, into whole paths and the names that they bind.
fn expand_import(tree: &str) -> Vec<(String, RustPath)> {
    let (mut imports, mut path, mut open_braces) = (Vec::new(), RustPath::new(), Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let written = piece.trim_end_matches(['{', '}', ',']).trim();
        let (written, alias) =
            written.split_once(" as ").map_or((written, None), |(it, alias)| (it, Some(alias)));
        let depth = path.len();
        let segments = written.split("::").filter(|it| !it.is_empty() && (*it != "self" || depth == 0));
        path.extend(segments.map(String::from));
        if piece.ends_with('{') {
            open_braces.push(depth);
            continue;
        }
        if !written.is_empty() {
            imports.push((alias.unwrap_or(path.last().unwrap()).to_owned(), path.clone()));
        }
        path.truncate(if piece.ends_with('}') { open_braces.pop().unwrap() } else { depth });
    }
    imports
}

#[test]
fn rust_files_form_no_cycle() {
    let graph = Crate::read().graph();
    assert!(graph["agent::turn"].contains("agent::batch"), "the imports were not recognised");
    assert_eq!(find_cycle(&graph), None);
}

#[test]
fn rust_modules_name_only_their_own_layer_and_lower_ones() {
    assert_eq!(upward_imports(&Crate::read().graph(), &layer_order("### Rust"), "::"), [""; 0]);
}

#[test]
fn only_the_mcp_client_names_its_library() {
    let names_it =
        |file: &RustFile| file.code.contains("rmcp::") || file.imports.iter().any(|it| it.1[0] == "rmcp");
    let modules = Crate::read().0.into_iter().filter(|(_, file)| names_it(file));
    let tops: BTreeSet<String> = modules.map(|(module, _)| module[..2].join("::")).collect();
    assert_eq!(tops, ["mcp::client".to_owned()].into());
}

#[test]
fn a_rust_name_leads_to_the_file_that_defines_it() {
    let files = [
        ("a/mod.rs", "pub use one::One as First; pub use self::two::*; pub struct Own;"),
        ("a/one.rs", "use super::{Own, Two}; pub struct One; // crate::b::f"),
        ("a/two.rs", "use std::{fs, io::{self, Read}}; pub struct Two(super::First);"),
        ("b.rs", "use crate::a::{self}; fn f(_: a::Two) {}\nmod tests { use crate::a::First; }"),
    ];
    let graph = Crate::parse(files.into_iter().map(|(name, source)| (name.into(), source.into()))).graph();
    let edges = graph.iter().flat_map(|(from, all)| all.iter().map(move |to| format!("{from} -> {to}")));
    assert_eq!(
        edges.collect::<Vec<_>>(),
        ["a -> a::one", "a -> a::two", "a::one -> a::two", "a::two -> a::one", "b -> a", "b -> a::two"]
    );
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
