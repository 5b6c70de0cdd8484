//! Finding tools in catalogues, and describing them to a model.

use std::cmp::Reverse;

use super::catalog::{Catalog, Tool};
use crate::text;

/// The best matches come with their schemas, until there are this many or they fill half of the room.
const MOST_DESCRIBED: usize = 5;
const LARGEST_DESCRIPTION: usize = 2000;
const LARGEST_INSTRUCTIONS: usize = 2000;
const MOST_RESOURCES: usize = 10;

/// Describes the tools that match the words, in about `room` bytes. With no words, names every tool.
pub fn search(catalogs: &[(&str, &Catalog)], query: &str, room: usize) -> String {
    let query = query.to_lowercase();
    let words: Vec<&str> = query.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let all =
        catalogs.iter().flat_map(|(server, catalog)| catalog.tools.iter().map(move |tool| (*server, tool)));
    let mut ranked: Vec<_> =
        all.map(|(server, tool)| (score(server, tool, &query, &words), server, tool)).collect();
    ranked.sort_by_key(|(score, ..)| Reverse(*score));
    let matching = ranked.iter().take_while(|(score, ..)| *score > 0).count();

    let (mut parts, mut size) = (Vec::new(), 0);
    for (_, server, tool) in &ranked[..matching.min(MOST_DESCRIBED)] {
        let description = text::head(tool.description(), LARGEST_DESCRIPTION);
        let mark = if tool.only_reads() { " (read-only)" } else { "" };
        let part = format!(
            "server: {server}, tool: {}{mark}\n{description}\narguments: {}",
            tool.name,
            tool.schema()
        );
        size += part.len();
        if size > room / 2 && !parts.is_empty() {
            break;
        }
        parts.push(part);
    }
    let (described, rest) =
        ranked[..if matching == 0 { ranked.len() } else { matching }].split_at(parts.len());
    if !rest.is_empty() {
        let heading = match matching {
            0 if !words.is_empty() => "No tool matches. These are all; search for a name to get its schema.",
            0 => "Search for a name to get its schema.",
            _ => "These match too; search for a name to get its schema.",
        };
        let rest: Vec<_> = rest.iter().map(|(_, server, tool)| (*server, *tool)).collect();
        parts.push(format!("{heading}{}", names(&rest, room / 3)));
    }
    for (server, catalog) in catalogs {
        let has = |text: &str| words.iter().any(|word| text.to_lowercase().contains(word));
        let resources = catalog.resources.iter().filter(|it| has(&it.name) || has(&it.uri));
        let uris: Vec<&str> = resources.take(MOST_RESOURCES).map(|it| it.uri.as_str()).collect();
        parts.extend((!uris.is_empty()).then(|| format!("Resources of {server}: {}", uris.join(" "))));
        if !catalog.instructions.is_empty() && described.iter().any(|(_, other, _)| other == server) {
            parts
                .push(format!("{server} says:\n{}", text::head(&catalog.instructions, LARGEST_INSTRUCTIONS)));
        }
    }
    if ranked.is_empty() && !catalogs.is_empty() {
        parts.push("There are no tools.".into());
    }
    parts.join("\n\n")
}

fn score(server: &str, tool: &Tool, query: &str, words: &[&str]) -> usize {
    let [server, name, description] = [server, &tool.name, tool.description()].map(str::to_lowercase);
    let of_word = |word: &&str| {
        // A plural finds the singular too.
        let word = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let places = [(&name, 4), (&server, 2), (&description, 1)];
        places.iter().filter(|(text, _)| text.contains(word)).map(|(_, weight)| weight).sum::<usize>()
    };
    let is_named = query.split([' ', ',']).any(|word| word == name);
    words.iter().map(of_word).sum::<usize>() + if is_named { 1000 } else { 0 }
}

/// A line for each tool if those fit in `room`, and otherwise only the names.
fn names(tools: &[(&str, &Tool)], room: usize) -> String {
    let line = |(server, tool): &(&str, &Tool)| {
        format!("\n{server} {}: {}", tool.name, text::headline(tool.description(), 80))
    };
    let lines: String = tools.iter().map(line).collect();
    if lines.len() <= room {
        return lines;
    }
    let mut tools = tools.to_vec();
    tools.sort_by_key(|(server, _)| *server);
    let of_server = |tools: &[(&str, &Tool)]| {
        let names: Vec<&str> = tools.iter().map(|(_, tool)| tool.name.as_str()).collect();
        format!("\n{}: {}", tools[0].0, names.join(" "))
    };
    tools.chunk_by(|a, b| a.0 == b.0).map(of_server).collect()
}
