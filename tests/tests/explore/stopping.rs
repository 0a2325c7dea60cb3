//! An exploration that is cut short keeps its cells, and leaves nothing else.

use std::ffi::OsStr;

use pgchaos_tests::explore::Exploration;
use pgchaos_tests::*;

const FLAGS: &str = "--kinds stall --jobs 1";

/// Once one cell is done, and the next is under way.
fn midway(exploration: &Exploration) -> Run {
    let run = exploration.call(FLAGS).start();
    let pgchaos = &exploration.pgchaos;
    let count = |name: &str| {
        let files = pgchaos.files_in("out/cells");
        files.iter().filter(|file| file.ends_with(name)).count()
    };
    eventually("the recording is done", || count("history.jsonl") > 0);
    eventually("a second cell has begun", || count("agent-1.log") > 1);
    run
}

fn assert_nothing_is_left(pgchaos: &Pgchaos) {
    let runtime = pgchaos.path("runtime");
    eventually("its processes are gone", || {
        let mut processes = procfs::process::all_processes().unwrap().flatten();
        !processes.any(|process| {
            let variables = process.environ().unwrap_or_default();
            let own = variables.get(OsStr::new("PGCHAOS_RUNTIME_DIR"));
            own.is_some_and(|folder| *folder == runtime)
        })
    });
    // A run's journal goes last, once its cgroups and its server's data have gone.
    let files = pgchaos.files_in("runtime");
    assert!(files.is_empty(), "{files:?}");
}

#[test]
fn ctrl_c_keeps_what_is_done_and_resume_goes_on() {
    let exploration = Exploration::of_swarm("naive");
    let ended = midway(&exploration).interrupt();
    ended.exits(4).says("--resume");
    assert_nothing_is_left(&exploration.pgchaos);
    let (done, left) = (exploration.all("cells"), exploration.all("left"));
    assert!(!done.is_empty() && !left.is_empty());

    let changed = exploration.call("--resume --count 3");
    changed.finish().exits(2).says("another experiment");
    let hurried = exploration.call("--kinds stall --resume --budget 0s");
    hurried.finish().exits(4).says("the budget ran out");
    exploration.call("--kinds stall --resume").finish().exits(0);
    let cells = exploration.all("cells");
    assert_eq!(cells.len(), done.len() + left.len());
    assert_eq!(cells[..done.len()], done);
}

#[test]
fn sigkill_leaves_only_the_map() {
    let exploration = Exploration::of_swarm("naive");
    midway(&exploration).signal(Signal::SIGKILL);
    assert_nothing_is_left(&exploration.pgchaos);
    assert!(!exploration.all("cells").is_empty());
}
