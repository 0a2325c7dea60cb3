//! `map.html`: one file with no script, whose cells open their runs' reports.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::account::{Account, accounts, worst_new};
use super::caveats::{caveats, open_cells};
use super::grid::Grid;
use super::{brief, headline, repro};
use crate::explore::map::Map;
use crate::report::{legible, page_templates};

const TEMPLATES: [(&str, &str); 4] = [
    ("map.html", include_str!("templates/map.html")),
    ("causes.html", include_str!("templates/causes.html")),
    ("grid.html", include_str!("templates/grid.html")),
    ("map.css", include_str!("templates/map.css")),
];

#[derive(Serialize)]
struct Card<'a> {
    #[serde(flatten)]
    account: &'a Account<'a>,
    command: Option<String>,
    download: Option<String>,
}

pub fn render(map: &Map, out: &Path) -> Result<String> {
    let mut environment = page_templates(&TEMPLATES)?;
    environment.add_filter("brief", brief);
    // Whoever copies a command from the page may be in any folder.
    let out = std::path::absolute(out).unwrap_or_else(|_| out.into());
    let accounts = accounts(map);
    let cards = accounts.iter().map(|account| Card {
        account,
        command: account.repro.map(|it| repro::command(&out, it)),
        download: account.repro.and_then(|it| repro::download(&out, it)),
    });
    let counts = accounts.iter().counts_by(|it| it.kind);
    let kinds = accounts.iter().unique_by(|it| it.kind);
    let kinds = kinds.map(|it| (it.kind, counts[it.kind], it.number));
    let values = context! {
        name => map.name.as_str(),
        version => map.version.as_str(),
        verdict => Serde(map.verdict),
        seed => map.seed,
        seconds => map.seconds,
        work => Serde(map.work),
        is_repeatable => map.repeatable == Some(true),
        statement_count => map.statements.len(),
        cell_count => map.cells.len(),
        has_errors => !map.errors.is_empty(),
        noise => Serde(&map.noise),
        headline => headline(map),
        kinds => Serde(kinds.collect_vec()),
        causes => Serde(cards.collect_vec()),
        worst => Serde(worst_new(&accounts).map(|it| it.number)),
        caveats => Serde(caveats(map)),
        open => Serde(open_cells(map)),
        grid => Serde(Grid::of(map)),
    };
    let page = environment.get_template("map.html")?.render(values);
    Ok(legible(&page.context("cannot make the map's page")?))
}
