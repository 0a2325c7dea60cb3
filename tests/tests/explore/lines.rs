//! The line that sent each statement, with each driver that has a hook, and from sqlcommenter's tags.

use std::collections::BTreeSet;

use pgchaos_tests::explore::{Exploration, place, text};
use pgchaos_tests::*;

const PYTHON: &str = include_str!("../../drivers/lines/senders.py");
const NODE: &str = include_str!("../../drivers/lines/senders.js");
const TAGGED: &str = "create table by_tags () /*file='app%2Forder.rb',function='place',line='7'*/";

/// Where the recording found the statements with this column.
fn places(exploration: &Exploration, column: &str) -> BTreeSet<String> {
    let reaches = exploration.all("reaches").into_iter();
    let reaches = reaches.filter(|it| text(&it["statement"]).split(' ').any(|it| it == column));
    reaches.map(|it| place(&it["stack"][0])).collect()
}

/// Each line of `code` that sends this column, with the function that it stands in.
fn expected(file: &str, code: &str, column: &str) -> BTreeSet<String> {
    let (mut function, mut found) = ("", BTreeSet::new());
    for (number, line) in (1..).zip(code.lines()) {
        let named = line.split_once("def ").or(line.split_once("function "));
        function = named.map_or(function, |(_, rest)| rest.split('(').next().unwrap());
        if line.contains(&format!(" as {column}\"")) {
            found.insert(format!("{file}:{number} in {function}"));
        }
    }
    assert!(!found.is_empty(), "{column}");
    found
}

#[test]
fn each_driver_gives_the_users_line_and_an_unknown_one_gives_none() {
    let exploration = Exploration {
        pgchaos: Pgchaos::create(),
    };
    let python = host::installed("PGCHAOS_TEST_PYTHON").join("bin/python");
    let psql = Postgres::system_binaries().join("psql");
    let (python, psql) = (python.display(), psql.display());
    let script = format!("{python} senders.py && node senders.js && {psql} -Xc \"{TAGGED}\"");
    let own = "import os\nos.environ['OWN_SITECUSTOMIZE'] = 'ran'";
    for (name, text) in [
        ("senders.py", PYTHON),
        ("senders.js", NODE),
        ("agent.sh", &script),
        ("own/sitecustomize.py", own),
    ] {
        exploration.pgchaos.write(name, text);
    }
    let flags = "--only by_pool --only by_wait_for --only by_nobody";
    (exploration.pgchaos)
        .call(&format!("explore --out out {flags} -- sh agent.sh"))
        .env("PYTHONPATH", "own")
        .env("NODE_PATH", host::installed("PGCHAOS_TEST_NODE_MODULES"))
        .finish()
        .exits(0);

    let of_python =
        "psycopg client many plus minus psycopg2 composed asyncpg wait_for two_tasks sqlalchemy";
    for (file, code, columns) in [
        ("senders.py", PYTHON, of_python),
        ("senders.js", NODE, "queued pool"),
    ] {
        for column in columns.split(' ').map(|it| format!("by_{it}")) {
            let expected = expected(file, code, &column);
            assert_eq!(places(&exploration, &column), expected, "{column}");
        }
    }
    let reaches = exploration.all("reaches");
    let of_handler = reaches
        .iter()
        .find(|it| text(&it["statement"]).ends_with("by_a_handler"));
    assert_eq!(of_handler.unwrap()["stack"][0]["within"], "post /orders");
    let tagged = ["app/order.rb:7 in place".into()];
    assert_eq!(places(&exploration, "by_tags"), tagged.into());

    let cells = exploration.all("cells");
    let sources: BTreeSet<_> = cells.iter().map(|it| place(&it["source"])).collect();
    let mut expected_sources = expected("senders.py", PYTHON, "by_wait_for");
    expected_sources.extend(expected("senders.js", NODE, "by_pool"));
    expected_sources.insert("?:? in ?".into());
    assert_eq!(sources, expected_sources);
}
