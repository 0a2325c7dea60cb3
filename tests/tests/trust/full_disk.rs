//! The disk under the output folder, or under the undo journal, fills up.

use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use pgchaos_tests::*;

use crate::{HELD_BACK, conclude};

/// A file's last page has room for this many connections' lines, at most.
const OVER_A_PAGE: usize = 30;

/// Only the test's thread, and what it starts from now on, sees it.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn at(folder: PathBuf) -> Self {
        enter_private_mounts().unwrap();
        fs::create_dir(&folder).unwrap();
        let (kind, options) = (Some("tmpfs"), Some("size=1m,mode=755"));
        mount(kind, &folder, kind, MsFlags::empty(), options).unwrap();
        Self(folder)
    }

    fn fill(&self) {
        let mut ballast = fs::File::create(self.0.join("ballast")).unwrap();
        let refusal = io::copy(&mut io::repeat(0).take(2 << 20), &mut ballast).unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = umount2(&self.0, MntFlags::MNT_DETACH);
    }
}

#[test]
fn a_history_that_cannot_be_written_is_a_failure_now_and_no_pass_later() {
    let scene = Scene::create();
    let disk = SmallDisk::at(scene.pgchaos.path("out"));
    let victim = scene.connect();
    let mut run = scene.run(&format!(
        "{HELD_BACK}\nduration = '100ms'\n[[fault]]\nkind = 'reset'"
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    assert_eq!(victim.read(), RESET);
    disk.fill();
    for _ in 0..OVER_A_PAGE {
        scene.connect().assert_works();
    }
    let ended = conclude(run, &scene.pgchaos).exits(5);
    let ended = ended.says("cannot write the history: No space left");
    assert_eq!(ended.first(Event::Finished)["verdict"], "inconclusive");
    footprint.assert_gone();

    disk.free();
    let judged_again = scene.pgchaos.call("report out").finish();
    judged_again.exits(4).says("before the run's end");
}

#[test]
fn without_room_for_a_journal_nothing_is_touched() {
    let scene = Scene::create();
    let disk = SmallDisk::at(scene.pgchaos.path("runtime"));
    disk.fill();
    let connection = scene.connect();
    let run = scene.start("duration = '1s'\n[[fault]]\nkind = 'reset'");
    run.finish()
        .exits(5)
        .says("undo journal")
        .says("No space left");
    connection.assert_works();
    assert_eq!(scene.pgchaos.files_in("runtime/runs"), [] as [PathBuf; 0]);
}

#[test]
fn what_cannot_be_journalled_is_not_left_half_cut_and_is_counted() {
    let scene = Scene::create();
    let disk = SmallDisk::at(scene.pgchaos.path("runtime"));
    let connections: Vec<_> = (0..OVER_A_PAGE).map(|_| scene.connect()).collect();
    let mut run = scene.run(&format!(
        "duration = '10m'\nsettle = '0s'\nend_early = true
         [[fault]]\nkind = 'orphan'\nwhen = 'request'\ntimes = {OVER_A_PAGE}\nhold = '50ms'"
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    disk.fill();
    let answers = connections.iter().map(|it| it.query("select 1"));
    let aborted = Err(Failure::Errno(nix::libc::ECONNABORTED));
    let ended_whole = answers.filter(|answer| *answer == aborted).count();
    assert!(ended_whole > 1);
    let ended = run.finish().exits(4).says("No space left");
    ended.says(&format!(
        "{ended_whole} connections could not be kept half open"
    ));
    scene.postgres.wait_for_clients(0);
    footprint.assert_gone();
    assert_eq!(scene.pgchaos.files_in("runtime/runs"), [] as [PathBuf; 0]);
}
