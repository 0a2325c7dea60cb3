//! Readers of single values. Each takes a file's value and a flag's alike.

mod address;
mod command;
mod condition;
mod process;
mod quantity;
#[cfg(test)]
mod tests;

pub use address::address;
pub use command::argv;
pub use condition::condition;
pub use process::{cpu, memory_limit, signal};
pub use quantity::*;

use super::input::{Node, Problem, Value, nearest, one_of, quoted};
use super::words::Word;

/// A single value, whether or not it was in quotes.
pub fn scalar<'a>(node: &'a Node, wanted: &str) -> Result<&'a str, Problem> {
    let found = match &node.value {
        Value::Text(text) | Value::Bare(text) => return Ok(text.trim()),
        Value::List(_) => "a list",
        Value::Table(_) => "a table",
    };
    Err(Problem::new(format!("expected {wanted}, found {found}")))
}

pub fn text(node: &Node) -> Result<String, Problem> {
    if let Value::Bare(bare) = &node.value {
        let problem = Problem::new(format!("expected text, found {bare}"));
        return Err(problem.help("text goes in quotes"));
    }
    match scalar(node, "text")? {
        "" => Err(Problem::new("this cannot be empty")),
        text if text.contains('\0') => Err(Problem::new("this cannot hold a NUL character")),
        text => Ok(text.to_owned()),
    }
}

pub fn boolean(node: &Node) -> Result<bool, Problem> {
    let written = scalar(node, "true or false")?;
    match written.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(expected("true or false", written)),
    }
}

/// One value, or a list of them.
pub fn list<T>(node: &Node, read: fn(&Node) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
    match &node.value {
        Value::List(items) => items.iter().map(read).collect(),
        _ => Ok(vec![read(node)?]),
    }
}

/// A word as the format spells it: `After_Commit` is `after-commit`.
pub fn word(node: &Node) -> Result<String, Problem> {
    let written = scalar(node, "one word")?;
    Ok(written.to_lowercase().replace(['_', ' '], "-"))
}

/// Reads a variant of an enum. Messages call it `what`.
pub fn variant<W: Word>(what: &'static str) -> impl Fn(&Node) -> Result<W, Problem> {
    move |node| choice(node, what, W::ALL, |it| it.1).map(|it| it.0)
}

/// The choice that `name` calls by the written word.
pub fn choice<T: Clone>(
    node: &Node,
    what: &str,
    choices: &[T],
    name: fn(&T) -> &'static str,
) -> Result<T, Problem> {
    let word = word(node)?;
    let is_meant = |choice: &&T| name(choice).replace('-', "") == word.replace('-', "");
    if let Some(choice) = choices.iter().find(is_meant) {
        return Ok(choice.clone());
    }
    let names = choices.iter().map(name);
    let all = format!("the choices are {}", one_of(names.clone()));
    let help = match nearest(&word, names) {
        Some(near) => format!("did you mean \"{near}\"? ({all})"),
        None => all,
    };
    Err(Problem::new(format!("unknown {what} {}", quoted(scalar(node, what)?))).help(help))
}
