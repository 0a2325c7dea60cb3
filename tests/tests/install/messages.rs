//! Each message that docs/troubleshooting.md quotes still stands in the source.

use std::fs;
use std::path::Path;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/troubleshooting.md");

/// The code below `path` without its tests and comments, and with continued strings on one line.
fn source(path: &Path) -> String {
    if path.to_string_lossy().ends_with("tests.rs") || path.ends_with("tests") {
        return String::new();
    }
    if let Ok(entries) = fs::read_dir(path) {
        return entries.map(|it| source(&it.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|it| it != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().map(str::trim);
    lines
        .take_while(|line| *line != "mod tests {")
        .filter(|line| !line.starts_with("//"))
        .flat_map(|line| match line.strip_suffix('\\') {
            Some(continued) => [continued, ""],
            None => [line, "\n"],
        })
        .collect()
}

#[test]
fn each_quoted_message_is_in_the_source() {
    let source = source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../chaos-user/src"));
    let page = fs::read_to_string(PAGE).unwrap();
    let quotes = page.split('“').skip(1);
    let quotes = Vec::from_iter(quotes.map(|rest| rest.split_once('”').expect(rest).0));
    assert!(quotes.len() > 50, "the page has {} quotes", quotes.len());
    // An ellipsis stands for what varies.
    let parts = quotes.iter().flat_map(|quote| quote.split('…'));
    let lost = Vec::from_iter(parts.filter(|part| !source.contains(part.trim())));
    assert!(lost.is_empty(), "the source no longer says {lost:#?}");
}
