//! Waits for the cycle's moment, and strikes pgchaos.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use pgchaos_tests::{Event, Run, Signal, patience};
use procfs::process::Process;

use crate::plan::{Blow, Moment, Plan};

pub fn await_moment(run: &mut Run, plan: &Plan) {
    let first_hit = |run: &mut Run| {
        run.tells_within(Event::Armed, patience()) && run.tells_within(Event::Hit, plan.duration)
    };
    match plan.moment {
        Moment::Spawned => {}
        Moment::After(Event::Hit) => drop(first_hit(run)),
        Moment::After(event) => drop(run.tells_within(event, patience())),
        Moment::AtItsEnd => {
            run.tells_within(Event::Armed, patience());
            sleep(plan.duration - Duration::from_millis(5));
        }
        Moment::Interrupted => {
            first_hit(run);
            run.signal(Signal::SIGINT);
        }
    }
    sleep(plan.delay);
}

pub fn strike(run: &mut Run, blow: Blow) {
    match blow {
        Blow::Kill => run.signal(Signal::SIGKILL),
        Blow::Terminate => run.signal(Signal::SIGTERM),
        Blow::StopThenContinue | Blow::StopThenKill => drop(run.stop()),
        Blow::KillWithGuardian => {
            // While it is stopped, it neither replaces its guardian nor frees a child's PID.
            let children = run.stop().map(|pgchaos| children_of(&pgchaos));
            for child in children.into_iter().flatten().filter(is_guardian) {
                kill(Pid::from_raw(child.pid), Signal::SIGKILL).unwrap();
            }
            run.signal(Signal::SIGKILL);
        }
    }
}

fn children_of(parent: &Process) -> Vec<Process> {
    let threads = parent.tasks().unwrap().flatten();
    let pids = threads.flat_map(|thread| thread.children().unwrap_or_default());
    pids.filter_map(|pid| Process::new(pid.cast_signed()).ok())
        .collect()
}

fn is_guardian(process: &Process) -> bool {
    let line = fs::read(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
    line.starts_with(b"pgchaos\0guardian\0")
}
