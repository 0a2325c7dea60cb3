//! Turns the rules' triggers into the tables that the parser reads.

use super::alloc::vec::Vec;
use core::fmt;

use bytemuck::Zeroable;

use super::automaton::Trie;
use super::{collapsed_forms, normal_forms};
use crate::wire::sql::is_space;
use crate::wire::{MAX_MATCHERS, MAX_STATES, State, Tables, When};

const COLLAPSED_LISTS: [&str; 3] = ["in (...)", "array[...]", "values (...)"];

#[derive(Clone, Copy, Debug)]
pub enum Pattern<'a> {
    /// A substring of one statement, its comments and literals included. Blind to the case of
    /// ASCII letters, and to runs of white space.
    Sql(&'a str),
    /// A whole statement, compared in its [normal form](normal_forms), and in its
    /// [collapsed form](collapsed_forms).
    Statement(&'a str),
}

/// One rule's trigger. The default is that of a rule that the framing never trips.
#[derive(Clone, Copy, Debug, Default)]
pub struct Matcher<'a> {
    pub when: Option<When>,
    pub pattern: Option<Pattern<'a>>,
    pub min_rows: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub tables: Tables,
    /// At most [`MAX_STATES`].
    pub states: Vec<State>,
}

/// `rule` is the index of the matcher at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompileError {
    TooManyRules { count: usize },
    BlankSql { rule: usize },
    SqlTooLong { rule: usize },
    NotOneStatement { rule: usize, count: usize },
    MixedLists { rule: usize },
    NoStatementAtMoment { rule: usize },
    RowsBeforeReply { rule: usize },
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooManyRules { count } => {
                write!(f, "there are {count} rules, and at most {MAX_MATCHERS} fit")
            }
            Self::BlankSql { .. } => {
                write!(f, "`sql` is blank; leave it out to match every statement")
            }
            Self::SqlTooLong { .. } => write!(
                f,
                "all `sql` texts together may have {} bytes; use a shorter part, or `statement`, which has no limit",
                MAX_STATES - 1
            ),
            Self::NotOneStatement { count, .. } => {
                write!(f, "`statement` must hold one statement, but holds {count}")
            }
            Self::MixedLists { .. } => write!(
                f,
                "`statement` has `...` in only some of its lists, and so matches nothing; write each as `in (...)`, `array[...]` or `values (...)`, or spell each out"
            ),
            Self::NoStatementAtMoment { .. } => write!(
                f,
                "this trigger involves no statement, so it takes no `sql` or `statement`"
            ),
            Self::RowsBeforeReply { .. } => write!(
                f,
                "`min_rows` reads the reply, and this trigger lands before it"
            ),
        }
    }
}

impl core::error::Error for CompileError {}

/// Matcher `i` becomes bit `i` of every set of rules.
pub fn compile(matchers: &[Matcher]) -> Result<Compiled, CompileError> {
    if matchers.len() > MAX_MATCHERS {
        return Err(CompileError::TooManyRules {
            count: matchers.len(),
        });
    }
    let (mut tables, mut trie) = (Tables::zeroed(), Trie::new());
    for (rule, matcher) in matchers.iter().enumerate() {
        let Some(when) = matcher.when else { continue };
        let bit = 1 << rule;
        tables.waiting[when as usize] |= bit;
        match matcher.pattern {
            None => {
                tables.unselective |= bit;
                if when >= When::BeforeStatement {
                    tables.want_every_text |= bit;
                }
            }
            Some(_) if when < When::BeforeStatement => {
                return Err(CompileError::NoStatementAtMoment { rule });
            }
            Some(Pattern::Sql(sql)) => {
                if sql.bytes().all(is_space) {
                    return Err(CompileError::BlankSql { rule });
                }
                if !trie.insert(sql, rule) {
                    return Err(CompileError::SqlTooLong { rule });
                }
                tables.with_sql |= bit;
            }
            Some(Pattern::Statement(sql)) => {
                let forms = normal_forms(sql);
                let [form] = &forms[..] else {
                    return Err(CompileError::NotOneStatement {
                        rule,
                        count: forms.len(),
                    });
                };
                let has_ellipsis = COLLAPSED_LISTS.iter().any(|list| form.text.contains(list));
                if has_ellipsis && collapsed_forms(sql) != forms {
                    return Err(CompileError::MixedLists { rule });
                }
                tables.hashes[rule] = form.hash;
                tables.with_statement |= bit;
            }
        }
        if let Some(rows) = matcher.min_rows {
            if when < When::AfterStatement {
                return Err(CompileError::RowsBeforeReply { rule });
            }
            tables.min_rows[rule] = rows;
            tables.with_min_rows |= bit;
        }
    }
    Ok(Compiled {
        tables,
        states: trie.into_automaton(),
    })
}
