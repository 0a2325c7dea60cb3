//! Has one backend raise an error at its next statement or commit. `triggers.sql` says how.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::has_code;
use crate::observe::Session;
use crate::observe::database::literal;

/// While pgchaos waits for a table's lock, everybody else waits behind it.
const SHORT_LOCKS: &str = "set lock_timeout = '100ms'";
const PATIENCE: Duration = Duration::from_secs(5);
const BETWEEN_TRIES: Duration = Duration::from_millis(50);
const BETWEEN_LOOKS: Duration = Duration::from_millis(1);
const MOST_BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub struct Error {
    /// Of its advisory locks.
    pub key: i32,
    pub is_at_commit: bool,
    pub sqlstate: String,
    pub message: String,
}

/// The triggers in one database, and the session that holds their locks.
pub struct Triggers {
    pub session: Session,
    name: String,
}

/// A backend that is to raise an error. Until [`Self::release`] it waits, if it gets that far.
pub struct Armed<'a> {
    session: &'a Session,
    key: i32,
    pid: u32,
    activity: Vec<String>,
}

/// Fails with the privilege that the session lacks.
pub async fn require_privileges(session: &Session) -> Result<()> {
    const NEEDS: &str = "an error that the session survives is raised by triggers, so it needs";
    ensure!(
        !session.holds("pg_is_in_recovery()").await?,
        "{NEEDS} a primary, and the dsn leads to a standby"
    );
    ensure!(
        session
            .holds("has_database_privilege(current_database(), 'create')")
            .await?,
        "{NEEDS} the CREATE privilege on the database, which the dsn's role lacks"
    );
    let owns_any = "coalesce(bool_or(pg_has_role(relowner, 'usage')), true) from pg_class
        where relkind in ('r', 'p') and relnamespace::regnamespace::text !~ '^pg_|^information_schema$'";
    ensure!(
        session.holds(owns_any).await?,
        "{NEEDS} the privileges of the tables' owner, to add each TRIGGER and to drop it, and the dsn's role owns no table"
    );
    Ok(())
}

impl Triggers {
    /// Also gives each table that could not get its trigger, with the cause.
    pub async fn install(
        session: Session,
        name: &str,
        errors: &[Error],
    ) -> Result<(Self, Vec<(String, String)>)> {
        let row = |it: &Error| {
            let (code, message) = (
                literal(&it.sqlstate),
                literal(&it.message.replace('\0', "")),
            );
            format!("({}, {}, {code}, {message})", it.key, it.is_at_commit)
        };
        let any = |at_commit| errors.iter().any(|it| it.is_at_commit == at_commit);
        let sql = include_str!("triggers.sql")
            .replace("NAME", name)
            .replace("AT_COMMITS", &any(true).to_string())
            .replace("AT_STATEMENTS", &any(false).to_string())
            .replace("ERRORS", &Vec::from_iter(errors.iter().map(row)).join(", "));
        session.stay_writable().await?;
        session.run(&sql).await?;
        let tables = format!(
            "select it::regclass, format('select {name}.cover(%s)', it) from {name}.uncovered() it"
        );
        let failed = on_each_table(&session, &tables).await?;
        let name = name.into();
        Ok((Self { session, name }, failed))
    }

    pub async fn reconnected(&self) -> Result<Self> {
        let (dsn, name) = (&self.session.dsn, self.name.clone());
        let session = Session::open(dsn, &name).await?;
        session.stay_writable().await?;
        Ok(Self { session, name })
    }

    pub async fn arm(&self, error: &Error, pid: u32) -> Result<Armed<'_>> {
        let (session, key) = (&self.session, error.key);
        if !error.is_at_commit {
            // Any change to a schema has prepared statements planned again.
            let touch = format!("revoke create on schema {} from public", self.name);
            session.run(&touch).await?;
        }
        let activity = session.column(&activity_of(pid)).await?;
        let lock = format!("pg_try_advisory_lock({key}, {pid})");
        session.wait_until(&lock).await?;
        Ok(Armed {
            session,
            key,
            pid,
            activity,
        })
    }
}

impl Armed<'_> {
    /// False if the backend has finished its request, or has ended, without coming to a trigger.
    pub async fn is_reached(&self) -> Result<bool> {
        let (pid, mut pause) = (self.pid, BETWEEN_LOOKS);
        let waits = format!(
            "exists (select from pg_locks where locktype = 'advisory' and not granted
                     and pid = {pid} and classid = {})",
            self.key
        );
        let is_done = format!("{} and wait_event_type = 'Client'", activity_of(pid));
        loop {
            if self.session.holds(&waits).await? {
                return Ok(true);
            }
            let done = self.session.column(&is_done).await?;
            let has_ended = self.session.column(&activity_of(pid)).await?.is_empty();
            if has_ended || !done.is_empty() && done != self.activity {
                return Ok(false);
            }
            tokio::time::sleep(pause).await;
            pause = MOST_BETWEEN_LOOKS.min(pause * 2);
        }
    }

    pub async fn release(self) -> Result<()> {
        let unlock = format!("select pg_advisory_unlock({}, {})", self.key, self.pid);
        self.session.run(&unlock).await.map(drop)
    }
}

/// A value that changes when the backend takes up a request.
fn activity_of(pid: u32) -> String {
    format!("select concat(state_change, query_start) from pg_stat_activity where pid = {pid}")
}

pub(super) async fn remove(session: &Session, name: &str) -> Result<()> {
    let events = format!(
        "select format('drop event trigger if exists %I', evtname) from pg_event_trigger where evtname ~ '^{name}_'"
    );
    for statement in session.column(&events).await? {
        session.run(&statement).await?;
    }
    // The trigger's lock keeps out the planner, which would fail on statistics that vanish under it.
    let tables = format!(
        "select tgrelid::regclass, concat(format('drop trigger if exists {name} on %s;', tgrelid::regclass), (
           select string_agg(format('drop statistics if exists %s.%I;', stxnamespace::regnamespace, stxname), '')
           from pg_statistic_ext where stxrelid = tgrelid and stxname ~ '^{name}_'))
         from pg_trigger where tgname = '{name}' and tgconstraint = 0"
    );
    let schema = format!(
        "select 'its schema', 'lock table {name}.commits; drop schema {name} cascade'
         where to_regclass('{name}.commits') is not null"
    );
    for step in [tables, schema] {
        if let Some((table, cause)) = on_each_table(session, &step).await?.first() {
            anyhow::bail!("{table}: {cause}");
        }
    }
    Ok(())
}

/// `query` gives each table with its statements. One transaction for each holds one lock at a time,
/// and so cannot deadlock with anybody. Gives those that failed, with the cause.
async fn on_each_table(session: &Session, query: &str) -> Result<Vec<(String, String)>> {
    session.run(SHORT_LOCKS).await?;
    let (began, mut failed) = (Instant::now(), Vec::<(String, String)>::new());
    loop {
        let mut is_any_busy = false;
        for row in session.run(query).await? {
            let [table, statements] = &row[..] else {
                continue;
            };
            if failed.iter().any(|(known, _)| known == table) {
                continue;
            }
            let Err(error) = session.run(statements).await else {
                continue;
            };
            // A table that was dropped meanwhile is not in the next list.
            let may_pass = ["55P03", "40P01", "42P01", "3F000", "42601", "XX000"];
            match may_pass.iter().any(|it| has_code(&error, it)) && began.elapsed() < PATIENCE {
                true => is_any_busy = true,
                false => failed.push((table.clone(), format!("{error:#}"))),
            }
        }
        if !is_any_busy {
            return Ok(failed);
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
}
