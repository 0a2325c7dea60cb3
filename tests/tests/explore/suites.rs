//! `explore -- pytest`: one test for each cell, and what each way of meeting the error comes to.

use std::collections::BTreeMap;

use pgchaos_tests::explore::{Exploration, line_of, text};
use pgchaos_tests::*;
use serde_json::json;

const SHOP: &str = include_str!("../../drivers/suite/shop.py");
const TESTS: &str = include_str!("../../drivers/suite/test_shop.py");

fn suite() -> Exploration {
    let pgchaos = Pgchaos::create();
    let pytest = host::installed("PGCHAOS_TEST_PYTHON").join("bin/pytest");
    pgchaos.write("test.sh", &format!("{} -x \"$@\"", pytest.display()));
    pgchaos.write("shop.py", SHOP);
    pgchaos.write("test_shop.py", TESTS);
    Exploration { pgchaos }
}

fn explore(suite: &Exploration, flags: &str, tests: &str) -> Invocation {
    let line = format!("explore --seed 7 --out out --runs 1 {flags} -- sh test.sh -k '{tests}'");
    suite.pgchaos.call(&line)
}

/// By the test's function and the moment.
fn verdicts(suite: &Exploration) -> BTreeMap<String, String> {
    let cells = suite.all("cells").into_iter().map(|cell| {
        let test = text(&cell["test"]);
        let name = format!(
            "{} {}",
            test.rsplit("::").next().unwrap(),
            text(&cell["when"])
        );
        (name, text(&cell["verdict"]))
    });
    cells.collect()
}

fn cause(function: &str) -> String {
    let line = line_of(SHOP, &format!("insert into {function}"));
    format!("failed-test at shop.py:{line} in {function}")
}

#[test]
fn an_error_that_reaches_the_test_is_no_finding_and_tests_that_cannot_judge_are_named() {
    let suite = suite();
    explore(
        &suite,
        "",
        "through or translated or answered or wrapped or broken or flaky",
    )
    .finish()
    .exits(0)
    .says("It is a pytest suite")
    .says("no other test reaches 1 write (`insert into wrapped values (...)`)")
    .says("left out for failing or flaking without a fault: 2 tests");
    let verdicts = verdicts(&suite);
    assert_eq!(verdicts.len(), 6, "{verdicts:?}");
    let tests = &suite.map()["tests"];
    let unusable = Vec::from_iter(tests["unusable"].as_object().unwrap().keys());
    assert_eq!(
        unusable,
        ["test_shop.py::test_broken", "test_shop.py::test_flaky"]
    );
    assert_eq!(tests["wrapped"], json!(["test_shop.py::test_wrapped"]));
    assert!(
        !suite
            .pgchaos
            .path(".pytest_cache/v/cache/lastfailed")
            .exists()
    );
}

#[test]
fn a_failed_assertion_or_another_error_is_a_finding_and_a_lost_query_of_the_tests_is_a_doubt() {
    let suite = suite();
    explore(&suite, "", "Swallowed or conflicting or declined or shared")
        .finish()
        .exits(1)
        .says("UniqueViolation")
        .says("the test's own query");
    let expected = [
        ("test_conflicting after-commit", "failed"),
        ("test_conflicting before-statement", "held"),
        ("test_declined after-commit", "failed"),
        ("test_declined before-statement", "held"),
        ("test_it after-commit", "held"),
        ("test_it before-statement", "failed"),
        ("test_shared after-commit", "inconclusive"),
        ("test_shared before-statement", "inconclusive"),
    ];
    let expected = BTreeMap::from(expected.map(|(a, b)| (a.to_owned(), b.to_owned())));
    assert_eq!(verdicts(&suite), expected);
    assert_eq!(
        suite.causes(),
        ["conflicting", "declined", "swallowed"].map(cause)
    );
}

#[test]
fn a_repeated_write_is_cut_in_the_test_that_looks_and_stays_known_when_lines_and_names_move() {
    let (suite, elsewhere) = (suite(), Pgchaos::create());
    // The plugin comes by its second way, which must keep the suite's own `pythonpath`.
    let script = format!("PYTHONPATH=other {}", suite.pgchaos.read("test.sh"));
    suite.pgchaos.write("test.sh", &script);
    let settings = "[pytest]\npythonpath = .\naddopts = --import-mode=importlib";
    suite.pgchaos.write("pytest.ini", settings);
    explore(&suite, "", "retr").finish().exits(1);
    assert_eq!(suite.causes(), [cause("retried")]);
    let cells = suite.all("cells");
    assert_eq!(cells.len(), 2);
    // The fixture's statement is not counted, and the test's own is passed over.
    let is_aimed = |it: &serde_json::Value| {
        it["test"] == "test_shop.py::test_retried" && it["occurrence"] == 2
    };
    assert!(cells.iter().all(is_aimed), "{cells:?}");

    let repro = &suite.repros()[0];
    let line = line_of(SHOP, "insert into retried");
    (suite.repeat(repro, &elsewhere).finish().exits(1)).says(&format!("shop.py:{line}"));

    suite
        .pgchaos
        .write("known.json", &suite.pgchaos.read("out/map.json"));
    suite.pgchaos.write("shop.py", &format!("\n\n\n{SHOP}"));
    let renamed = TESTS.replace("def test_retried", "def test_retry_once");
    suite.pgchaos.write("test_shop.py", &renamed);
    (suite.repeat(repro, &elsewhere).finish().exits(4)).says("pytest found no such test");
    explore(&suite, "--baseline known.json", "retr")
        .finish()
        .exits(0);
    assert_eq!(suite.all("causes")[0]["source"]["line"], line + 3);
}

#[test]
fn a_commit_by_a_decorator_is_the_codes_and_not_the_tests() {
    let suite = suite();
    explore(&suite, "", "decorated").finish().exits(0);
    let moments = ["after-commit", "after-statement", "before-commit"];
    let expected = moments.map(|when| (format!("test_decorated {when}"), "held".to_owned()));
    assert_eq!(verdicts(&suite), BTreeMap::from(expected));
}

#[test]
fn a_suite_that_cannot_be_cut_or_that_drops_the_plugin_is_inconclusive() {
    let suite = suite();
    (explore(&suite, "", "wrapped").finish().exits(4)).says("no test that can judge a cut");
    (explore(&suite, "", "broken").finish().exits(4)).says("no test passed");
    let script = suite.pgchaos.read("test.sh");
    suite
        .pgchaos
        .write("test.sh", &format!("PYTHONPATH=. PYTEST_ADDOPTS= {script}"));
    (explore(&suite, "", "through").finish().exits(4)).says("PYTHONPATH=src:$PYTHONPATH");
}
