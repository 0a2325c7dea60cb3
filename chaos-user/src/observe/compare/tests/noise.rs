//! What must not be found, though the references agree on it.

use super::Program;

#[test]
fn skipped_keys_and_all_that_refers_to_them() {
    let program = Program::new(
        "orders(id:key:serial, what): {}\ndeclared(parent>orders): {}\nnamed(order_id): {}
         unnamed(ticket_id): {}\ndocuments(body): {}\nmails(subject): {}",
        "",
        &[r#"1 a; 2 b | 1; 2 | 1; 2 | 1; 2 | {"orderId":1}; {"orderId":2} | no.1; no.2"#],
    );
    let shifted = r#"2 a; 3 b | 2; 3 | 2; 3 | 2; 3 | {"orderId":2}; {"orderId":3} | no.2; no.3"#;
    assert_eq!(program.accepts(shifted).notes.len(), 1);
    let unset = shifted.replacen("| 2; 3", "| 2; -", 1);
    assert_eq!(program.finds(&unset), ["Changed 1 declared.parent"]);
}

#[test]
fn a_counter_is_no_skipped_key() {
    let program = Program::new("log(id:serial): {}\nstats(n): {}", "| 0", &["1; 2 | 2"]);
    assert_eq!(program.finds("1; 3 | 3"), ["Changed 1 stats.n"]);
}

#[test]
fn an_id_that_the_setup_made_is_no_generated_key() {
    let tables = "tasks(id:key): {}\neffects(id:serial, task_id): {}\naudit(id:serial): {}";
    let program = Program::new(tables, "1; 2", &["1; 2 | 1 1; 2 2 | 1; 2"]);
    assert_eq!(program.finds("1; 2 | 1 1; 2 1 | 1; 2").len(), 2);
}

#[test]
fn an_agent_that_won_in_every_reference() {
    let program = Program::new("effects(task, note): {}", "", &["3 by:agent-1"]);
    program.accepts("3 by:agent-2");
    assert_eq!(program.finds("3 -"), ["Changed 1 effects.note"]);
    assert_eq!(program.finds("4 by:agent-1"), ["Changed 1 effects.task"]);
}

#[test]
fn columns_that_agree_only_one_by_one() {
    let references = ["1 a x; 2 b y", "2 a x; 1 b y"];
    let program = Program::new("done(turn, task, result): {}", "", &references);
    program.accepts("2 a x; 1 b y");
    assert_eq!(program.finds("1 a y; 2 b y").len(), 1);
    let noise = program.expected(&[]).noise();
    assert_eq!(
        noise,
        ["done.turn: the references give its values to different rows"]
    );
}

#[test]
fn attempts_and_an_earlier_error_are_notes() {
    let tables = "jobs(id:key, state, retry_count, last_error): {}";
    let program = Program::new(tables, "1 todo 0 -", &["1 done 0 -"]);
    let comparison = program.accepts("1 done 1 reset");
    assert_eq!(
        comparison.notes,
        ["bookkeeping differs from the references: `last_error`, `retry_count` of `jobs`"]
    );
    assert_eq!(comparison.failures, [""; 0]);
}

#[test]
fn a_restarted_workers_row_and_a_second_start_in_a_log() {
    let tables = "workers(id:serial, heartbeat:time): {}\njob_events(job, type): {}";
    let program = Program::new(tables, "", &["1 t; 2 t | 1 started; 1 done"]);
    let comparison = program.accepts("1 t; 2 t; 3 t | 1 started; 1 started; 1 done");
    assert_eq!(comparison.notes.len(), 2);
    assert_eq!(
        program.finds("1 t | 1 started; 1 done; 1 done"),
        ["Repeated 1 job_events"]
    );
}

#[test]
fn a_reference_that_went_with_a_restarted_workers_row() {
    let tables = "jobs(id:key, worker_id:cleared>workers, processed_by): {}";
    let program = Program::new(tables, "1 - -", &["1 1 agent-1"]);
    assert_eq!(program.accepts("1 - agent-1").notes.len(), 1);
    assert_eq!(program.finds("1 1 -"), ["Changed 1 jobs.processed_by"]);
}

#[test]
fn a_table_of_agents_is_told_by_its_values_too() {
    let boots = Program::new(
        "boots(who, started_at:time): {}",
        "",
        &["agent-1 t; agent-2 t"],
    );
    boots.accepts("agent-1 t; agent-2 t; agent-1 t");
    let staff = Program::new("workers(name): {}", "", &["ann; bob; cy"]);
    assert_eq!(staff.finds("ann; bob; cy; cy"), ["Repeated 1 workers"]);
}

#[test]
fn the_version_of_a_row_is_bookkeeping_and_that_of_the_schema_is_not() {
    let program = Program::new(
        "docs(id:key, body, version): {}\nmeta(version): {}",
        "",
        &["1 a 1 | 1"],
    );
    assert_eq!(program.finds("1 a 2 | 2"), ["Changed 1 meta.version"]);
}

#[test]
fn the_last_digits_of_a_float() {
    let program = Program::new("t(x:float): {}", "", &["0.30000000000000004"]);
    program.accepts("0.3");
    assert_eq!(program.finds("0.3000001"), ["Changed 1 t.x"]);
}

#[test]
fn json_keys_that_are_data() {
    let references = [r#"{"n":1,"a":1}"#, r#"{"n":1,"b":1}"#];
    let program = Program::new("t(doc): {}", "", &references);
    program.accepts(r#"{"n":1,"c":1}"#);
    assert_eq!(program.finds(r#"{"n":2,"c":1}"#), ["Changed 1 t.doc.n"]);
}

#[test]
fn a_new_key_in_an_object_that_holds_only_noise() {
    let doc = |seen: &str, more: &str| format!(r#"{{"n":1,"seen":{{{seen}}}{more}}}"#);
    let references = [r#""a":{"v":1},"b":2"#, r#""a":{"v":3},"b":4"#].map(|it| doc(it, ""));
    let program = Program::new("t(doc): {}", "", &[&references[0], &references[1]]);
    program.accepts(&doc(r#""a":{"v":5},"b":6,"resumed":{"v":7}"#, ""));
    let beside = doc(r#""a":{"v":5},"b":6"#, r#","seen_twice":true"#);
    assert_eq!(program.finds(&beside), ["Changed 1 t.doc.seen_twice"]);
}

#[test]
fn a_table_whose_count_varies_is_left_out_and_listed() {
    let program = Program::new("polls(n): {}\nstill(at:time): t", "", &["1", "1; 1"]);
    let comparison = program.accepts("1; 1; 1; 1");
    assert_eq!(
        (comparison.written, comparison.varying),
        (1, vec!["polls".into()])
    );
    let expected = program.expected(&["still.at".into(), "stil".into()]);
    assert_eq!(
        expected.noise(),
        ["polls: its number of rows differs among the references"]
    );
    assert!(expected.varies_in_count("public.polls") && !expected.varies_in_count("still"));
    assert_eq!(expected.unmatched_ignores(), ["stil"]);
}
