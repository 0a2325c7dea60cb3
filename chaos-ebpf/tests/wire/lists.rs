//! `in (...)`, `array[...]` and `values (...)`.

use chaos_ebpf::wire::{CompileError, Matcher, Pattern, When, collapsed_forms, compile};

use crate::arbitrary::check_sql;
use crate::connection::{Connection, rule};
use crate::messages::*;

fn before(statement: &str) -> Matcher<'_> {
    rule(When::BeforeStatement, Some(Pattern::Statement(statement)))
}

#[test]
fn lists_collapse_whatever_they_hold_and_subqueries_stay() {
    for (sql, expected) in [
        (
            "a IN(1) or b not in ($1, $2)",
            "a in (...) or b not in (...)",
        ),
        ("a in ('x)'::uuid, null, true, -1 /* ) */)", "a in (...)"),
        ("a in ($1::timestamp with time zone)", "a in (...)"),
        ("(a, b) in ((1, 2), (3, 4)), (c)", "(a, b) in (...), (c)"),
        ("any(ARRAY[[1, 2], [3, 4]]), b[1]", "any (array[...]), b[?]"),
        (
            "insert into t (a, b) values (1, default), (f(2), (select 3)) returning (a), (b)",
            "insert into t (a, b) values (...) returning (a), (b)",
        ),
        (
            "from (values (1)), (values (2), (3))",
            "from (values (...)), (values (...))",
        ),
        (
            "a in (select b from t where c in (1, 2))",
            "a in (select b from t where c in (...))",
        ),
        ("a in ((select 1), 2)", "a in ((select ?), ?)"),
        ("a in (values (1), (2))", "a in (values (...))"),
        ("a in (table t)", "a in (table t)"),
        (
            "min(1, 2), \"in\"(1), array(select 1), position(a in b)",
            "min (?, ?), \"in\" (?), array (select ?), position (a in b)",
        ),
        (
            "prepare p (int) as values ($1)",
            "prepare p (int) as values (...)",
        ),
        ("prepare p array[a, b as c]", "prepare p array[a, b as c]"),
        ("a in (1, 2", "a in (?, ?"),
    ] {
        assert_eq!(collapsed_forms(sql)[0].text, expected);
        check_sql(sql);
    }
}

#[test]
fn a_collapsed_list_matches_any_length_and_one_spelled_out_only_its_own() {
    let mut connection = Connection::ready(&[
        before("delete from t where a IN ( ... )"),
        before("delete from t where a in (?, ?)"),
        before("insert into t values (...)"),
        before("insert into t values (?)"),
    ]);
    let long = format!("insert into t values {}(0)", "(1), ".repeat(5000));
    for (sql, expected) in [
        ("delete from t where a in (1)", 0b0001),
        ("delete from t where a in (1, 2)", 0b0011),
        ("delete from t where a in (1, 2, 3)", 0b0001),
        ("delete from t where b in (1, 2)", 0),
        ("delete from t where a in (1, 2) and b", 0),
        ("delete from t where a in (select 1)", 0),
        ("insert into t values (1)", 0b1100),
        (&long, 0b0100),
        ("insert into t values (1), (2) on conflict do nothing", 0),
        ("prepare p as insert into t values ($1), ($2)", 0),
        ("execute p (1, 2)", 0b0100),
    ] {
        assert_eq!(connection.send(&[query(sql)]).tripped, expected, "{sql}");
    }
}

#[test]
fn a_statement_that_collapses_only_some_lists_is_refused() {
    for statement in ["a in (...) and b in (?)", "values (...), (...)"] {
        let refusal = compile(&[before(statement)]).unwrap_err();
        assert_eq!(refusal, CompileError::MixedLists { rule: 0 });
    }
}

#[test]
fn any_row_of_tokens_has_a_collapsed_form_that_matches_it() {
    let tokens = "in values array select ( ( ) ) [ ] , , 1 true ... - ; prepare as \"in\" e'x'";
    let tokens: Vec<_> = tokens.split(' ').collect();
    for seed in 0..5000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let picked: Vec<_> = (0..16).map(|_| *random.choice(&tokens).unwrap()).collect();
        check_sql(&picked.join(" "));
    }
}
