//! examples/compose, by the commands of docs/compose.md.

use std::path::Path;

use pgchaos_tests::*;

use crate::engine::{docker_command, import};
use crate::lab::Lab;

#[test]
fn the_example_goes_from_up_to_a_finding_and_passes_once_it_is_careful() {
    let lab = Lab::enter();
    let settings = ["ENV PATH=/usr/local/bin:/usr/bin:/bin"];
    import("PGCHAOS_TEST_PYTHON_IMAGE", "python:3.11-slim", &settings);
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/compose");
    let compose = |line: &str, careful: &str| {
        let mut docker = docker_command(&format!("compose {line}"));
        output_of(docker.current_dir(&example).env("CAREFUL", careful))
    };
    let run = |careful| {
        compose("up --detach --wait --pull never", careful);
        // An emulated Python takes longer to start than the experiment lasts.
        let orders = "exec -T db psql -U postgres -At -c \
            \"select count(*) from pg_stat_activity where query <> '' and client_addr is not null\"";
        eventually("both workers are at work", || {
            compose(orders, careful) == "2"
        });
        let mut call = lab.pgchaos.call("run --out out");
        call.command.arg(example.join("lost-commit-reply.toml"));
        let ended = call.finish();
        compose("down --volumes", careful);
        ended
    };
    run("").exits(1);
    assert_eq!(lab.pgchaos.findings(), ["duplicate-execution"]);
    std::fs::remove_dir_all(lab.pgchaos.path("out")).unwrap();
    run("1").exits(0);
}
