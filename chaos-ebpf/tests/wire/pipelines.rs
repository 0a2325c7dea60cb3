//! Thousands of executions sent before the first is answered.

use chaos_ebpf::wire::{Flags, Pattern, When};

use crate::connection::{Connection, every_moment};
use crate::messages::*;

const DEPTH: usize = 5000;

fn prepared() -> Connection {
    let mut connection = Connection::ready(&every_moment(Some(Pattern::Sql("wanted"))));
    connection.send(&[
        parse("wanted", "delete from wanted"),
        parse("other", "delete from other"),
    ]);
    connection
}

fn name(wanted: bool) -> &'static str {
    if wanted { "wanted" } else { "other" }
}

#[test]
fn each_answer_finds_its_statement_however_far_the_requests_are_ahead() {
    let mut random = fastrand::Rng::with_seed(1);
    let plan: Vec<_> = (0..DEPTH).map(|_| random.bool()).collect();
    let (mut connection, mut sent, mut answered) = (prepared(), 0, 0);
    while answered < DEPTH {
        for wanted in plan.iter().skip(sent).take(random.usize(..200)) {
            connection.send(&[run(name(*wanted))]);
            sent += 1;
        }
        for wanted in plan[answered..sent].iter().take(random.usize(..200)) {
            let outcome = connection.receive(&[complete("DELETE 1")]);
            assert_eq!(
                (trips(outcome, When::AfterStatement), outcome.flags),
                (*wanted, Flags(0))
            );
            answered += 1;
        }
    }
    assert!(trips(connection.send(&[sync()]), When::BeforeCommit));
    assert!(trips(connection.receive(&[ready(b'I')]), When::AfterCommit));
}

#[test]
fn each_batch_of_a_pipeline_commits_for_itself_and_only_the_last_leaves_it_idle() {
    let mut connection = prepared();
    for index in 0..DEPTH {
        let outcome = connection.send(&[run(name(index % 3 == 0)), sync()]);
        assert_eq!(trips(outcome, When::BeforeCommit), index % 3 == 0);
    }
    for index in 0..DEPTH {
        let outcome = connection.receive(&[complete("DELETE 1"), ready(b'I')]);
        assert_eq!(trips(outcome, When::AfterCommit), index % 3 == 0);
        assert_eq!(trips(outcome, When::Idle), index == DEPTH - 1);
        assert_eq!(connection.session.is_idle(), index == DEPTH - 1);
    }
}

#[test]
fn an_error_discards_the_rest_of_a_deep_batch() {
    let mut connection = prepared();
    connection.send(&[
        [run("other"), run("wanted")].concat().repeat(DEPTH),
        sync(),
        run("other"),
        run("wanted"),
    ]);
    connection.receive(&[message(b'E', b"\0"), ready(b'I')]);
    assert!(!trips(
        connection.receive(&[complete("DELETE 1")]),
        When::AfterStatement
    ));
    assert!(trips(
        connection.receive(&[complete("DELETE 1")]),
        When::AfterStatement
    ));
}

#[test]
fn one_statement_run_many_times_needs_no_room_in_the_store() {
    let mut connection = prepared();
    connection.send(&[run("wanted").repeat(DEPTH)]);
    connection.store.evict();
    assert!((0..DEPTH).all(|_| trips(
        connection.receive(&[complete("DELETE 1")]),
        When::AfterStatement
    )));
}

#[test]
fn a_full_store_is_reported_and_blames_no_other_statement() {
    let mut connection = prepared();
    connection.send(&[[run("wanted"), run("other")].concat().repeat(100)]);
    connection.store.evict();
    let outcomes: Vec<_> = (0..200)
        .map(|_| connection.receive(&[complete("DELETE 1")]))
        .collect();
    assert!(
        outcomes
            .iter()
            .any(|outcome| outcome.flags.has(Flags::LOST))
    );
    assert!(
        !outcomes
            .iter()
            .skip(1)
            .step_by(2)
            .any(|outcome| trips(*outcome, When::AfterStatement))
    );
}
