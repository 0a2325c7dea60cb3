//! `map.html`: one file with no script, whose cells open their runs' reports.

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};

use super::grid::Grid;
use super::{brief, headline, reservations};
use crate::explore::map::Map;
use crate::history::counted;
use crate::report::legible;

/// The ending `.html` is what makes minijinja escape every value.
const TEMPLATES: [(&str, &str); 3] = [
    ("map.html", include_str!("map.html")),
    ("map.css", include_str!("map.css")),
    (
        "page.css",
        include_str!("../../report/html/templates/page.css"),
    ),
];

pub fn render(map: &Map) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_filter("brief", brief);
    environment.add_filter("counted", counted);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    let values = context! {
        map => Serde(map),
        grid => Serde(Grid::of(map)),
        headline => headline(map),
        reservations => Serde(reservations(map)),
    };
    let page = environment.get_template("map.html")?.render(values);
    Ok(legible(&page.context("cannot make the map's page")?))
}
