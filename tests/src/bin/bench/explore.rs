//! Whether `explore` finds what it should, and how long its maps take.

use std::iter;
use std::process::ExitCode;
use std::time::Instant;

use pgchaos_tests::explore::{Exploration, SEEDED_BUGS, text};
use pgchaos_tests::{Invocation, Pgchaos, host};

use crate::Benchmark;

pub const SWARMS: Benchmark = Benchmark {
    name: "explore",
    is_quick: false,
    run: swarms,
};
pub const SEEDED: Benchmark = Benchmark {
    name: "explore-seeded",
    is_quick: false,
    run: seeded,
};
pub const REPROS: Benchmark = Benchmark {
    name: "explore-repros",
    is_quick: false,
    run: repros,
};
pub const QUEUES: Benchmark = Benchmark {
    name: "explore-queues",
    is_quick: false,
    run: queues,
};

const REPEATS: usize = 10;
const REPEATS_AT_ONCE: usize = 5;
const NAIVE_BUGS: [&str; 3] = ["duplicate-execution", "stuck-task", "retry-storm"];

/// Each queue, the variable that names its packages, and what its map must show.
const EXAMPLES: [(&str, &str, &[&str]); 5] = [
    (
        "graphile-worker",
        "PGCHAOS_TEST_GRAPHILE_WORKER",
        &["crashed-agent", "duplicate-execution"],
    ),
    ("procrastinate", PYTHON, &["stuck-task"]),
    ("pgqueuer", PYTHON, &[]),
    ("pg-boss", "PGCHAOS_TEST_PG_BOSS", &[]),
    ("dbos", PYTHON, &[]),
];
pub const PYTHON: &str = "PGCHAOS_TEST_QUEUES_PYTHON";

fn swarms() -> ExitCode {
    let [naive, careful] = ["naive", "careful"].map(Exploration::of_swarm);
    let finds = maps("naive", &naive, naive.call(""), &NAIVE_BUGS);
    let is_clean = maps("careful", &careful, careful.call(""), &[]) && careful.map()["exit"] == 0;
    tally([finds, is_clean])
}

fn seeded() -> ExitCode {
    let agent = host::built("seeded-agent");
    let found = SEEDED_BUGS.map(|bug| {
        let buggy = Exploration::of_seeded(bug, &agent);
        maps(bug, &buggy, buggy.call("--runs 1"), &[bug])
    });
    let mended = Exploration::of_seeded("stuck-task", &agent);
    let mut call = mended.call("--");
    call.command.arg(&agent);
    let is_clean = maps("mended", &mended, call, &[]) && mended.map()["exit"] == 0;
    tally(found.into_iter().chain([is_clean]))
}

fn repros() -> ExitCode {
    let naive = Exploration::of_swarm("naive");
    let finds = maps("naive", &naive, naive.call("--runs 1"), &NAIVE_BUGS);
    let repros = naive.repros().into_iter();
    let failing = repros.map(|repro| {
        always_fails(&repro, |elsewhere| {
            naive.repeat(&repro, elsewhere).finish().status.code() == Some(1)
        })
    });
    tally(failing.chain([finds]))
}

/// True if the repro of each cause, as `repeat` runs it, shows that cause ten times out of ten.
pub fn has_reliable_repros(
    exploration: &Exploration,
    repeat: impl Fn(&str, &Pgchaos) -> Invocation + Sync,
) -> bool {
    let causes = exploration.all("causes").into_iter();
    let unreliable = causes.filter(|cause| {
        let (kind, repro) = (text(&cause["finding"]), text(&cause["repro"]));
        !always_fails(&format!("  {kind}, {repro}"), |elsewhere| {
            // Not `finish`: with its references, a run can outlast the deadline of a test.
            let ended = repeat(&repro, elsewhere).command.output().unwrap();
            ended.status.code() == Some(1) && elsewhere.findings().contains(&kind)
        })
    });
    unreliable.count() == 0
}

/// Asks `fails` ten times, each time with a new folder.
fn always_fails(name: &str, fails: impl Fn(&Pgchaos) -> bool + Sync) -> bool {
    let together = || {
        std::thread::scope(|scope| {
            let start = || scope.spawn(|| fails(&Pgchaos::create()));
            let runs: Vec<_> = iter::repeat_with(start).take(REPEATS_AT_ONCE).collect();
            let runs = runs.into_iter().map(|run| run.join().unwrap());
            runs.filter(|&failed| failed).count()
        })
    };
    let failed: usize = iter::repeat_with(together)
        .take(REPEATS / REPEATS_AT_ONCE)
        .sum();
    println!("  {name}: failed {failed} times out of {REPEATS}");
    failed == REPEATS
}

fn queues() -> ExitCode {
    tally(EXAMPLES.map(|(queue, packages, findings)| {
        let pgchaos = Pgchaos::in_example(&format!("queues/{queue}"), packages);
        let example = Exploration { pgchaos };
        let call = example.call("").env("PATH", host::path_with_node());
        maps(queue, &example, call, findings)
    }))
}

/// True if the map is whole, and has these findings.
pub fn maps(
    name: &str,
    exploration: &Exploration,
    mut call: Invocation,
    expected: &[&str],
) -> bool {
    let began = Instant::now();
    let output = call.command.output().unwrap();
    let is_whole = matches!(output.status.code(), Some(0 | 1));
    let is_right = is_whole && {
        let (cells, found) = (exploration.all("cells").len(), exploration.findings());
        let took = began.elapsed();
        println!("  {name}: {cells} cells in {took:.1?}, found {found:?}");
        expected.iter().all(|&kind| found.contains(kind))
    };
    if !is_right || expected.is_empty() && !output.status.success() {
        eprintln!("{name}: {}", String::from_utf8_lossy(&output.stderr));
    }
    is_right
}

pub fn tally(outcomes: impl IntoIterator<Item = bool>) -> ExitCode {
    let wrong = outcomes.into_iter().filter(|&is_right| !is_right).count();
    u8::from(wrong > 0).into()
}
