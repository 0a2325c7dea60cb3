//! The memory and the processor time that pgchaos takes to watch idle connections.

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use pgchaos_tests::Event;
use pgchaos_tests::Pgchaos;
use procfs::process::{MMapPath, Process};

use crate::crowd::{CONNECTIONS_AN_AGENT, Crowd, PORT};
use crate::pgbench::COMMIT_TRIGGER;
use crate::{Benchmark, accounts};

pub const BENCHMARK: Benchmark = Benchmark {
    name: "idle",
    is_quick: false,
    run,
};

const WATCH: Duration = Duration::from_secs(20);

fn run() -> ExitCode {
    println!("  connections  agents   arming  resident  at its peak  kernel's maps  of a core");
    for connections in [1_000, 3_000, 10_000] {
        // Those that were open before the run cost the most: their ends must be looked for.
        let crowd = Crowd::connect(connections);
        let (pgchaos, cgroup) = (Pgchaos::create(), &crowd.cgroup);
        let aim = format!("--cgroup {cgroup} --port {PORT}");
        let line = format!("inject {COMMIT_TRIGGER} {aim} --for 1h --json");
        let mut run = pgchaos.call(&line).start();
        let arming = run.wait_for(Event::Armed)["took_ms"].as_f64().unwrap();
        run.wait_for_many(Event::ConnectionOpened, connections);

        let family = with_children(run.pid());
        let busy = || family.iter().map(processor_time).sum::<Duration>();
        let before = busy();
        thread::sleep(WATCH);
        let share = (busy() - before).div_duration_f64(WATCH) * 100.0;
        let megabytes = |field: fn(&procfs::process::Status) -> Option<u64>| {
            let bytes = |process: &Process| {
                field(&process.status().unwrap()).unwrap() * 1024 - in_rings(process)
            };
            family.iter().map(bytes).sum::<u64>() as f64 / 1e6
        };
        println!(
            "  {connections:11}  {:6}  {arming:4.0} ms  {:5.1} MB  {:8.1} MB  {:10.1} MB  {share:8.2}%",
            connections / CONNECTIONS_AN_AGENT,
            megabytes(|status| status.vmrss),
            megabytes(|status| status.vmhwm),
            accounts::map_bytes(run.pid()) as f64 / 1e6,
        );
    }
    ExitCode::SUCCESS
}

/// pgchaos and its guardian.
fn with_children(pid: u32) -> Vec<Process> {
    let is_kin = |process: &Process| {
        let stat = process.stat();
        stat.is_ok_and(|stat| [stat.pid, stat.ppid].contains(&pid.cast_signed()))
    };
    let all = procfs::process::all_processes().unwrap().flatten();
    all.filter(is_kin).collect()
}

fn processor_time(process: &Process) -> Duration {
    let threads = process.tasks().unwrap().flatten();
    let times = threads.filter_map(|thread| thread.schedstat().ok());
    Duration::from_nanos(times.map(|time| time.sum_exec_runtime).sum())
}

/// The resident bytes of its mappings of the kernel's rings.
fn in_rings(process: &Process) -> u64 {
    let rings = process.smaps().unwrap().into_iter().filter(
        |mapping| matches!(&mapping.pathname, MMapPath::Path(path) if path.ends_with("anon_inode:bpf-map")),
    );
    rings.map(|ring| ring.extension.map["Rss"]).sum()
}
