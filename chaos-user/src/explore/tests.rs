use serde_json::json;

use super::causes::causes;
use super::enumerate::aims;
use super::map::{Aim, Cell, FaultKind, Map};
use super::role::Role;
use super::{Baseline, Recipe};
use crate::experiment::{Draft, Matcher, Overrides, When};
use crate::history::{Heard, Sighting, Transaction, Verdict};

const CLAIM: &str = "update tasks set owner = ?";
const EFFECT: &str = "insert into effects values (?)";
const DONE: &str = "update tasks set state = ?";

fn seen(text: &str, empty_runs: u64) -> Sighting {
    Sighting {
        text: text.into(),
        runs: 100,
        empty_runs,
        leaves_open: [EFFECT, DONE].contains(&text),
        ..Sighting::default()
    }
}

fn heard(transactions: &[&[&str]]) -> Heard {
    let statements = transactions.iter().copied().flatten();
    let statements = statements.map(|&text| seen(text, u64::from(text == CLAIM)));
    let transactions = transactions.iter().map(|texts| Transaction {
        statements: texts.iter().map(|&text| text.into()).collect(),
        is_interactive: texts.len() > 1,
    });
    Heard {
        statements: statements.collect(),
        transactions: transactions.collect(),
        in_the_agent: false,
    }
}

fn map(kinds: &[FaultKind]) -> Map {
    let mut map = Map {
        kinds: kinds.to_vec(),
        can_count_rows: true,
        ..Map::default()
    };
    map.learn(heard(&[&["select ?"], &[CLAIM], &[EFFECT, DONE]]), None);
    map
}

fn reset(statement: &str, when: When) -> Aim {
    Aim {
        statement: statement.into(),
        when,
        kind: FaultKind::Reset,
    }
}

fn failed(statement: &str, finding: &str) -> Cell {
    Cell {
        aim: reset(statement, When::AfterStatement),
        verdict: Verdict::Failed,
        findings: vec![json!({ "kind": finding })],
        doubts: Vec::new(),
        runs: 1,
        failed_runs: 1,
        report: String::new(),
        repro: None,
    }
}

#[test]
fn a_statements_role_shows_in_its_text_and_its_rows() {
    for (text, empty_runs, role) in [
        (CLAIM, 99, Role::Write),
        (CLAIM, 100, Role::EmptyPoll),
        ("with j as (delete from jobs) select ?", 0, Role::Write),
        (
            "with j as (select id from t for update) table j",
            0,
            Role::Read,
        ),
        ("select id from fetch_job (?)", 0, Role::Call),
        ("select count (*) from t where id in (?)", 0, Role::Read),
        ("select ?", 0, Role::Ping),
        ("listen jobs", 0, Role::Session),
        ("create table t (id int)", 0, Role::Schema),
    ] {
        assert_eq!(Role::of(&seen(text, empty_runs)), role, "{text}");
    }
}

#[test]
fn each_state_has_one_cell_and_writes_come_first() {
    let expected = [
        reset(CLAIM, When::AfterCommit),
        reset(CLAIM, When::BeforeStatement),
        reset(EFFECT, When::AfterCommit),
        reset(EFFECT, When::BeforeCommit),
        reset(EFFECT, When::AfterStatement),
        reset(DONE, When::AfterStatement),
        reset(super::map::ANY_REQUEST, When::Request),
        reset("select ?", When::AfterStatement),
    ];
    assert_eq!(aims(&map(&[FaultKind::Reset])), expected);
}

#[test]
fn every_cell_is_a_valid_experiment_that_aims_at_its_own_statement() {
    let file = "[target]\ncommand = ['true']\n[postgres]\ndsn = 'postgresql://app:hunter2@db/app'";
    let draft = Draft::parse(file, "file", "/").unwrap();
    let (plan, common) = draft.explorable(&Overrides::default()).unwrap();
    let recipe = Recipe::new(plan, common).unwrap();
    let mut map = map(<FaultKind as clap::ValueEnum>::value_variants());
    let mut recovery = heard(&[&["delete from \"odd'\"\"name\" where a = ?"]]);
    recovery.statements[0].follows_a_hit = true;
    map.learn(recovery, Some(&reset(CLAIM, When::AfterCommit)));

    for aim in aims(&map).iter().filter(|aim| aim.when != When::Request) {
        let text = recipe.repro(&map, aim, &["stuck-task"], "/".as_ref());
        assert!(!text.contains("hunter2"), "{text}");
        let draft = Draft::parse(&text, "repro", "/").unwrap();
        let faults = draft.plan(&Overrides::default()).unwrap().faults;
        assert_eq!(faults.len() == 2, aim.statement.starts_with("delete"));
        let trigger = &faults.last().unwrap().trigger;
        let own = Matcher::Statement(aim.statement.clone());
        assert_eq!(trigger.matcher, Some(own));
        let is_claimed = aim.statement == CLAIM && aim.when == When::AfterCommit;
        assert_eq!(trigger.min_rows.is_some(), is_claimed);
    }
}

#[test]
fn cells_share_a_cause_within_a_transaction_and_a_baseline_excuses_only_its_own() {
    let mut map = map(&[FaultKind::Reset]);
    map.cells = vec![failed(EFFECT, "stuck-task"), failed(DONE, "stuck-task")];
    let baseline = Baseline::of(&map);
    let mut judged = |more: Option<Cell>| {
        map.cells.extend(more);
        map.causes = causes(&map, Some(&baseline));
        map.judge();
        (map.causes.len(), map.exit)
    };
    assert_eq!(judged(None), (1, 0));
    assert_eq!(judged(Some(failed(CLAIM, "stuck-task"))), (2, 1));
}
