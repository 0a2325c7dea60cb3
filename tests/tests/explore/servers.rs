//! `explore --load`: a request that failed may have taken effect or not, and one that succeeded must have.

use pgchaos_tests::explore::{Exploration, line_of};
use pgchaos_tests::*;

const SERVER: &str = include_str!("../../drivers/server/server.py");

struct Shop {
    exploration: Exploration,
    namespace: Namespace,
}

impl Shop {
    fn create() -> Self {
        let pgchaos = Pgchaos::create();
        pgchaos.write("server.py", SERVER);
        pgchaos.write("load.py", include_str!("../../drivers/server/load.py"));
        let tables = ["loud", "silent", "mixed"].map(|it| format!("create table {it} (n int);"));
        pgchaos.write("schema.sql", &tables.concat());
        Self {
            exploration: Exploration { pgchaos },
            namespace: Namespace::create(),
        }
    }

    fn explore(&self, flags: &str, port: &str) -> Invocation {
        let python = host::installed("PGCHAOS_TEST_PYTHON").join("bin/python");
        let mut call = self.exploration.pgchaos.call(&format!(
            "explore --seed 7 --out out --runs 1 --setup schema.sql --rest-after 500ms --settle 1s \
             {flags} -- {} server.py {port}",
            python.display()
        ));
        call.command.in_namespace(&self.namespace);
        call
    }
}

#[test]
fn a_success_with_no_effect_is_a_finding_whatever_other_requests_were_told() {
    let shop = Shop::create();
    // The last of these fails without a fault too, and so excuses nothing.
    let load = "/loud/1 /loud/2 /silent/1 /mixed/1 /mixed/2 /mixed/3 /unknown/1";
    let flags = format!(
        "--occurrences 1 --load 'python3 load.py {load}' --ready 'http://localhost:$PORT/'"
    );
    shop.explore(&flags, "'$PORT'")
        .finish()
        .exits(1)
        .says("It is a server")
        .says("`silent` lacks 1 row, though no request failed")
        .says("`mixed` lacks 2 rows, though only 1 request of the load failed");
    let cause = |name| {
        let line = line_of(SERVER, &format!("insert into {name}"));
        format!("missing-write at server.py:{line} in {name}")
    };
    assert_eq!(shop.exploration.causes(), ["mixed", "silent"].map(cause));
    let cells = shop.exploration.all("cells").into_iter();
    let loud = cells.filter(|it| it["source"]["function"] == "loud");
    assert_eq!(
        Vec::from_iter(loud.map(|it| it["verdict"].clone())),
        ["held"; 2]
    );
}

#[test]
fn a_row_that_a_failed_delete_left_is_no_duplicate_and_a_fixed_port_takes_turns() {
    let flags = "--only delete --load 'python3 load.py /loud/1 /loud/1 /remove/1' --ready 8123";
    (Shop::create().explore(flags, "8123").finish().exits(0))
        .says("Cells run one at a time, as the server listens on port 8123");
}

#[test]
fn a_load_that_fails_or_a_server_that_is_never_ready_explores_nothing() {
    let shop = Shop::create();
    for (flags, why) in [
        (
            "--load false",
            "even without a fault, the load `false` failed",
        ),
        (
            "--load 'python3 load.py /unknown/1'",
            "each request with an error (500)",
        ),
        (
            "--load true --ready 8124 --duration 4s",
            "it listens on 8123, and not on 8124",
        ),
    ] {
        shop.explore(flags, "8123").finish().exits(4).says(why);
    }
    for (flags, why) in [
        (
            "--load true --ready soon",
            "neither a port nor an http:// URL",
        ),
        ("--load true --count 2", "would share one port"),
        ("--ready 8123", "command"),
    ] {
        shop.explore(flags, "8123").finish().exits(2).says(why);
    }
}
