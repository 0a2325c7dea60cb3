//! `demo`, once. `cargo xtask bench demo` repeats it.

use pgchaos_tests::*;

#[test]
fn the_naive_swarm_repeats_work_and_the_careful_one_does_not() {
    let pgchaos = Pgchaos::create();
    let call = pgchaos.call("demo --json").without_env("PGCHAOS_ENABLED");
    let ended = call.finish().exits(0);

    let mut counts = ended.all(Event::Executions);
    counts.retain(|count| count["phase"] == "after");
    let [naive, careful] = &counts[..] else {
        panic!("the demo counted {} swarms", counts.len());
    };
    assert!(!naive["repeated"].as_array().unwrap().is_empty());
    assert!(careful["repeated"].as_array().unwrap().is_empty());
    assert_ne!(careful["total"], 0);

    let runs = ended.all(Event::Started);
    assert_eq!(runs[0]["plan"]["faults"], runs[1]["plan"]["faults"]);
    let verdicts: Vec<_> = ended
        .all(Event::Finished)
        .iter()
        .map(|end| end["verdict"].clone())
        .collect();
    assert_eq!(verdicts, ["failed", "held"]);
}
