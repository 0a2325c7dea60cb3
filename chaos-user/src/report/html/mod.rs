//! `report.html`: one file, with no script and nothing to fetch.

mod agents;
mod axis;
mod chart;
mod findings;
mod lanes;
mod lead;
mod pins;
mod plots;
mod prose;

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use serde::Serialize;

use super::Report;
use super::text::{legible, shortened, span};
use super::timeline::Timeline;
use crate::history::{clock, counted};

/// What every page has. The ending `.html` is what makes minijinja escape every value.
const FRAME: [(&str, &str); 2] = [
    ("head.html", include_str!("templates/head.html")),
    ("page.css", include_str!("templates/page.css")),
];
const TEMPLATES: [(&str, &str); 6] = [
    ("page.html", include_str!("templates/page.html")),
    ("lead.html", include_str!("templates/lead.html")),
    ("findings.html", include_str!("templates/findings.html")),
    ("timeline.html", include_str!("templates/timeline.html")),
    ("agents.html", include_str!("templates/agents.html")),
    ("timeline.css", include_str!("templates/timeline.css")),
];

const LONGEST_TEXT: usize = 1000;
const MOST_REMARKS: usize = 50;

/// Notes, doubts or errors.
#[derive(Serialize)]
struct Remarks<'a> {
    shown: &'a [String],
    left_out: usize,
}

/// These templates, beside `head.html`, which each page includes.
pub fn page_templates(own: &[(&'static str, &'static str)]) -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_filter("counted", counted);
    environment.add_filter("prose", prose::prose);
    environment.add_filter("tooltip", prose::tooltip);
    for (name, source) in FRAME.iter().chain(own) {
        environment.add_template(name, source)?;
    }
    Ok(environment)
}

pub fn render(report: &Report, timeline: &Timeline) -> Result<String> {
    let mut environment = page_templates(&TEMPLATES)?;
    environment.add_filter("clock", clock);
    environment.add_filter("span", span);
    environment.add_filter("brief", |text: &str, most: Option<usize>| {
        shortened(text, most.unwrap_or(LONGEST_TEXT))
    });

    let shown = lanes::choose(report, timeline);
    let plan = timeline.plan.describe();
    let plan = Vec::from_iter(plan.iter().filter_map(|line| line.split_once(' ')));
    // A history may come from anyone, and the page leads to no other site.
    let is_beside = |path: &&str| path.starts_with("../") || path.starts_with("./");
    let map_page = timeline.plan.map_page.as_deref().filter(is_beside);
    let values = context! {
        version => env!("CARGO_PKG_VERSION"),
        is_injection => timeline.is_injection,
        verdict => Serde(report.verdict),
        name => report.name.as_str(),
        hypothesis => Serde(&report.hypothesis),
        aborted => Serde(&report.aborted),
        exit => report.exit,
        run => report.run.as_str(),
        seed => report.seed,
        kernel => report.kernel.as_str(),
        started => report.started.as_str(),
        seconds => report.seconds,
        faults => Serde(&report.faults),
        checks => Serde(&report.checks),
        errors => Serde(remarks(&report.errors)),
        doubts => Serde(remarks(&report.doubts)),
        notes => Serde(remarks(&report.notes)),
        plan => Serde(plan),
        map_page => Serde(map_page),
        lead => Serde(lead::Lead::of(report)),
        finding_count => report.findings.len(),
        kinds => Serde(findings::by_kind(report, timeline, &shown)),
        agent_count => report.agents.len(),
        agents_hit => report.agents.iter().filter(|agent| agent.hits > 0).count(),
        unwatched => report.reconnects.agents.iter().any(|it| it.recovered.is_none()),
        herd => Serde(&report.reconnects.herd),
        agents => Serde(agents::table(report, timeline, &shown)),
        chart => Serde(chart::Chart::of(report, timeline, &shown)),
    };
    let page = environment.get_template("page.html")?.render(values);
    Ok(legible(&page.context("cannot make the page")?))
}

fn remarks(all: &[String]) -> Remarks<'_> {
    let (shown, rest) = all.split_at(all.len().min(MOST_REMARKS));
    let left_out = rest.len();
    Remarks { shown, left_out }
}
