//! The lexer: what is a commit, and what is one statement.

use chaos_ebpf::wire::{Flags, normal_forms};

use crate::connection::Connection;
use crate::messages::query;

fn would_commit(sql: &str) -> bool {
    Connection::ready(&[])
        .send(&[query(sql)])
        .flags
        .has(Flags::WOULD_COMMIT)
}

#[test]
fn these_commit() {
    for sql in [
        "COMMIT",
        "end;",
        "/* a /* nested */ b */ -- c\n\tCommit/**/work",
        "begin; select '\\'; commit",
        "begin; select E'\\\\'; commit",
        "begin; select $a$ $$ $a$, a$b$, $1; commit",
        "begin; select 1 as \"'\"; commit",
        "begin; select 2--1\n; end",
        "merge into t using s on true when matched then delete",
        "with a as (select 1) update t set id = 1",
        "delete from t; select 1",
    ] {
        assert!(would_commit(sql), "{sql}");
    }
}

#[test]
fn these_do_not() {
    for sql in [
        "select '; commit'",
        "select 'it''s; commit'",
        "select e'\\'; commit; '",
        "select e'a''\\'; commit; '",
        "select 1 as \"a\"\"; commit\"",
        "select $$; commit; $$",
        "select $a$ $b$; commit; $b$ $A$; commit; $a$",
        "select $a$a$; commit; $a$",
        "select 1 -- ; commit",
        "select 1 /* /* */ ; commit */",
        "select 1 /*/ ; commit */",
        "select commit from t",
        "select case when true then 1 end",
        "committed",
        "begin; do $$ begin commit; end $$",
        "begin; delete from t",
        "start transaction; delete from t; rollback and chain; delete from t",
        "with a as (select 1) select * from a for update",
        "with update as (select 1), delete as (select 2) select 1",
        "(select 1) for update",
        "",
    ] {
        assert!(!would_commit(sql), "{sql}");
    }
}

#[test]
fn the_normal_form_sets_literals_case_and_spacing_aside() {
    for (sql, expected) in [
        (
            "UPDATE  t\nSET a=a + -15, b = 'x' WHERE id=$1;",
            "update t set a = a + ?, b = ? where id = ?",
        ),
        (
            "select 1.5e-3, .5, 0x1F, 1_000, TRUE, x'ff', E'\\'', $q$a$q$",
            "select ?, ?, ?, ?, ?, ?, ?, ?",
        ),
        (
            "select a-1, a - 1, (a)-1, -1",
            "select a - ?, a - ?, (a) - ?, ?",
        ),
        (
            "select t . \"Big \"\"A\"\"\" /* why */ from s.t1 -- so",
            "select t.\"Big \"\"A\"\"\" from s.t1",
        ),
        (
            "select count( * ), a :: int [ ], b->>'k', c<=d/2",
            "select count (*), a::int[], b ->> ?, c <= d / ?",
        ),
        (
            "select é from t where x is null",
            "select é from t where x is null",
        ),
    ] {
        let forms = normal_forms(sql);
        assert_eq!(
            forms.iter().map(|form| &form.text).collect::<Vec<_>>(),
            [expected]
        );
        assert_eq!(normal_forms(expected), forms);
    }
}

#[test]
fn empty_statements_have_no_normal_form() {
    let texts: Vec<_> = normal_forms("; a; /* b */; c (d; e);")
        .into_iter()
        .map(|form| form.text)
        .collect();
    assert_eq!(texts, ["a", "c (d; e)"]);
}
