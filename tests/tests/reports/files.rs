//! Where the reports go, whose they are, and that a run's own are those of its history.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use pgchaos_tests::{Event, Pgchaos, Signal, Worker, host};

use crate::{REPORTS, careful, stored};

fn experiment(duration: &str) -> String {
    let target = Worker::as_target("");
    format!("duration = '{duration}'\ntarget.{target}\n[[fault]]\nkind = 'reset'\nevery = '200ms'")
}

#[test]
fn a_runs_reports_are_made_again_to_the_byte() {
    let pgchaos = Pgchaos::create();
    pgchaos
        .run(&experiment("2s"))
        .finish()
        .exits(0)
        .says("out/report.html");
    let written = REPORTS.map(|name| pgchaos.read(name));
    for name in REPORTS {
        fs::remove_file(pgchaos.path(name)).unwrap();
    }
    pgchaos.call("report out").finish().exits(0);
    assert_eq!(REPORTS.map(|name| pgchaos.read(name)), written);
}

#[test]
fn a_killed_run_leaves_no_earlier_report_and_can_be_reported() {
    let pgchaos = Pgchaos::create();
    REPORTS.iter().for_each(|name| pgchaos.write(name, "held"));
    let mut run = pgchaos.run(&experiment("10m"));
    run.wait_for(Event::Hit);
    let footprint = pgchaos_tests::Footprint::of(&mut run, &pgchaos);
    run.signal(Signal::SIGKILL);
    run.finish();
    // The guardian needs its journal, which goes with the test's folder.
    footprint.assert_gone();
    assert!(REPORTS.iter().all(|name| !pgchaos.path(name).exists()));
    pgchaos
        .call("report out")
        .finish()
        .exits(4)
        .says("the history stops at");
}

#[test]
fn it_needs_no_root_and_no_permission_to_inject() {
    let mut pgchaos = stored(&careful());
    pgchaos
        .call_unprivileged("report out")
        .finish()
        .exits(5)
        .says("--out");

    fs::create_dir(pgchaos.path("mine")).unwrap();
    chown(
        pgchaos.path("mine"),
        Some(host::unprivileged_user().uid.as_raw()),
        None,
    )
    .unwrap();
    let call = pgchaos.call_unprivileged("report out/history.jsonl --out mine/new");
    call.without_env("PGCHAOS_ENABLED").finish().exits(0);
    assert_eq!(pgchaos.files_in("mine/new").len(), REPORTS.len());
}

#[test]
fn under_sudo_the_reports_are_the_users() {
    let pgchaos = stored(&careful());
    pgchaos.call("report out").under_sudo().finish().exits(0);
    let owners = REPORTS.map(|name| fs::metadata(pgchaos.path(name)).unwrap().uid());
    assert_eq!(owners, [host::unprivileged_user().uid.as_raw(); 3]);
}

#[test]
fn root_neither_writes_nor_reads_through_a_link() {
    let pgchaos = stored(&careful());
    pgchaos.write("precious", "kept");
    symlink(pgchaos.path("precious"), pgchaos.path("out/report.html")).unwrap();
    pgchaos
        .call("report out")
        .under_sudo()
        .finish()
        .exits(5)
        .says("symbolic link");
    assert_eq!(pgchaos.read("precious"), "kept");

    symlink(
        pgchaos.path("out/history.jsonl"),
        pgchaos.path("history.jsonl"),
    )
    .unwrap();
    pgchaos
        .call("report .")
        .under_sudo()
        .finish()
        .exits(2)
        .says("symbolic link");
}
