//! Any file, value or connection string is refused in printable words, or is fit to be stored.

use super::input::{Node, Place, Value};
use super::{Draft, Dsn, Overrides, Plan, catalogue, keys, scrub, values};
use crate::fuzzing::{Target, gist};

const PASSWORD: &str = "hunter2";

const EVERY_TABLE: &str = r#"name = "x"
duration = "30s"
seed = 7
[postgres]
dsn = "postgresql://app@db:5433/app?sslmode=require"
setup = { command = "migrate --all" }
[services]
llm = "api.example.com:443"
bus = "[::1]:6379"
[target]
command = ["python", "worker.py"]
count = 4
share = "50%"
[[fault]]
kind = "loss"
percent = 0.5
at = "1s"
every = "3s"
hold = "1s"
[[fault]]
kind = "bandwidth"
rate = "1MB/s"
after_bytes = "4KiB"
probability = 0.3
[[fault]]
kind = "error"
when = "after-commit"
statement = "update t set a = 1"
min_rows = 1
[[fault]]
kind = "error"
service = "llm"
status = 429
[[fault]]
kind = "kill"
signal = "RTMIN+1"
listener = 9000
[[fault]]
kind = "throttle"
cpu = "10%"
[[fault]]
kind = "memory"
limit = "64MiB"
[[fault]]
kind = "command"
run = "./break.sh"
undo = ["./mend.sh"]
[health]
http = "http://127.0.0.1:80/up"
[queue]
preset = "pg-boss"
schema = "jobs"
[events]
file = "logs/*.log"
task_completed = 'done (?<task_id>\d+)'
[expect]
no_logs = ["panic"]
allow = ["crashed-agent"]
"#;

#[track_caller]
fn assert_printable(message: &str) {
    let is_control = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
    assert!(!message.contains(is_control), "{message:?}");
}

/// A plan that does not come back from the history is a run whose report cannot be made.
fn assert_storable(plan: &Plan) {
    let plan = plan.scrubbed();
    let stored = serde_json::to_string(&plan).unwrap();
    let read = serde_json::from_str::<Plan>(&stored).unwrap();
    assert_eq!(read.describe(), plan.describe());
}

#[test]
fn experiment_files() {
    let samples: Vec<_> = catalogue()
        .map(|(.., text)| text)
        .chain([EVERY_TABLE; 8])
        .collect();
    let keys: Vec<_> = keys::tables().flat_map(keys::of).collect();
    let words = keys.join(" ")
        + r#" [[fault]] [target] """ ''' \u0000 true false 1979-05-27 [] {} 365d 1ns"#;
    assert!(
        Draft::parse(EVERY_TABLE, "x.toml", "/")
            .unwrap()
            .check()
            .is_ok()
    );
    let mut with_target = Overrides::default();
    with_target.set("target.process", "worker");
    let target = Target {
        name: "experiment files",
        samples: &samples,
        words: &words,
        rounds: 1000,
    };
    target.text(|text| {
        let read = Draft::parse(text, "x.toml", "/nowhere").and_then(|draft| {
            let has_target = text.contains("[target]");
            let overrides = if has_target {
                &Overrides::default()
            } else {
                &with_target
            };
            draft.plan_with(overrides, &|_| None)
        });
        match read {
            Ok((plan, warnings)) => {
                warnings
                    .iter()
                    .for_each(|warning| assert_printable(warning));
                assert!(
                    plan.faults
                        .iter()
                        .all(|it| it.at + it.lasts <= plan.duration)
                );
                assert_storable(&plan);
                plan.faults.iter().map(|fault| fault.kind.name()).collect()
            }
            Err(refusal) => {
                assert_printable(&refusal.0);
                gist(&refusal.0)
            }
        }
    });
}

