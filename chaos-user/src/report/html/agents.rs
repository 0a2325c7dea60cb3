//! The table of how each agent noticed the faults and came back.

use std::collections::HashMap;

use serde::Serialize;

use super::lanes::LONGEST_NAME;
use crate::checks::Reconnect;
use crate::report::Report;
use crate::report::text::shortened;
use crate::report::timeline::Timeline;

#[derive(Serialize)]
pub struct Row<'a> {
    place: usize,
    name: String,
    chosen: bool,
    hits: u64,
    reconnect: Option<&'a Reconnect>,
}

/// A row for each shown lane, those of agents that were hit first.
pub fn table<'a>(report: &'a Report, timeline: &Timeline, shown: &[usize]) -> Vec<Row<'a>> {
    let agents: HashMap<_, _> = report.agents.iter().map(|it| (&it.name, it)).collect();
    let reconnects = report.reconnects.agents.iter();
    let reconnects: HashMap<_, _> = reconnects.map(|it| (&it.agent, it)).collect();
    let row = |&place: &usize| {
        let name = &timeline.lanes[place].name;
        let agent = agents.get(name)?;
        Some(Row {
            place,
            name: shortened(name, LONGEST_NAME),
            chosen: agent.chosen,
            hits: agent.hits,
            reconnect: reconnects.get(name).copied(),
        })
    };
    let mut rows: Vec<Row> = shown.iter().filter_map(row).collect();
    rows.sort_by_key(|row| row.reconnect.is_none());
    rows
}
