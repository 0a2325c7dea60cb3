use serde_json::json;

use super::causes::causes;
use super::enumerate::injection_points;
use super::map::{Cell, Map};
use super::point::{FaultKind, InjectionPoint};
use super::role::Role;
use super::{Baseline, Template, coverage};
use crate::experiment::{Draft, Matcher, Overrides, When};
use crate::history::{Sighting, StatementStats, Transaction, Verdict};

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

fn heard(transactions: &[&[&str]]) -> StatementStats {
    let statements = transactions.iter().copied().flatten();
    let statements = statements.map(|&text| seen(text, u64::from(text == CLAIM)));
    let transactions = transactions.iter().map(|texts| Transaction {
        statements: texts.iter().map(|&text| text.into()).collect(),
        is_interactive: texts.len() > 1,
    });
    StatementStats {
        statements: statements.collect(),
        transactions: transactions.collect(),
        ..StatementStats::default()
    }
}

pub fn map(kinds: &[FaultKind]) -> Map {
    let mut map = Map {
        kinds: kinds.to_vec(),
        can_count_rows: true,
        ..Map::default()
    };
    map.learn(heard(&[&["select ?"], &[CLAIM], &[EFFECT, DONE]]), None);
    map
}

fn reset(statement: &str, when: When) -> InjectionPoint {
    InjectionPoint {
        statement: statement.into(),
        when,
        kind: FaultKind::Reset,
        occurrence: None,
        test: None,
    }
}

