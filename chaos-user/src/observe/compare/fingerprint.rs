//! Digests that the server works out, by which to tell when the data has come to rest.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::ExpectedData;
use super::catalog::{self, Column, ColumnKind, Table, quoted};
use super::ignore::Ignore;
use super::names::{self, ATTEMPTS, Role, Words};
use super::rules::{Mode, Noise, Rule, TableRules, is_within};
use super::scan::Field;
use super::values::hash;
use crate::observe::database::{Database, Reading};

const LIMIT: Duration = Duration::from_secs(60);
/// Far below `deadlock_timeout`, so that no agent's DDL is ever the victim of a deadlock with us.
const LOCK_LIMIT: &str = "set local lock_timeout = '50ms'";
const DUE: &str = "run_at run_after scheduled_at start_after execute_after available_at not_before \
    retry_at retry_after next_retry_at next_attempt_at next_run_at visible_at vt";
const SOON: &str = "8 s";
const SCHEMA_KEY: &str = "(the schema)";
const SCHEMA: &str = "select concat_ws(' ',
  (select sum(hashtext(relname)) from pg_class where oid >= 16384 and relpersistence <> 't' and relkind in ('r', 'p', 'v', 'm', 'S')),
  (select count(*) || ' ' || count(*) filter (where indisvalid) from pg_index join pg_class c on c.oid = indrelid where c.oid >= 16384 and relpersistence <> 't' and relkind <> 't'),
  (select count(*) from pg_proc where oid >= 16384), (select count(*) from pg_enum),
  (select count(*) from pg_trigger), (select count(*) from pg_constraint where contype in ('c', 'f') and convalidated))";

/// A digest of each table and of the schema, without timestamps, `ignore`, and what `expected` knows
/// to be noise. While DDL holds or moves a table, no two answers are alike.
pub async fn fingerprint(
    database: &Database,
    ignore: &[String],
    expected: Option<&ExpectedData>,
) -> Result<BTreeMap<String, u64>> {
    let settings = format!("{}; {LOCK_LIMIT}", catalog::SETTINGS);
    let reading = Reading::begin(database, LIMIT, &settings).await?;
    let digests = read(&reading, &Ignore::new(ignore), expected).await;
    // A lock, or a table, a column or a schema that went between two queries.
    let is_of_ddl = |error: &anyhow::Error| {
        let (text, codes) = (error.to_string(), ["55P03", "42P01", "42703", "3F000"]);
        codes.iter().any(|code| text.contains(&format!("({code})")))
    };
    let digests = match digests {
        Err(error) if is_of_ddl(&error) => [(SCHEMA_KEY.into(), fastrand::u64(..))].into(),
        other => other?,
    };
    reading.end().await?;
    Ok(digests)
}

async fn read(
    reading: &Reading<'_>,
    ignore: &Ignore,
    expected: Option<&ExpectedData>,
) -> Result<BTreeMap<String, u64>> {
    let tables: Vec<Table> = catalog::read(reading, catalog::TABLES).await?;
    let (mut names, mut queries) = (vec![SCHEMA_KEY.to_owned()], vec![SCHEMA.to_owned()]);
    for table in tables.iter().filter(|it| !ignore.has_table(&it.name)) {
        let rules = expected.and_then(|it| it.rules(&table.name));
        let role = rules.map_or_else(|| names::role(table), |it| it.role);
        if rules.is_some_and(|it| it.varies) || role == Role::Agents {
            continue;
        }
        let terms = (table.columns.iter()).filter_map(|it| term(table, it, rules, ignore));
        names.push(table.name.to_string());
        queries.push(format!(
            "select concat(count(*), ' ', sum(hashtextextended(row({})::text, 0)){}) from {}",
            terms.collect::<Vec<_>>().join(", "),
            awaited_retry(table).unwrap_or_default(),
            table.source()
        ));
    }
    let digests = reading.texts(&queries.join(";\n")).await?;
    Ok(names.into_iter().zip(digests.iter().map(hash)).collect())
}

/// A term that is new at each look while a row is due to be tried again shortly. The retry is where
/// a duplicate comes from, so the data is not at rest before it.
fn awaited_retry(table: &Table) -> Option<String> {
    let columns = || table.columns.iter().map(|it| (Words::of(&it.name), it));
    let (_, due) = columns().find(|(words, it)| it.kind == ColumnKind::Time && words.is(DUE))?;
    let (_, attempts) = columns().find(|(words, it)| {
        it.kind == ColumnKind::Other && words.has(ATTEMPTS) && !words.has("max limit delay")
    })?;
    // As text, since either may be of a type that cannot be compared so.
    let (due, attempts) = (quoted(&due.name), quoted(&attempts.name));
    Some(format!(
        ", max(now()) filter (where {due}::text between now()::text \
         and (now() + interval '{SOON}')::text and {attempts}::text <> '0')"
    ))
}

/// What of a column goes into the digest.
fn term(
    table: &Table,
    column: &Column,
    rules: Option<&TableRules>,
    ignore: &Ignore,
) -> Option<String> {
    let name = column.name.clone();
    let field = Field { name, column };
    let by_name = Rule::by_name(&table.name, &field);
    let learned = rules.and_then(|it| it.fields.get(&column.name));
    let rule = learned.unwrap_or(&by_name);
    let mut paths = rules.iter().flat_map(|it| &it.fields);
    let has_noise = ignore.reaches_into(&table.name, &column.name)
        || paths.any(|(name, rule)| is_within(name, &column.name) && rule.noise.is_some())
        || rule.noise == Some(Noise::Time)
        // Until the references are known, only its name gives away a time that is kept as a number.
        || learned.is_none() && Words::of(&column.name).ends_with("at on time timestamp ts epoch ms");
    match rule.mode {
        _ if ignore.has_field(&table.name, &column.name) => None,
        Mode::Skipped | Mode::Bookkeeping => None,
        Mode::Value | Mode::Key { .. } if !has_noise => Some(quoted(&column.name)),
        _ => Some(format!("{} is null", quoted(&column.name))),
    }
}