#[test]
fn single_values() {
    let target = Target {
        name: "values",
        samples: &[
            "1m30s",
            "1.5 s",
            "50%",
            "0.3",
            "64KiB",
            "8Mbit",
            "1MB/s",
            "1_000",
            "[::1]:80",
            "a.b:443",
            "SIGRTMAX-1",
            "healthy_agents <= 50%",
            "sh -c 'a \"b\"' c\\ d",
        ],
        words: "ns us µs ms h d w y % k Mi G B bit bps /s e E + < >= ≥ all",
        rounds: 5000,
    };
    target.text(|text| {
        let node = Node {
            value: Value::Text(text.into()),
            place: Place::Whole,
        };
        let outcomes = [
            values::duration(&node).map(|it| it.as_secs() <= 365 * 24 * 3600),
            values::probability(&node).map(|it| (0.0..=1.0).contains(&it)),
            values::percent(&node).map(|it| (0.0..=100.0).contains(&it)),
            values::bytes(&node).map(|it| it <= u32::MAX.into()),
            values::rate(&node).map(|it| it > 0),
            values::integer(&node, 1..=9_u32).map(|it| text.contains(&it.to_string())),
            values::share(&node).map(|it| !matches!(it, super::Amount::Percent(..=0.0))),
            values::address(&node).map(|it| it.port != 0),
            values::signal(&node).map(|it| (1..=libc::SIGRTMAX()).contains(&it.0)),
            values::cpu(&node).map(|it| it >= 1.0 && it.is_finite()),
            values::memory_limit(&node).map(|_| !text.contains("inf")),
            values::condition(&node).map(|_| text.to_lowercase().contains("healthy")),
            values::argv(&node).map(|it| it.iter().all(|word| !word.contains('\0'))),
        ];
        outcomes.map(|outcome| match outcome {
            Ok(is_in_range) => {
                assert!(is_in_range);
                String::new()
            }
            Err(problem) => gist(&problem.cause),
        })
    });
}

#[test]
fn connection_strings() {
    let target = Target {
        name: "connection strings",
        samples: &[
            "postgresql+asyncpg://app:p%40ss@db:5433,[::1]:6/my%20db?sslmode=require&x=y",
            "jdbc:postgresql://db/app?user=u&password=a+b&ssl&currentSchema=s",
            "postgresql+psycopg://app@/app?host=a:1&host=b:2",
            "postgres:///app?host=/run/postgresql&password=a",
            r"host=a,b port=1,2 user=u password='a\' b' dbname=d options=-cx=1",
        ],
        words: "host= port= user= password= dbname= hostaddr= ? & @ %2F %00 %25 %2C [ ] :// ssl=true",
        rounds: 5000,
    };
    target.text(|text| {
        let mut dsn = match Dsn::parse_with(text, |_| None) {
            Ok(dsn) => dsn,
            Err(refusal) => return gist(&refusal.0),
        };
        // Started agents get the URL, and must reach what the user named.
        let url = dsn.url_with_password();
        let again = Dsn::parse_with(&url, |_| None).expect(&url);
        for keyword in ["host", "user", "password", "dbname", "sslmode"] {
            assert_eq!(again.get(keyword), dsn.get(keyword), "{keyword} of {url}");
        }
        assert_eq!(again.port(), dsn.port(), "{url}");

        dsn.set("password", PASSWORD);
        let shown = dsn.to_string();
        assert_printable(&shown);
        assert!(!shown.contains(PASSWORD) && Dsn::parse_with(&shown, |_| None).is_ok());
        let imported = Dsn::import(&dsn.export()).unwrap();
        assert_eq!(imported.url_with_password(), dsn.url_with_password());
        let pooled = dsn.through_port(6432).url_with_password();
        let again = Dsn::parse_with(&pooled, |_| None).expect(&pooled);
        assert_eq!(again.get("host"), dsn.get("host"), "{pooled}");
        assert_eq!(again.port(), 6432, "{pooled}");
        dsn.environment().iter().map(|(name, _)| *name).collect()
    });
}

#[test]
fn scrubbing() {
    let target = Target {
        name: "scrubbing",
        samples: &[
            r#"error: "postgresql://app:a b@db/app" | password='it''s' ok"#,
            r#"["psql", "--password", "x"] | {"password": "a\"b"} http://h/?password=c&d"#,
            "alter role a password E'b' | PGPASSWORD=c psql",
        ],
        words: "password passwd --password PASSWORD= postgres:// :// \\\" '' ? &",
        rounds: 300,
    };
    let secrets = [PASSWORD.to_owned()];
    target.text(|text| {
        let (before, after) = text.split_once('|').unwrap_or((text, ""));
        assert!(!scrub(&format!("{before}{PASSWORD}{after}"), &secrets).contains(PASSWORD));
        // What stands around a password does not keep it from being recognised.
        for form in [
            "postgresql://a:_@b",
            "PGPASSWORD=_",
            "--password _",
            "password '_'",
        ] {
            let text = format!("{before} {} {after}", form.replace('_', PASSWORD));
            let scrubbed = scrub(&text, &[]);
            assert!(!scrubbed.contains(PASSWORD), "{scrubbed}");
        }
        scrub(text, &[]).matches("***").count()
    });
}