pub fn failed(statement: &str, finding: &str) -> Cell {
    Cell {
        source: None,
        callers: Vec::new(),
        point: reset(statement, When::AfterStatement),
        verdict: Verdict::Failed,
        findings: vec![json!({ "kind": finding })],
        doubts: Vec::new(),
        noted: Vec::new(),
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
        (EFFECT, 100, Role::Write),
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
    assert_eq!(injection_points(&map(&[FaultKind::Reset])), expected);
}

#[test]
fn every_cell_is_a_valid_experiment_that_aims_at_its_own_statement() {
    let file = "[target]\ncommand = ['true']\n[postgres]\ndsn = 'postgresql://app:hunter2@db/app'";
    let draft = Draft::parse(file, "file", "/").unwrap();
    let (plan, common) = draft.explorable(&Overrides::default()).unwrap();
    let template = Template::new(plan, common).unwrap();
    let mut map = map(<FaultKind as clap::ValueEnum>::value_variants());
    let mut recovery = heard(&[&["delete from \"odd'\"\"name\" where a = ?"]]);
    recovery.statements[0].follows_a_hit = true;
    map.learn(recovery, Some(&reset(CLAIM, When::AfterCommit)));

    for point in injection_points(&map)
        .iter()
        .filter(|point| point.when != When::Request && point.kind != FaultKind::Failover)
    {
        let text = template.repro(&map, point, &["stuck-task"], "/".as_ref());
        assert!(!text.contains("hunter2"), "{text}");
        let draft = Draft::parse(&text, "repro", "/").unwrap();
        let faults = draft.plan(&Overrides::default()).unwrap().faults;
        assert_eq!(faults.len() == 2, point.statement.starts_with("delete"));
        let trigger = &faults.last().unwrap().trigger;
        let own = Matcher::Statement(point.statement.clone());
        assert_eq!(trigger.matcher, Some(own));
        let is_claimed = point.statement == CLAIM && point.when == When::AfterCommit;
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

#[test]
fn a_cause_is_shown_by_an_occurrence_whose_neighbours_fail_too() {
    let mut map = map(&[FaultKind::Reset]);
    map.cells = Vec::from_iter([1, 3, 4, 5].map(|occurrence| {
        let mut cell = failed(EFFECT, "repeated-call");
        cell.point.occurrence = Some(occurrence);
        cell
    }));
    assert_eq!(causes(&map, None)[0].cells, [2, 1, 3, 0]);
}

#[test]
fn a_script_that_cannot_resume_has_a_cause_for_each_error() {
    let mut map = map(&[FaultKind::Reset]);
    map.work = Some(crate::history::Work::Script);
    let stuck = |statement, error: &str| Cell {
        findings: vec![json!({ "kind": "cannot-resume", "evidence": { "error": error } })],
        ..failed(statement, "")
    };
    map.cells = vec![
        stuck(CLAIM, "locked by 812"),
        stuck(EFFECT, "locked by 1977"),
        stuck(DONE, "it already exists"),
    ];
    let cells = causes(&map, None).into_iter().map(|it| it.cells);
    assert_eq!(Vec::from_iter(cells), [vec![0, 1], vec![2]]);
}

fn exit_with(map: &mut Map, cells: Vec<Cell>) -> u8 {
    map.cells = cells;
    map.causes = causes(map, None);
    map.doubts = coverage::doubts(map);
    map.judge();
    map.exit
}

fn held(statement: &str) -> Cell {
    Cell {
        verdict: Verdict::Held,
        findings: Vec::new(),
        ..failed(statement, "")
    }
}

#[test]
fn a_recoverys_cell_is_excused_only_for_missing_its_statement() {
    const RECOVERY: &str = "delete from claims";
    let mut map = map(&[FaultKind::Reset]);
    let mut recovery = heard(&[&[RECOVERY]]);
    recovery.statements[0].follows_a_hit = true;
    map.learn(recovery, Some(&reset(CLAIM, When::AfterCommit)));
    let doubting = |doubt: &str| Cell {
        verdict: Verdict::Inconclusive,
        doubts: vec![doubt.into()],
        ..held(RECOVERY)
    };
    let blind = doubting("the observer lost the database");
    assert_eq!(exit_with(&mut map, vec![blind]), 4);
    let missed = doubting("fault 2 (reset) never fired");
    assert_eq!(exit_with(&mut map, vec![missed]), 0);
    assert!(coverage::notes(&map)[0].ends_with("1 cell (`delete from claims`)"));
}

#[test]
fn what_only_the_outage_caused_is_not_held() {
    let file = "[target]\ncommand = ['true']\n[expect]\nallow = ['stuck-task']";
    let draft = Draft::parse(file, "file", "/").unwrap();
    let (plan, common) = draft.explorable(&Overrides::default()).unwrap();
    let notes = ["allowed stuck-task: 3", "allowed duplicate-execution: 7"].map(String::from);
    let outage = Cell {
        noted: Template::new(plan, common)
            .unwrap()
            .left_to_other_cells(&notes),
        ..held(super::map::ANY_REQUEST)
    };
    let mut map = map(&[FaultKind::Reset]);
    assert_eq!(exit_with(&mut map, vec![outage.clone()]), 4);
    assert!(map.doubts.len() == 1 && map.doubts[0].contains("duplicate-execution: 7"));
    exit_with(
        &mut map,
        vec![outage, failed(EFFECT, "duplicate-execution")],
    );
    assert_eq!(map.doubts, [""; 0]);
}

#[test]
fn a_claim_whose_rows_could_not_be_counted_is_not_held() {
    let mut map = map(&[FaultKind::Reset]);
    assert_eq!(exit_with(&mut map, vec![held(CLAIM)]), 0);
    map.can_count_rows = false;
    assert_eq!(exit_with(&mut map, vec![held(EFFECT)]), 0);
    assert_eq!(exit_with(&mut map, vec![held(CLAIM)]), 4);
}

#[test]
fn work_that_makes_a_table_each_time_is_cut_at_its_commit_and_a_migration_is_named() {
    for (runs, is_cut) in [(100, true), (2, false)] {
        let mut map = Map {
            kinds: vec![FaultKind::Reset],
            agents: 2,
            ..Map::default()
        };
        let mut heard = heard(&[&["create temp table batch (id int)", EFFECT]]);
        heard.statements.iter_mut().for_each(|it| it.runs = runs);
        map.learn(heard, None);
        assert_eq!(
            injection_points(&map).contains(&reset(EFFECT, When::AfterCommit)),
            is_cut
        );
        assert_eq!(coverage::notes(&map).concat().contains(EFFECT), !is_cut);
    }
}

#[test]
fn a_released_map_is_read_whole_and_gives_the_cells_and_causes_that_it_gave() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/released/map-1/out/map.json"
    );
    let then: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let mut map = Map::read(path.as_ref()).unwrap();
    map.left = injection_points(&map);
    map.left
        .retain(|point| map.cells.iter().all(|it| it.point != *point));
    map.causes = causes(&map, None);
    map.judge();
    let mut now = serde_json::to_value(&map).unwrap();
    // A statement has gained fields.
    for statement in now["statements"].as_array_mut().unwrap() {
        let is_released = |key: &String| then["statements"][0].get(key).is_some();
        statement
            .as_object_mut()
            .unwrap()
            .retain(|key, _| is_released(key));
    }
    for (key, value) in then.as_object().unwrap() {
        assert_eq!(now[key], *value, "{key}");
    }
}
