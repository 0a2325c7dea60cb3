//! Why a run without faults cannot say what is right.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use regex_lite::Regex;

use crate::checks::{RunState, needed_for_data, some_of};
use crate::history::{TestOutcome, TestRun};
use crate::run::trial::{Fixture, TrialResult};

/// `index` counts the references from 0, and `out` is this one's folder.
pub fn why_unusable(
    result: &TrialResult,
    index: usize,
    fixture: &Fixture,
    out: &Path,
) -> Option<String> {
    let run = &result.run_state;
    let failure = failure(run, index);
    let problems = if let Some(suite) = &run.suite {
        let has_passed = |it: &TestRun| it.outcome() == Some(TestOutcome::Passed);
        let none_passed = (!suite.tests.iter().any(has_passed)).then(|| {
            let said = run.last_output.values().find_map(|it| it.cause());
            let said = said.map(|line| format!(" (`{line}`)")).unwrap_or_default();
            format!("even without a fault, no test passed{said}")
        });
        let unheard = result.heard.statements.is_empty();
        let unheard = unheard.then(|| never_came(run, fixture));
        let unfinished = run.unfinished.clone().or(run.aborted.clone());
        Vec::from_iter(unfinished.into_iter().chain(none_passed).chain(unheard))
    } else if let Some(problem) = failed_load(run).filter(|_| failure.is_none()) {
        vec![problem]
    } else if result.heard.statements.is_empty() {
        Vec::from_iter(failure.into_iter().chain([never_came(run, fixture)]))
    } else if let Some(problem) = failure.or_else(|| changed_elsewhere(result)) {
        vec![problem]
    } else if run.ran_again.is_some() {
        // Whatever went wrong in a second run only shows that the script is not repeatable.
        Vec::new()
    } else {
        let elsewhere = needed_for_data(run).map(|needs| {
            format!("the comparison needs {needs}. The agents must take the database's name from DATABASE_URL or PGDATABASE")
        });
        Vec::from_iter(elsewhere.into_iter().chain(result.problems()))
    };
    let (problems, out) = (problems.join("; "), out.display());
    (!problems.is_empty()).then(|| format!("{problems}. The agents' output is in {out}"))
}

/// As a script, a suite would be cut in its fixtures, and each failed test would pass for a loud failure.
pub fn unhooked_pytest(result: &TrialResult, out: &Path) -> Option<String> {
    const MOST_BYTES: u64 = 1 << 22;
    let run = &result.run_state;
    let log = File::open(out.join("agent-1.log")).ok();
    let log = log.filter(|_| run.suite.is_none() && run.plan.load.is_none())?;
    let summary =
        Regex::new(r"^(=+ test session starts =+|\d+ passed(, \d+ \w+)* in \d+\.\d\ds.*|ImportError.*pgchaos_pytest.*)$").ok()?;
    let mut lines = BufReader::new(log.take(MOST_BYTES))
        .lines()
        .map_while(Result::ok);
    lines.any(|it| summary.is_match(&console::strip_ansi_codes(&it))).then(|| {
        "pytest could not load pgchaos's plugin. Have the command keep PYTHONPATH, as in `PYTHONPATH=src:$PYTHONPATH` or tox's `pass_env`, and keep its user; or give --hooks=false, to explore it as a script".into()
    })
}

fn failure(run: &RunState, index: usize) -> Option<String> {
    let (name, exit) = run.agents.iter().find_map(|(name, agent)| {
        let mut exits = agent.exits.iter();
        let exit = exits.find(|it| it.code != Some(0) && run.ran_again.is_none_or(|at| it.at < at));
        Some((name, exit?))
    })?;
    let said = run.last_output.get(name).and_then(|it| it.cause());
    let said = said.map(|line| format!(" (`{line}`)")).unwrap_or_default();
    Some(match index {
        0 => format!("even without a fault, {name} {exit}{said}"),
        _ => format!(
            "{name} {exit}{said} in a later run without faults, though the first went well. If runs share a file or a port, give --jobs 1. They do share the server's roles, so make those in --setup"
        ),
    })
}

fn failed_load(run: &RunState) -> Option<String> {
    run.plan.load.as_ref()?;
    let load = &run.load;
    Some(match (&load.failure, &run.unfinished) {
        (Some(failure), _) => format!("even without a fault, the load {failure}"),
        (_, Some(why)) => why.clone(),
        _ if load.ended.is_none() => {
            "the server exited before its load had ended; have it run in the foreground".into()
        }
        _ if load.successes() == 0 && !load.statuses.is_empty() => format!(
            "even without a fault, the server answered each request with an error ({})",
            some_of(load.statuses.keys())
        ),
        _ => return None,
    })
}

/// Only one database is reset and compared. In any other, each run would find what the last one left.
fn changed_elsewhere(result: &TrialResult) -> Option<String> {
    let run = &result.run_state;
    let given = run
        .plan
        .postgres
        .server
        .dsn()
        .and_then(|it| it.get("dbname"));
    let observed = run.backends.view.as_ref().map(|it| it.database.as_str());
    let changed = result.heard.changed_databases.iter();
    let others = changed.filter(|&it| ![given, observed].contains(&Some(it)));
    let others = Vec::from_iter(others.map(|it| format!("`{it}`")));
    (!others.is_empty()).then(|| format!(
        "the agents wrote in the database {}, which is not the one that is reset and compared. Have them take its name from DATABASE_URL or PGDATABASE",
        some_of(&others)
    ))
}

fn never_came(run: &RunState, fixture: &Fixture) -> String {
    if run
        .agents
        .values()
        .any(|it| it.connections_to(chaos_ebpf::DATABASE).next().is_some())
    {
        return "the agents connected to the database, and ran no statement that pgchaos could read; under TLS from Java or a stripped Rust program, connect with sslmode=disable".into();
    }
    let hosts = [run.calls.other_hosts(), run.calls.local_services()].concat();
    let went = match &run.other_database {
        Some((agent, place)) => format!("{agent} connected to {place}, and "),
        None if hosts.is_empty() => String::new(),
        None => format!("the agents tried {}, and ", some_of(&hosts)),
    };
    let (server, or_else) = match fixture {
        Fixture::Clones(_) => (
            "the disposable server",
            "; or name its database with --dsn, and a --setup that resets it",
        ),
        Fixture::Own(_) => ("the server of the dsn", ""),
    };
    format!(
        "{went}no agent connected to {server}. Have the program connect over TCP to DATABASE_URL, or to PGHOST, PGPORT, PGUSER, PGPASSWORD and PGDATABASE, which pgchaos sets. If it reads another variable, run it as `sh -c 'ITS_VARIABLE=$DATABASE_URL COMMAND'`{or_else}"
    )
}
