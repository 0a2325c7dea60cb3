//! Which occurrences of a statement are cut, where the runs are compared. Occurrence n is `skip = n − 1`.

use itertools::Itertools;

use super::map::Map;
use super::point::stable_hash;
use crate::experiment::When;
use crate::history::{Sighting, Work};

const IN_A_SCRIPT: u32 = 25;
const IN_A_WORKERS_LOOP: u32 = 2;
/// By then a worker is past its start, and every run of it gets that far.
const WELL_UNDER_WAY: u32 = 3;

/// Whether the fault waits for a run that found a row. A worker's empty polls come at no fixed place.
pub fn needs_a_row(map: &Map, seen: &Sighting, when: When) -> bool {
    map.work.is_none_or(Work::never_exits)
        && map.can_count_rows
        && matches!(when, When::AfterStatement | When::AfterCommit)
        && (1..seen.runs).contains(&seen.empty_runs)
}

/// How often a trigger at this moment matched in the first reference.
pub fn count(map: &Map, seen: &Sighting, when: When) -> u32 {
    let empty = |runs| {
        if needs_a_row(map, seen, when) {
            runs
        } else {
            0
        }
    };
    // Probes on the agent see only requests.
    let count = match (when, map.can_count_rows) {
        (When::AfterStatement, true) => seen.runs - empty(seen.empty_runs),
        (When::AfterCommit, true) => seen.commits - empty(seen.empty_commits),
        (When::BeforeCommit | When::AfterCommit, _) => seen.commits_sent,
        _ => seen.sent,
    };
    u32::try_from(count).unwrap_or(u32::MAX)
}

/// The first, the last, and then the others in an order that the seed decides. A larger limit only adds to them.
pub fn chosen(map: &Map, seen: &Sighting, when: When) -> Vec<u32> {
    let count = count(map, seen, when);
    let most = match (map.selection.occurrences, map.work) {
        (Some(most), _) => most,
        (None, Some(Work::Worker | Work::Server)) => {
            let later = if count > 2 * WELL_UNDER_WAY {
                WELL_UNDER_WAY
            } else {
                IN_A_WORKERS_LOOP
            };
            let chosen = [1, later]
                .into_iter()
                .chain(first_from_each_line(map, seen, when));
            return chosen.filter(|&it| it <= count).unique().collect();
        }
        (None, _) => IN_A_SCRIPT,
    };
    let mut random = fastrand::Rng::with_seed(map.seed ^ stable_hash(&seen.text));
    let mut chosen = Vec::from_iter([1, count].into_iter().take(most.min(count) as usize));
    let mut between = Vec::from_iter(2..count);
    while chosen.len() < most as usize && !between.is_empty() {
        chosen.push(between.swap_remove(random.usize(..between.len())));
    }
    chosen
}

/// A server's handlers may share a statement, and only one of them a bug.
fn first_from_each_line(map: &Map, seen: &Sighting, when: When) -> Vec<u32> {
    let is_counted_alike = map.work == Some(Work::Server) && !needs_a_row(map, seen, when);
    let reaches = map.reaches.iter().filter(|_| is_counted_alike);
    let reaches = reaches.filter(|it| it.when == when && it.statement == seen.text);
    let firsts = reaches.filter_map(|it| it.by.first()?.numbers.first().copied());
    firsts.sorted().take(IN_A_SCRIPT as usize).collect()
}
