//! The driver's errors, in the server's words.

use std::error::Error as _;
use std::fmt::Write;

use anyhow::anyhow;
use tokio_postgres::Error;
use tokio_postgres::error::{ErrorPosition, Severity};

use crate::experiment::{Dsn, scrub};

pub fn is_lost_connection(error: &Error) -> bool {
    match error.as_db_error() {
        Some(said) => matches!(
            said.parsed_severity(),
            Some(Severity::Fatal | Severity::Panic)
        ),
        None => error.is_closed() || error.source().is_some_and(|it| it.is::<std::io::Error>()),
    }
}

/// `sql` is the text that was sent, to which a position in the error refers.
pub fn explain(error: &Error, sql: &str, dsn: &Dsn) -> anyhow::Error {
    let text = match (error.as_db_error(), error.source()) {
        (Some(said), _) => {
            let mut text = format!("Postgres said: {} ({})", said.message(), said.code().code());
            if let Some(ErrorPosition::Original(position)) = said.position() {
                let (line, column) = line_and_column(sql, *position);
                let _infallible = write!(text, ", at line {line}, column {column} of the SQL");
            }
            for more in [said.detail(), said.hint()].into_iter().flatten() {
                let _infallible = write!(text, "\n  {more}");
            }
            text
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    anyhow!("{}", scrub(&text, &dsn.secrets()))
}

/// Postgres counts characters, from 1.
fn line_and_column(sql: &str, position: u32) -> (usize, usize) {
    let before = sql.chars().take(position.saturating_sub(1) as usize);
    before.fold((1, 1), |(line, column), c| match c {
        '\n' => (line + 1, 1),
        _ => (line, column + 1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_counts_characters_and_not_bytes() {
        assert_eq!(line_and_column("oops", 1), (1, 1));
        assert_eq!(line_and_column("-- é\nselect oops", 13), (2, 8));
    }
}
