//! What each program costs this kernel's verifier.

use std::io::Write;

use pgchaos_tests::*;

/// The kernel refuses a program at a million. Half of that is warning enough.
const MOST_INSTRUCTIONS: u32 = 500_000;

/// From the log, since the kernel cuts the names to 15 bytes, and so gives several the same one.
#[test]
fn instruction_counts() {
    let pgchaos = Pgchaos::create();
    let doctor = pgchaos
        .call("doctor")
        .env("PGCHAOS_LOG", "debug")
        .finish()
        .exits(0);
    assert!(
        doctor
            .stdout()
            .contains("rustls 0.23 with symbols; not in Java"),
        "{}",
        doctor.stdout()
    );
    let count = |line: &str| {
        let fields = line.strip_prefix("debug: verified name=\"")?;
        let (name, count) = fields.split_once("\" instructions=")?;
        Some((name.to_owned(), count.parse::<u32>().ok()?))
    };
    let mut counts: Vec<_> = doctor.stderr().lines().filter_map(count).collect();
    counts.sort();
    assert!(
        counts
            .iter()
            .any(|(name, _)| name == "pgchaos_server_has_read"),
        "{counts:?}"
    );
    // Straight to stdout, since the test harness keeps what `println!` says to itself.
    let mut out = std::io::stdout();
    writeln!(out).unwrap();
    for (name, count) in counts {
        writeln!(out, "{count:>10}  {name}").unwrap();
        assert!(count < MOST_INSTRUCTIONS);
    }
}
