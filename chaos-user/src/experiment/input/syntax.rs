//! From text to a tree, with plain words for the usual ways of not being TOML.

use std::path::Path;

use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Diagnostics, Entry, Node, Place, Problem, Source, Value};

const SAMPLE: &str = "an experiment file is TOML: `name = \"…\"`, `duration = \"30s\"`, \
    then `[[fault]]` with `kind = \"reset\"`";

/// The tree is of no use if this leaves an error in `diagnostics`.
pub fn parse(source: &Source, diagnostics: &Diagnostics) -> Node {
    let text = &source.text;
    let (table, errors) = DeTable::parse_recoverable(text);
    if let Some(cause) = other_format(source, !errors.is_empty()) {
        diagnostics.error(&Place::Whole, Problem::new(cause).help(SAMPLE));
        return Node::table(Vec::new());
    }
    let mut located = (errors.iter())
        .map(|error| (error.span().unwrap_or(0..0), error.message()))
        .sorted_by_key(|(span, _)| span.start)
        .collect_vec();
    located.dedup_by_key(|(span, _)| source.line_at(span.start));
    for (span, message) in located {
        let line = &text[source.line_at(span.start)];
        diagnostics.error(&Place::File(span), explain(line, message));
        // Past a bracket or a long string that is left open, every line would look wrong.
        let leaves_open = line.matches(['[', '{']).count() != line.matches([']', '}']).count();
        if leaves_open
            || message.contains("array")
            || line.contains("\"\"\"")
            || !line.contains(['=', '[', ':'])
        {
            break;
        }
    }
    Node::table(entries(table.get_ref()))
}

fn other_format(source: &Source, is_invalid: bool) -> Option<&'static str> {
    const YAML: &str = "this is YAML, which pgchaos does not read";
    const JSON: &str = "this is JSON, which pgchaos does not read";
    let extension = Path::new(&source.label).extension().unwrap_or_default();
    let lines = source.text.lines().map(str::trim);
    let lines: Vec<_> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let in_yaml = lines.iter().filter(|line| looks_like_yaml(line)).count();
    match extension.to_ascii_lowercase().to_str() {
        _ if lines.is_empty() => Some("the file is empty"),
        Some("yaml" | "yml") => Some(YAML),
        Some("json") => Some(JSON),
        _ if !is_invalid => None,
        _ if lines[0].starts_with('{') => Some(JSON),
        _ if serde_json::from_str::<serde::de::IgnoredAny>(&source.text).is_ok() => Some(JSON),
        _ if in_yaml * 2 > lines.len() => Some(YAML),
        _ => None,
    }
}

fn looks_like_yaml(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| c.is_alphanumeric() || "_-".contains(c));
    line == "---" || line.starts_with("- ") || rest == ":" || rest.starts_with(": ")
}

fn explain(line: &str, message: &str) -> Problem {
    let line = line.trim_matches([' ', '\t']);
    let value = line.split_once('=').map(|(_, value)| value.trim());
    let problem = Problem::new(format!("not valid TOML: {message}"));
    if line.contains(['“', '”', '‘', '’', '„']) {
        Problem::new("curly quotes, as a word processor types them, do not quote in TOML")
            .help("retype them as straight ones: \"")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}', '\u{feff}']) {
        Problem::new("this line has a non-breaking or invisible space")
            .help("retype the line with plain spaces")
    } else if message.contains("duplicate") && line.contains("[fault]") {
        Problem::new("`[fault]` can hold only one fault")
            .help("start each fault with `[[fault]]`, in double brackets")
    } else if message.contains("duplicate") {
        problem.help("it is already set further up; keep one of the two")
    } else if message.contains("array") {
        problem.help("a list here or just above lacks a comma or its closing ]")
    } else if line.starts_with("```") {
        problem.help("remove the Markdown fence from around the file")
    } else if looks_like_yaml(line) {
        problem.help("write `key = value`, not `key: value`")
    } else if line.starts_with("//") || line.starts_with(';') {
        problem.help("a comment starts with #")
    } else if value == Some("") {
        Problem::new("this key has no value").help("give it one, or remove the line")
    } else if message.contains("escape") {
        problem.help("write \\\\ for a backslash, or put the text in 'single quotes'")
    } else if value.is_some_and(|value| !value.starts_with(['"', '\'', '[', '{'])) {
        problem.help("text, durations and percentages go in quotes: \"reset\", \"30s\", \"50%\"")
    } else {
        problem
    }
}

fn entries(table: &DeTable<'_>) -> Vec<Entry> {
    let pairs = table.iter().sorted_by_key(|(key, _)| key.span().start);
    let entries = pairs.map(|(key, value)| Entry {
        key: key.get_ref().to_string(),
        key_place: Place::File(key.span()),
        node: node(value),
    });
    entries.collect()
}

fn node(spanned: &Spanned<DeValue<'_>>) -> Node {
    let value = match spanned.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(integer) => Value::Bare(
            i128::from_str_radix(integer.as_str(), integer.radix())
                .map_or_else(|_| integer.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(float) => Value::Bare(float.as_str().to_owned()),
        DeValue::Boolean(boolean) => Value::Bare(boolean.to_string()),
        DeValue::Datetime(datetime) => Value::Bare(datetime.to_string()),
        DeValue::Array(items) => Value::List(items.iter().map(node).collect()),
        DeValue::Table(table) => Value::Table(entries(table)),
    };
    Node {
        value,
        place: Place::File(spanned.span()),
    }
}
