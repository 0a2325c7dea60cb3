//! SIGKILL at the worst moments, and at random ones.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pgchaos_tests::*;

#[test]
fn a_short_soak() {
    let mut soak = Command::new(env!("CARGO_BIN_EXE_soak"));
    let told = output_of(soak.args(["--cycles", "12", "--lanes", "2", "--seed", "1"]));
    assert!(told.contains("12 passed, 0 failed"), "{told}");
}

/// A sweep spends most of its time between one end's reset and the other's.
#[test]
fn in_the_middle_of_a_sweep_no_connection_stays_half_cut() {
    const CONNECTIONS: usize = 900;
    let (pgchaos, cgroup) = (Pgchaos::create(), Cgroup::create());
    for kind in ["reset", "orphan", "vanish"].repeat(3) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let mut hold = Command::new(host::built("test-agent"));
        hold.args(["hold", &server.to_string(), &CONNECTIONS.to_string()]);
        let agent = Process::spawn(
            hold.in_cgroup(&cgroup).stdin(Stdio::piped()),
            Signal::SIGKILL,
        );
        let accepted: Vec<_> = listener.incoming().take(CONNECTIONS).collect();

        let line = format!(
            "inject {kind} --at 20ms --cgroup {cgroup} --port {} --json",
            server.port()
        );
        let mut run = pgchaos.call(&line).start().armed();
        // The events of a sweep come out only once it is over, and `orphan` shows the server nothing.
        let journal_size = || {
            let files = pgchaos.files_in("runtime/runs").into_iter();
            files
                .flat_map(|file| file.metadata())
                .map(|file| file.len())
                .sum::<u64>()
        };
        let (first, size) = (accepted[0].as_ref().unwrap(), journal_size());
        let deadline = Instant::now() + patience();
        while first.take_error().unwrap().is_none()
            && (kind != "orphan" || journal_size() == size)
            && !run.tells_within(Event::Hit, Duration::from_micros(200))
        {
            assert!(Instant::now() < deadline, "the sweep never came");
        }
        run.signal(Signal::SIGKILL);
        run.finish();
        none_left("guardians", || pgchaos.processes());
        none_left(&format!("connections half cut by {kind}"), || {
            let mut all = half_cut_connections(agent.pid());
            all.retain(|ends| ends.contains(&server));
            all
        });
    }
}
