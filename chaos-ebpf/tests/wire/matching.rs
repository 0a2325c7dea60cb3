//! `sql`, `statement` and `min_rows`, and the names that lead to a statement.

use chaos_ebpf::wire::{
    CompileError, Flags, MAX_STATES, Matcher, Pattern, TEXT_BYTES, When, compile,
};

use crate::connection::{Connection, rule};
use crate::messages::*;

fn before(sql: &str) -> Matcher<'_> {
    rule(When::BeforeStatement, Some(Pattern::Sql(sql)))
}

#[test]
fn sql_agrees_with_a_plain_search_for_32_overlapping_rules() {
    let fold = |text: &str| {
        let mut letters: Vec<_> = text.to_lowercase().replace('\n', " ").chars().collect();
        letters.dedup_by(|a, b| (*a, *b) == (' ', ' '));
        String::from_iter(letters)
    };
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = |len| {
            String::from_iter(
                (0..len).map(|_| random.choice(['a', 'b', 'A', 'B', ' ', '\n']).unwrap()),
            )
        };
        let patterns: Vec<_> = (0..32)
            .map(|rule| text(rule % 3) + "a" + &text(rule % 5))
            .collect();
        let mut connection =
            Connection::ready(&Vec::from_iter(patterns.iter().map(|sql| before(sql))));
        let sql = format!("x{}", text(30));
        let expected =
            (0..32).map(|rule| u32::from(fold(&sql).contains(&fold(&patterns[rule]))) << rule);
        assert_eq!(
            connection.send(&[query(&sql)]).tripped,
            expected.sum(),
            "seed {seed}"
        );
    }
}

#[test]
fn sql_stays_within_one_statement_and_out_of_parameters() {
    let mut connection =
        Connection::ready(&[before("a; select"), before("needle"), before("commit;")]);
    assert_eq!(connection.send(&[query("select a; select b")]).tripped, 0);
    assert_eq!(
        connection
            .send(&[parse("", "select $1"), bind("", "", b"needle"), execute("")])
            .tripped,
        0
    );
    assert_eq!(
        connection
            .send(&[parse("", "select 1; /* needle */"), run("")])
            .tripped,
        0b010
    );
    assert_eq!(connection.send(&[query("COMMIT;")]).tripped, 0b100);
}

#[test]
fn a_long_statement_matches_at_its_end_and_trips_with_its_last_byte() {
    let sql = format!("select {} from needle", "a, ".repeat(30_000));
    let whole = rule(When::BeforeStatement, Some(Pattern::Statement(&sql)));
    let mut connection = Connection::ready(&[before("from needle"), whole]);
    let message = query(&sql);
    let trips: Vec<_> = message
        .chunks(1448)
        .map(|part| connection.feed(true, part).tripped)
        .collect();
    assert_eq!(
        trips.iter().position(|rules| *rules != 0),
        Some(trips.len() - 1)
    );
    assert_eq!(trips.last(), Some(&0b11));
    assert_eq!(connection.text(0), sql[..TEXT_BYTES]);
}

#[test]
fn statement_matches_no_statement_that_merely_contains_it() {
    let whole = rule(
        When::BeforeStatement,
        Some(Pattern::Statement("delete from t where a = 1")),
    );
    let mut connection = Connection::ready(&[whole]);
    assert_eq!(
        connection
            .send(&[query("select 1; DELETE FROM t WHERE a='b'")])
            .tripped,
        1
    );
    for other in [
        "delete from t where a = 1 and b",
        "explain delete from t where a = 1",
        "delete from t2 where a = 1",
    ] {
        assert_eq!(connection.send(&[query(other)]).tripped, 0, "{other}");
    }
}

#[test]
fn each_rule_keeps_the_text_of_its_own_statement() {
    let mut connection = Connection::ready(&[
        before("one"),
        before("two"),
        rule(When::BeforeStatement, None),
    ]);
    connection.send(&[query("select 0; select one;\n select two; select one, two")]);
    assert_eq!(
        [0, 1, 2].map(|rule| connection.text(rule)),
        ["select one", "select two", "select 0"]
    );
}

