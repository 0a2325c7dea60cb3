//! What a map finds, and what it leaves alone.

use pgchaos_tests::explore::{Exploration, text};
use pgchaos_tests::*;

#[test]
fn the_naive_swarms_map_has_its_bugs_and_their_repros_fail() {
    let naive = Exploration::of_swarm("naive");
    let ended = naive.call("--kinds reset --runs 2").finish();
    ended.exits(1).says("failed 2 of 2 runs");
    let cells = naive.all("cells");
    let cell = |start: &str, when: &str| {
        let mut cells = cells.iter().filter(|cell| cell["when"] == when);
        let found = cells.find(|cell| text(&cell["statement"]).starts_with(start));
        found.unwrap().clone()
    };
    let claim = cell("update tasks set state = ?, owner", "after-commit");
    assert_eq!(claim["findings"][0]["kind"], "stuck-task");
    let unsent = cell("insert into effects", "before-statement");
    assert_eq!(unsent["verdict"], "held");
    let effect = cell("insert into effects", "after-commit");
    assert_eq!(effect["findings"][0]["kind"], "duplicate-execution");

    let elsewhere = Pgchaos::create();
    let repro = naive.repeat(&text(&effect["repro"]), &elsewhere);
    repro.finish().exits(1);
    assert_eq!(elsewhere.findings(), ["duplicate-execution"]);

    let page = naive.pgchaos.read("out/map.html").replace("&#x2f;", "/");
    for report in cells.iter().map(|cell| text(&cell["report"])) {
        assert!(page.contains(&report) && naive.pgchaos.path("out").join(report).exists());
    }
    let junit = naive.pgchaos.read("out/junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let failures = junit.descendants().filter(|it| it.has_tag_name("failure"));
    assert_eq!(failures.count(), naive.repros().len());

    let flags = "--kinds reset --runs 2 --resume --baseline out/map.json";
    naive.call(flags).finish().exits(0).says("in the baseline");
}

#[test]
fn the_careful_swarms_map_is_clean() {
    let careful = Exploration::of_swarm("careful");
    careful.call("").finish().exits(0);
    let cells = careful.all("cells");
    assert!(cells.iter().all(|cell| cell["verdict"] == "held"));
    for kind in ["reset", "stall", "orphan"] {
        assert!(cells.iter().any(|cell| cell["kind"] == kind), "no {kind}");
    }
}

#[test]
fn what_cannot_be_explored_is_refused_or_inconclusive() {
    let running = Exploration::of("[target]\nprocess = 'no-such-worker'");
    running.call("").finish().exits(2).says("their command");
    let silent = Exploration::of("[target]\ncommand = ['true']");
    let disabled = silent.call("").without_env("PGCHAOS_ENABLED");
    disabled.finish().exits(2).says("PGCHAOS_ENABLED");
    silent.call("--kinds latency").finish().exits(2);
    let no_map = silent.call("--baseline explore.toml");
    no_map.finish().exits(2).says("cannot read explore.toml");
    assert!(!silent.pgchaos.path("out").exists());
    silent.call("").finish().exits(4).says("ran no statement");
}
