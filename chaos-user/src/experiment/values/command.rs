//! A command: a list of words, or one string that is split as a shell would split it.

use super::text;
use crate::experiment::Argv;
use crate::experiment::input::{Node, Problem, Value};

const USE_A_SHELL: &str = r#"to have a shell run it, write ["sh", "-c", "…"]"#;

pub fn argv(node: &Node) -> Result<Argv, Problem> {
    let argv = match &node.value {
        Value::List(words) => words.iter().map(argument).collect::<Result<_, _>>()?,
        _ => split(&text(node)?)?,
    };
    match argv.first() {
        Some(program) if !program.is_empty() => Ok(argv),
        _ => Err(Problem::new("the command names no program")
            .help(r#"write it like ["python", "worker.py"]"#)),
    }
}

fn argument(node: &Node) -> Result<String, Problem> {
    match &node.value {
        Value::Text(word) | Value::Bare(word) if !word.contains('\0') => Ok(word.clone()),
        _ => Err(Problem::new(
            "each word of a command must be text, without NUL characters",
        )),
    }
}

fn split(line: &str) -> Result<Argv, Problem> {
    if let Some(feature) = shell_feature(line) {
        let cause = format!("the command has {feature}, but no shell runs it");
        return Err(Problem::new(cause).help(USE_A_SHELL));
    }
    let words = shlex::split(line).ok_or(Problem::new("a quote in the command is not closed"))?;
    let assigned = words.first().and_then(|word| word.split_once('='));
    if assigned.is_some_and(|(name, _)| !name.contains('/')) {
        return Err(
            Problem::new("the command sets a variable, but no shell runs it")
                .help(format!("put \"env\" before it, or {USE_A_SHELL}")),
        );
    }
    Ok(words)
}

/// The first thing in `line` that a shell would act on and mere splitting would pass along.
fn shell_feature(line: &str) -> Option<&'static str> {
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '$' | '`') => return Some("a variable or a substitution"),
            (None, '\'' | '"') => quote = Some(character),
            (None, '|') => return Some("a pipe"),
            (None, '<' | '>') => return Some("a redirection"),
            (None, ';' | '&' | '\n') => return Some("several commands in it"),
            _ => {}
        }
    }
    None
}
