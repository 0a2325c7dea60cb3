//! The text of a starter file.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use crate::experiment::{Dsn, Preset};
use crate::observe::Survey;
use crate::report::printable;

pub fn text(name: &str, dsn: Option<&Dsn>, command: &[String], survey: &Survey) -> String {
    let queues = survey.queues.iter().map(|queue| {
        context! { preset => queue.preset.name.as_str(), schema => queue.schema.as_deref() }
    });
    let chosen = survey.only_queue().map(|queue| queue.preset);
    let schema = survey
        .only_queue()
        .and_then(|queue| queue.schema.as_deref());
    let presets = Preset::all().iter().map(|preset| preset.name.as_str());
    let facts = context! {
        name,
        command => command.to_vec(),
        dsn => dsn.map(Dsn::to_string),
        queues => queues.collect::<Value>(),
        claim => chosen.map(|preset| preset.place(&preset.claim, schema)),
        completion => chosen.map(|preset| preset.place(&preset.completion, schema)),
        expires_leases => chosen.is_some_and(|preset| preset.queue(None).expire_leases.is_some()),
        likely => likely_tables(survey),
        presets => presets.collect::<Vec<_>>(),
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build();
    templates.set_syntax(syntax.expect("the delimiters are the usual ones"));
    templates.add_filter("quoted", quoted);
    let text = templates.render_str(include_str!("starter.toml.jinja"), facts);
    text.expect("the template is fixed")
}

/// A line for each, whatever their names hold.
pub fn likely_tables(survey: &Survey) -> Vec<String> {
    let lines = survey.likely.iter().map(|table| {
        let columns = table.columns.join(", ");
        let line = format!("{}.{} ({columns})", table.schema, table.name);
        printable(&line.replace(char::is_control, " ")).to_string()
    });
    lines.collect()
}

/// A TOML string on one line, so that it is safe in a comment too. JSON's escapes are all TOML's.
fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007f")
}
