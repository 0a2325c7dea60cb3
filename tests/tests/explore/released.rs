//! A map that a release made, with a failing cell, two that held and one left to run.

use pgchaos_tests::explore::{Exploration, text};
use pgchaos_tests::released::with_files_of;
use pgchaos_tests::*;

#[test]
fn a_released_maps_repro_fails_and_it_serves_as_a_baseline_but_its_cells_are_run_again() {
    let exploration = Exploration {
        pgchaos: with_files_of("map-1"),
    };
    let path = format!("{}:/usr/bin:/bin", Postgres::system_binaries().display());
    let (then, repros) = (exploration.map(), exploration.repros());
    let elsewhere = Pgchaos::create();
    let repro = exploration.repeat(&repros[0], &elsewhere);
    repro.env("PATH", &path).finish().exits(1);
    assert_eq!(elsewhere.findings(), ["duplicate-execution"]);

    // It does not say which code it was made with.
    let resumed = exploration.call("--kinds reset --runs 1 --resume --baseline out/map.json");
    let ended = resumed.env("PATH", &path).finish().exits(0);
    ended
        .says("--resume started again")
        .says("1 of them in the baseline");
    assert_eq!(exploration.repros(), repros);
    for cell in exploration.all("cells") {
        let report = exploration.pgchaos.path("out").join(text(&cell["report"]));
        assert!(report.exists(), "{cell}");
    }
    let kept = exploration.pgchaos.read("out/earlier-map.json");
    assert_eq!(serde_json::from_str(&kept).ok(), Some(then));
}
