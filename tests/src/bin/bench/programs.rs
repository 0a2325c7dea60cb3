//! What exploring with no file finds in real programs, and whether each repro fails every time.

use std::fs;

use pgchaos_tests::Pgchaos;
use pgchaos_tests::explore::text;
use pgchaos_tests::programs::{self, Program, ProgramCopy};

use crate::Benchmark;
use crate::explore::{has_reliable_repros, maps, tally};

pub const BENCHMARK: Benchmark = Benchmark {
    name: "explore-programs",
    is_quick: false,
    run: || tally(EXPECTED.map(|(program, kinds)| is_judged_rightly(&program, kinds))),
};

/// What `docs/programs.md` tells. Each map and the repros of its causes are kept in `record/`,
/// beside this program.
pub const RECORD: Benchmark = Benchmark {
    name: "record",
    is_quick: false,
    run: || {
        let all = FURTHER.into_iter().chain(EXPECTED);
        tally(all.map(|(program, kinds)| is_as_recorded(&program, kinds)))
    },
};

const FURTHER: [(Program, &[&str]); 10] = [
    (programs::AIOSQL, &[]),
    (programs::DATASET, &[]),
    (programs::POSTGRES_TQ, &[]),
    (programs::KINTO, &[]),
    (programs::IHATEMONEY, &[]),
    (programs::TYPEORM, &[]),
    (programs::DRIZZLE, &[]),
    (
        programs::HUEY,
        &["diverged-data", "missing-write", "orphaned-lock"],
    ),
    (programs::DJANGO_Q2, &["missing-write", "orphaned-lock"]),
    (programs::OPENAI_AGENTS, &[]),
];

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

/// True if the map has these kinds of finding and no other, and the repro of each cause shows it again.
fn is_as_recorded(program: &Program, kinds: &[&str]) -> bool {
    let copy = program.copy();
    let (exploration, pgchaos) = (&copy.exploration, &copy.exploration.pgchaos);
    let is_whole = maps(program.name, exploration, copy.explore("--runs 1"), kinds);
    let kept = std::env::current_exe().unwrap().with_file_name("record");
    let kept = kept.join(program.name);
    fs::create_dir_all(kept.join("repro")).unwrap();
    let keep =
        |name: &str| fs::write(kept.join(name), pgchaos.read(&format!("out/{name}"))).unwrap();
    keep("map.json");
    (exploration.all("causes").iter()).for_each(|cause| keep(&text(&cause["repro"])));
    has_failing_repros(&copy) && is_whole && exploration.findings().len() == kinds.len()
}

/// Runs the repro of each cause once, from another folder.
pub fn has_failing_repros(copy: &ProgramCopy) -> bool {
    let (causes, told) = (copy.exploration.all("causes"), copy.exploration.causes());
    let passing = causes.iter().zip(told).filter(|(cause, told)| {
        let (repro, elsewhere) = (text(&cause["repro"]), Pgchaos::create());
        let ended = copy.repeat(&repro, &elsewhere).command.output().unwrap();
        let fails = ended.status.code() == Some(1)
            && elsewhere.findings().contains(&text(&cause["finding"]));
        let cells = cause["cells"].as_array().unwrap().len();
        println!("    {told}: {cells} cells; {repro} fails: {fails}");
        !fails
    });
    passing.count() == 0
}
