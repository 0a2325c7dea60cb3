//! Every built-in experiment, cut short, on a worker that gives each fault something to hit.

use pgchaos_tests::*;

/// Each connection takes a lock, writes in a transaction and then stays for a while.
const WORKER: &str = "while :; do \
    \"$0\" -Xq -c begin -c 'select pg_advisory_xact_lock(pg_backend_pid())' \
        -c 'insert into notes values (1)' -c commit -c '\\! sleep 1' -c 'select 1' || sleep 0.1; \
    done";

#[test]
fn each_fault_of_each_entry_fires() {
    let postgres = Postgres::start();
    postgres.sql("create table notes (n int)");
    let listed = Pgchaos::create()
        .call("list --json")
        .finish()
        .exits(0)
        .stdout();
    let mut entries: Vec<serde_json::Value> = serde_json::from_str(&listed).unwrap();
    entries.retain(|entry| !entry["file"].as_str().unwrap().contains("[services]"));
    // These have tests of their own, in `processes` and `guest`.
    let acts = ["kill", "freeze", "memory", "restart"].map(|kind| format!("kind = \"{kind}\""));
    entries.retain(|entry| {
        !acts
            .iter()
            .any(|act| entry["file"].as_str().unwrap().contains(act))
    });
    assert_eq!(entries.len(), 13);

    for name in entries.iter().map(|entry| entry["name"].as_str().unwrap()) {
        let pgchaos = Pgchaos::create();
        let port = postgres.port;
        let mut call = pgchaos.call(&format!(
            "run {name} --port {port} --seed 7 --json --out out -- sh -c"
        ));
        let psql = Postgres::system_binaries().join("psql");
        call.command
            .arg(WORKER)
            .arg(psql)
            .envs(postgres.variables());
        let mut run = call.start();
        let faults = run.wait_for("started")["plan"]["faults"]
            .as_array()
            .unwrap()
            .len();
        for fault in 0..faults {
            run.wait_for_with("hit", "fault", fault);
        }
        run.interrupt();
        let report = pgchaos.report();
        assert_eq!(report["errors"], serde_json::json!([]), "{name}");
        assert!(
            report["faults"]
                .as_array()
                .unwrap()
                .iter()
                .all(|fault| fault["fired"] != 0),
            "{name}"
        );
    }
}
