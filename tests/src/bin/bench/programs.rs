//! What exploring with no file finds in real programs, and whether each repro fails every time.

use pgchaos_tests::programs::{self, Program};

use crate::Benchmark;
use crate::explore::{has_reliable_repros, maps, tally};

pub const BENCHMARK: Benchmark = Benchmark {
    name: "explore-programs",
    is_quick: false,
    run: || tally(EXPECTED.map(|(program, kinds)| is_judged_rightly(&program, kinds))),
};

/// Each program, and the kinds of finding that faults aimed with `inject` have confirmed in it.
const EXPECTED: [(Program, &[&str]); 10] = [
    (programs::DJANGO, &["cannot-resume"]),
    (programs::LANGGRAPH, &["repeated-call"]),
    (programs::LANGGRAPH_WITH_KEY, &[]),
    (
        programs::CELERY,
        &["leaked-transaction", "missing-write", "orphaned-lock"],
    ),
    (programs::ALEMBIC, &[]),
    (
        programs::YOYO,
        &["cannot-resume", "diverged-data", "duplicate-write"],
    ),
    (programs::KNEX, &[]),
    (programs::NODE_PG_MIGRATE, &[]),
    (programs::SEQUELIZE, &["diverged-data", "duplicate-write"]),
    (programs::DBMATE, &[]),
];

/// True if the map has these kinds of finding and no other, and the repro of each cause shows that
/// cause ten times out of ten.
fn is_judged_rightly(program: &Program, kinds: &[&str]) -> bool {
    let copy = program.copy();
    let exploration = &copy.exploration;
    maps(program.name, exploration, copy.explore("--runs 1"), kinds)
        && has_reliable_repros(exploration, |repro, elsewhere| {
            copy.repeat(repro, elsewhere)
        })
        && exploration.findings().len() == kinds.len()
}
