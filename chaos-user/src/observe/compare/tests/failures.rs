//! What a failure that the data records excuses, and what it does not.

use super::Program;

fn queue() -> Program {
    Program::new(
        "jobs(id:key:serial, status, error): {}\neffects(task_id): {}",
        "1 todo -; 2 todo -",
        &["1 done -; 2 done - | 1; 2"],
    )
}

#[test]
fn a_failed_job_excuses_its_missing_effect() {
    let comparison = queue().accepts("1 done -; 2 failed reset | 1");
    assert_eq!(comparison.failures, ["`jobs` records a failure in 1 row"]);
    assert!(comparison.differences[0].is_excused);
}

#[test]
fn it_excuses_no_duplicate_and_no_other_job() {
    let queue = queue();
    assert_eq!(
        queue.finds("1 done -; 2 failed x | 1; 2; 2"),
        ["Repeated 1 effects"]
    );
    assert_eq!(queue.finds("1 done -; 2 failed x |"), ["Missing 1 effects"]);
    assert_eq!(
        queue.finds("1 doing -; 2 failed x | 1"),
        ["Claimed 1 jobs.status"]
    );
}

#[test]
fn an_error_that_was_overcome_excuses_nothing() {
    assert_eq!(
        queue().finds("1 done -; 2 done reset | 1"),
        ["Missing 1 effects"]
    );
    let program = Program::new(
        "payments(what, status): {}\nmails(to): {}",
        "",
        &["a ok | b"],
    );
    assert_eq!(program.finds("a failed; a ok |"), ["Missing 1 mails"]);
}

#[test]
fn a_job_that_stays_with_its_error_or_moves_to_the_dead_letters() {
    let tables = "jobs(id:key, last_error): {}\ndead_letters(job_id): {}\neffects(n): {}";
    let program = Program::new(tables, "1 -", &["| | 1"]);
    program.accepts("1 reset");
    program.accepts("| 1");
    assert_eq!(program.finds("1 -"), ["Left 1 jobs", "Missing 1 effects"]);
}

#[test]
fn a_failure_that_the_references_have_too_excuses_nothing() {
    let tables = "jobs(id:key, status): {}\neffects(n): {}";
    let program = Program::new(tables, "", &["1 failed; 2 done | 2"]);
    assert_eq!(program.finds("1 failed; 2 done"), ["Missing 1 effects"]);
}

#[test]
fn a_failure_counts_in_a_table_whose_count_varies() {
    let tables = "jobs(status): {}\neffects(n): {}";
    let program = Program::new(tables, "", &["done | 1", "done; done | 1"]);
    program.accepts("failed");
    assert_eq!(program.finds("done"), ["Missing 1 effects"]);
}

#[test]
fn a_retry_that_is_a_message_of_its_own_records_a_failure() {
    let [first, retry] = [0, 1].map(|it| format!(r#"{{"task":7,"headers":{{"retries":{it}}}}}"#));
    let (start, end) = (format!("1 {first}"), format!("1 {first} | 7"));
    let tables = "messages(id:key:serial, payload): {}\neffects(task): {}";
    let program = Program::new(tables, &start, &[&end]);
    let retried = program.accepts(&format!("{start}; 2 {retry} | 7"));
    assert_eq!(retried.failures.len(), 1);
    let twice = format!("{start}; 2 {retry} | 7; 7");
    assert_eq!(program.finds(&twice), ["Repeated 1 effects"]);
    assert_eq!(program.finds(&format!("{start}; 2 {first} | 7")).len(), 1);
}
