//! `pgchaos schema`, in check-jsonschema.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use pgchaos_tests::*;
use serde_json::Value;

const VALID: &str = "name = 'x'\nduration = '30s'\n";
const RESET: &str = "[[fault]]\nkind = 'reset'\n";

/// The files that the schema rejects, each with the validator's reason.
fn rejected(pgchaos: &Pgchaos, files: &[PathBuf]) -> Vec<(PathBuf, String)> {
    pgchaos.write("schema.json", &pgchaos.call("schema").finish().stdout());
    let validator = host::installed("PGCHAOS_TEST_PYTHON").join("bin/check-jsonschema");
    let output = Command::new(validator)
        .args(["--output-format=json", "--schemafile"])
        .arg(pgchaos.path("schema.json"))
        .args(files)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    let result: Value = serde_json::from_slice(&output.stdout).expect(&said);
    assert!(result["parse_errors"][0].is_null(), "{result}");
    let errors = result["errors"].as_array().unwrap().iter();
    let file = |error: &Value| error["filename"].as_str().unwrap().into();
    errors
        .map(|error| (file(error), error.to_string()))
        .collect()
}

fn experiments_below(folder: &Path) -> Vec<PathBuf> {
    let skipped = ["ruff.toml", "pyproject.toml", "node_modules", ".venv"];
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| match path.extension() {
        _ if skipped.iter().any(|name| path.ends_with(name)) => Vec::new(),
        _ if path.is_dir() => experiments_below(&path),
        Some(extension) if extension == "toml" => vec![path],
        _ => Vec::new(),
    });
    found.collect()
}

#[test]
fn every_experiment_of_the_project_is_valid() {
    let pgchaos = Pgchaos::create();
    pgchaos.call("init -- worker").finish().exits(0);
    let mut files = vec![pgchaos.path("pgchaos.toml")];
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    for folder in ["experiments", "examples", "tests/seeded", "docs/maps"] {
        let found = experiments_below(&workspace.join(folder));
        assert!(!found.is_empty(), "{folder}");
        files.extend(found);
    }
    assert_eq!(rejected(&pgchaos, &files), []);
}

#[test]
fn the_schema_and_pgchaos_agree_on_each_file() {
    let fault = |keys: &str| format!("[[fault]]\n{keys}");
    let beside = |table: &str| format!("{table}\n{RESET}");
    let right = [
        beside("settle = '1m 30s'\nbaseline = 0\nformat = 1"),
        beside("target = { pid = [7, 8], share = 0.5 }"),
        beside("queue = { preset = 'dbos', lease = false }\nexpect.allow = 'hung-agent'"),
        beside("postgres.setup.command = 'migrate --all'\nhealth.http = 'http://localhost/'"),
        fault("kind = 'loss'\npercent = '0.5%'\nprobability = '30%'"),
        fault("kind = 'error'\nsqlstate = 53300\nafter_bytes = '64KiB'"),
    ];
    let wrong = [
        beside("durration = '1s'"),
        beside("settle = 30"),
        beside("settle = '30'"),
        beside("format = 2"),
        beside("postgres.port = 65536"),
        beside("target = { pid = 7, unit = 'a' }"),
        beside("target = { command = 'a', count = 1001 }"),
        beside("target = { pid = 7, share = '101%' }"),
        beside("abort.window = '1s'"),
        beside("abort.condition = 'agents < 1'"),
        beside("health.interval = '1s'"),
        beside("queue.preset = 'celery'"),
        beside("expect.allow = ['bugs']"),
        "[fault]\nkind = 'reset'".into(),
        RESET.repeat(33),
        fault("when = 'idle'"),
        fault("kind = 'explode'"),
        fault("kind = 'latency'"),
        fault("kind = 'reset'\nprobability = 1.5"),
        fault("kind = 'reset'\nwhen = 'in-flight'\nsql = 'a'\nstatement = 'b'"),
    ];
    let pgchaos = Pgchaos::create();
    let files = right.iter().chain(&wrong).enumerate().map(|(index, text)| {
        let name = format!("{index}.toml");
        pgchaos.write(&name, &format!("{VALID}{text}"));
        let exit = if index < right.len() { 0 } else { 2 };
        pgchaos.call(&format!("check {name}")).finish().exits(exit);
        pgchaos.path(&name)
    });
    let files: Vec<_> = files.collect();
    let rejected = rejected(&pgchaos, &files);
    let names: BTreeSet<_> = rejected.iter().map(|(file, _)| file).collect();
    assert_eq!(names, files[right.len()..].iter().collect(), "{rejected:?}");
}
