//! `map.html`: one file with no script, whose cells open their runs' reports.

use anyhow::{Context, Result};
use minijinja::context;
use minijinja::value::Serde;

use super::grid::Grid;
use super::{brief, caveats, differences, headline};
use crate::explore::map::Map;
use crate::report::{legible, page_templates};

const TEMPLATES: [(&str, &str); 2] = [
    ("map.html", include_str!("map.html")),
    ("map.css", include_str!("map.css")),
];

pub fn render(map: &Map) -> Result<String> {
    let mut environment = page_templates(&TEMPLATES)?;
    environment.add_filter("brief", brief);
    let values = context! {
        map => Serde(map),
        grid => Serde(Grid::of(map)),
        headline => headline(map),
        differences => Serde(Vec::from_iter(map.causes.iter().map(|it| differences(map, it)))),
        caveats => Serde(caveats(map)),
    };
    let page = environment.get_template("map.html")?.render(values);
    Ok(legible(&page.context("cannot make the map's page")?))
}
