//! The abort condition, such as `healthy_agents < 50%`.

use super::quantity::amount;
use super::text;
use crate::experiment::Comparison::{Above, AtLeast, AtMost, Below};
use crate::experiment::input::{Node, Problem, nearest, quoted};
use crate::experiment::words::Word;
use crate::experiment::{Condition, Counted};

const EXAMPLES: &str =
    r#"write it like "healthy_agents < 50%", "healthy_agents <= 2" or "unhealthy_agents > 3""#;

pub fn condition(node: &Node) -> Result<Condition, Problem> {
    let written = text(node)?.replace('≤', "<=").replace('≥', ">=");
    // The two-character signs come first, or `<=` would be read as `<`.
    let (comparison, (counted, limit)) = [AtMost, AtLeast, Below, Above]
        .into_iter()
        .find_map(|comparison| Some((comparison, written.split_once(comparison.name())?)))
        .ok_or(Problem::new("the condition has no <, <=, > or >=").help(EXAMPLES))?;
    let limit = limit.trim();
    let cause = format!(
        "{} is neither a percentage up to 100% nor a whole number",
        quoted(limit)
    );
    Ok(Condition {
        counted: what_is_counted(counted.trim())?,
        comparison,
        limit: amount(limit).ok_or(Problem::new(cause).help(EXAMPLES))?,
    })
}

fn what_is_counted(written: &str) -> Result<Counted, Problem> {
    let name = written.to_lowercase().replace(['-', ' '], "_");
    let found = Counted::ALL.iter().find(|(_, known)| *known == name);
    found.map(|&(counted, _)| counted).ok_or_else(|| {
        let help = match nearest(&name, Counted::names()) {
            Some(near) => format!("did you mean {near}?"),
            None => EXAMPLES.to_owned(),
        };
        Problem::new(format!("the condition cannot count {}", quoted(written))).help(help)
    })
}
