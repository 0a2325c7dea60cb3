//! What must be found.

use super::Program;

fn queue() -> Program {
    Program::new(
        "jobs(id:key:serial, state, locked_at:time): {}\neffects(id:key:serial, job_id>jobs): {}",
        "1 todo -; 2 todo -",
        &[
            "1 done -; 2 done - | 1 1; 2 2",
            "2 done -; 1 done - | 1 2; 2 1",
        ],
    )
}

#[test]
fn a_row_too_many_or_too_few() {
    let queue = queue();
    let done = |effects| format!("1 done -; 2 done - | {effects}");
    queue.accepts(&done("2 2; 4 1"));
    assert_eq!(queue.finds(&done("1 1; 2 2; 3 2")), ["Repeated 1 effects"]);
    assert_eq!(queue.finds(&done("1 1")), ["Missing 1 effects"]);
    let both = ["Repeated 1 effects", "Missing 1 effects"];
    assert_eq!(queue.finds(&done("1 1; 2 1")), both);
}

#[test]
fn a_job_left_claimed_or_waiting() {
    let queue = queue();
    assert_eq!(
        queue.finds("1 done -; 2 running x | 1 1; 2 2"),
        ["Claimed 1 jobs.locked_at jobs.state"]
    );
    assert_eq!(
        queue.finds("1 done -; 2 todo - | 1 1"),
        ["Changed 1 jobs.state", "Missing 1 effects"]
    );
}

#[test]
fn a_job_that_was_not_deleted_is_no_duplicate() {
    let queue = Program::new("jobs(task, locked_at:time): {}", "a -; a -; a -", &["a -"]);
    assert_eq!(queue.finds("a -; a -"), ["Left 1 jobs"]);
    assert_eq!(queue.finds("a -; a x"), ["Claimed 1 jobs"]);
}

#[test]
fn rows_are_counted_where_every_column_is_noise() {
    let references = ["1 u1 t; 2 u2 t", "1 u3 t; 2 u4 t"];
    let program = Program::new("sent(id:serial, token, at:time): {}", "", &references);
    program.accepts("2 u5 t; 3 u6 t");
    assert_eq!(program.finds("1 a t; 2 b t; 3 c t"), ["Repeated 1 sent"]);
    assert_eq!(program.finds("1 a t"), ["Missing 1 sent"]);
}

#[test]
fn a_repeated_entry_with_a_running_balance() {
    let program = Program::new("ledger(what, balance): {}", "", &["rent 90; food 80"]);
    assert_eq!(
        program.finds("rent 90; rent 80; food 70"),
        ["Repeated 1 ledger", "Changed 1 ledger.balance"]
    );
}

#[test]
fn values_that_have_changed_rows() {
    let program = Program::new("accounts(id:key, money): {}", "1 5; 2 5", &["1 3; 2 7"]);
    assert_eq!(program.finds("1 7; 2 3"), ["Changed 2 accounts.money"]);
    let program = Program::new("accounts(name, money): {}", "a 5; b 5", &["a 3; b 7"]);
    assert_eq!(program.finds("a 5; b 7"), ["Changed 1 accounts.money"]);
}

#[test]
fn a_json_path_beside_one_that_varies() {
    let references = [r#"1 {"run":"a","n":[1,2]}"#, r#"1 {"n":[1,2],"run":"b"}"#];
    let program = Program::new("docs(id:key, body): {}", "", &references);
    program.accepts(r#"1 {"run":"c","n":[1,2]}"#);
    assert_eq!(
        program.finds(r#"1 {"run":"c","n":[1,2,2]}"#),
        ["Changed 1 docs.body.n"]
    );
    assert_eq!(
        program.finds(r#"1 {"run":"c","n":[1,2],"x":0}"#),
        ["Changed 1 docs.body.x"]
    );
}

#[test]
fn more_rows_differ_than_are_read() {
    let rows = |count, value| String::from_iter((0..count).map(|id| format!("{id} {value};")));
    let program = Program::new("t(id:key, v): {}", "", &[&rows(1200, 1)]);
    assert_eq!(
        program.finds(&rows(1100, 2)),
        ["Missing 100 t", "Changed 1100 t"]
    );
}

#[test]
fn values_are_masked_unless_they_are_asked_for() {
    let program = Program::new("accounts(name:key, balance): {}", "", &["alice 90"]);
    let shown = |show_literals| {
        let comparison = program.compare("alice 80", &[], show_literals);
        let row = &comparison.differences[0].rows[0];
        format!("{}: {}; {}", row.row, row.found, row.expected)
    };
    assert_eq!(shown(true), "name = alice: balance = 80; balance = 90");
    assert_eq!(shown(false), "name = ?: balance = ? (lower); balance = ?");
}

#[test]
fn a_snapshot_that_is_cut_short_is_an_error() {
    let program = Program::new("t(a): {}", "", &["1; 2"]);
    let (after, folder) = super::snapshot("t(a): 1; 2; 2");
    std::fs::write(folder.path().join("t"), "1\n2\n").unwrap();
    let error = program.expected(&[]).compare(&after, false).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
}