#[test]
fn a_portal_keeps_the_statement_that_it_was_bound_to() {
    let mut connection = Connection::ready(&[before("one"), before("two")]);
    let prepared = [
        parse("a", "select one"),
        bind("a", "a", b""),
        close(b'S', "a"),
        parse("a", "select two"),
    ];
    assert_eq!(connection.send(&prepared).tripped, 0);
    assert_eq!(connection.send(&[execute("a")]).tripped, 0b01);
    assert_eq!(connection.send(&[run("a")]).tripped, 0b10);
    let closed = connection.send(&[close(b'P', "a"), execute("a")]);
    assert_eq!((closed.tripped, closed.flags), (0, Flags::BLIND));
}

#[test]
fn names_differ_in_their_first_63_bytes_only() {
    let name = |len: usize, last: &str| "n".repeat(len) + last;
    let mut connection = Connection::ready(&[before("one")]);
    connection.send(&[
        parse(&name(62, "a"), "select one"),
        parse(&name(62, "b"), "select two"),
    ]);
    assert_eq!(connection.send(&[run(&name(62, "az"))]).tripped, 1);
    assert_eq!(connection.send(&[run(&name(62, "b"))]).tripped, 0);
}

#[test]
fn min_rows_reads_the_matching_statements_own_count() {
    let counted = |when| Matcher {
        min_rows: Some(10),
        ..rule(when, Some(Pattern::Sql("claim")))
    };
    let mut connection =
        Connection::ready(&[counted(When::AfterStatement), counted(When::AfterCommit)]);
    for (tag, expected) in [
        ("UPDATE 9", 0),
        ("UPDATE 10", 0b11),
        ("INSERT 0 10", 0b11),
        ("INSERT 77 1", 0),
        ("CALL", 0),
    ] {
        connection.send(&[query("claim; other")]);
        let outcome = connection.receive(&[complete(tag), complete("UPDATE 50"), ready(b'I')]);
        assert_eq!(outcome.tripped, expected, "{tag}");
    }
    for (rows, expected) in [(9, 0), (10, 0b11)] {
        connection.send(&[parse("", "claim"), run(""), sync()]);
        let suspended = [row(b"").repeat(rows), message(b's', b""), ready(b'I')];
        assert_eq!(connection.receive(&suspended).tripped, expected);
    }
}

#[test]
fn compile_refuses_what_cannot_work() {
    let error = |matchers: &[Matcher]| compile(matchers).err();
    let long = "a".repeat(MAX_STATES - 1);
    let statement = |sql| rule(When::Idle, Some(Pattern::Statement(sql)));
    assert_eq!(error(&[before(&long)]), None);
    assert_eq!(
        error(&[before(&long), before("b")]),
        Some(CompileError::SqlTooLong { rule: 1 })
    );
    assert_eq!(
        error(&[Matcher::default(); 33]),
        Some(CompileError::TooManyRules { count: 33 })
    );
    assert_eq!(
        error(&[before(" \n")]),
        Some(CompileError::BlankSql { rule: 0 })
    );
    assert_eq!(
        error(&[statement("a; b")]),
        Some(CompileError::NotOneStatement { rule: 0, count: 2 })
    );
    assert_eq!(
        error(&[statement("-- a")]),
        Some(CompileError::NotOneStatement { rule: 0, count: 0 })
    );
    let at_connect = Matcher {
        when: Some(When::Cancel),
        ..before("a")
    };
    assert_eq!(
        error(&[at_connect]),
        Some(CompileError::NoStatementAtMoment { rule: 0 })
    );
    let counted = Matcher {
        min_rows: Some(1),
        ..before("a")
    };
    assert_eq!(
        error(&[counted]),
        Some(CompileError::RowsBeforeReply { rule: 0 })
    );
}
