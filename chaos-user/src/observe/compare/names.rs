//! What the name of a table or a field says about it, in the words that real schemas use.

use super::catalog::{Table, TableName};

/// The words of a name, in lower case: `lastError` and `last_error` have the same.
pub struct Words(Vec<String>);

impl Words {
    pub fn of(name: &str) -> Self {
        let (mut words, mut before) = (vec![String::new()], ' ');
        for c in name.chars() {
            if !c.is_alphanumeric() || c.is_uppercase() && before.is_lowercase() {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut().filter(|_| c.is_alphanumeric()) {
                word.extend(c.to_lowercase());
            }
            before = c;
        }
        words.retain(|word| !word.is_empty());
        Self(words)
    }

    /// Of a column, or of the last key of a JSON path.
    pub fn of_field(field: &str) -> Self {
        Self::of(field.rsplit('.').next().unwrap_or(field))
    }

    /// `list` has spaces between its entries, and `_` between the words of one. Plurals match.
    pub fn has(&self, list: &str) -> bool {
        (1..=self.0.len()).any(|end| ends_with(&self.0[..end], list))
    }

    pub fn ends_with(&self, list: &str) -> bool {
        ends_with(&self.0, list)
    }

    pub fn is(&self, list: &str) -> bool {
        let mut entries = list.split(' ');
        entries.any(|entry| entry.split('_').count() == self.0.len() && self.ends_with(entry))
    }

    /// The `job` of `parent_job_id`, and of `job`.
    pub fn subject(&self) -> Option<&str> {
        let end = self.0.len() - usize::from(self.ends_with(ID));
        self.0[..end].last().map(String::as_str)
    }
}

fn ends_with(words: &[String], list: &str) -> bool {
    list.split(' ').any(|entry| {
        let mut words = words.iter().rev();
        (entry.rsplit('_')).all(|part| words.next().is_some_and(|word| is_form_of(word, part)))
    })
}

fn is_form_of(word: &str, singular: &str) -> bool {
    matches!(word.strip_prefix(singular), Some("" | "s" | "es"))
        || (singular.strip_suffix('y')).is_some_and(|it| word.strip_prefix(it) == Some("ies"))
}

pub const ID: &str = "id pk fk";
pub const JOB: &str = "job task workflow message queue";
pub const STATE: &str = "status state phase stage outcome";
pub const ERROR: &str = "error err exception traceback backtrace stacktrace failure";
pub const ATTEMPTS: &str = "attempt retry retried try recovery restart redelivery read_ct \
    receive_count delivery_count dequeue_count claim_count fail_count failed_count";
pub const LOCK: &str = "lock locked lease leased claim claimed reserved lockedby lockgranted";
const HEARTBEAT: &str = "heartbeat last_seen seen_at last_ping keepalive";
const MIGRATIONS: &str = "migration changelog databasechangelog schema version";

/// Whether a field counts or times the work, and is no result of it.
pub fn is_bookkeeping(table: &TableName, field: &str) -> bool {
    let (whole, last) = (Words::of(field), Words::of_field(field));
    let is_of_migrations = Words::of(&table.name).has(MIGRATIONS);
    whole.has(ERROR)
        || last.has(ATTEMPTS)
        || last.has(HEARTBEAT)
        || last.has("elapsed took latency execution_time duration_ms runtime_ms fencing")
        || last.is("updated_at updated_on modified_at run_at next_run_at scheduled_at available_at")
        || last.ends_with("lock_version row_version lease_epoch lease_version")
        || last.has("polled monitor monitored maintain maintained vacuumed")
        || last.is("last_checked_at last_checked last_run_at last_run last_active_at")
        // pg-boss keeps gauges there, and the times of its rounds.
        || table.schema == "pgboss" && matches!(table.name.as_str(), "queue" | "version")
        // Which run of the tool applied a migration.
        || is_of_migrations && last.is("batch deployment_id group_id duration")
}

/// Whether a field is the header by which a message says that it retries another, as Celery's does.
pub fn marks_a_retry(table: &TableName, field: &str) -> bool {
    Words::of(&table.name).has(JOB)
        && Words::of(field).has("header")
        && Words::of_field(field).is("retry retry_count x_retry_count")
}

/// Whether a column counts the updates of its row, as optimistic locking does.
pub fn is_row_version(table: &Table, column: &str) -> bool {
    let is_beside_data = table.columns.len() > 2 && table.columns.iter().any(|it| it.is_key);
    column == "version" && is_beside_data && !Words::of(&table.name.name).has(MIGRATIONS)
}

pub fn names_an_agent(field: &str) -> bool {
    let words = Words::of_field(field);
    words.ends_with(
        "pid hostname worker worker_id worker_name executor executor_id locked_by lockedby \
         claimed_by processed_by picked_by leased_by handled_by",
    )
}

/// Whether a field is of the sort that changes while its row stays the same thing.
pub fn is_mutable(field: &str) -> bool {
    Words::of_field(field).has(STATE) || is_measure(field)
}

pub fn is_measure(field: &str) -> bool {
    Words::of_field(field)
        .has("balance total count counter sum stock remaining progress credit hit")
}

/// What the rows of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Role {
    Data,
    /// A row for each running agent, or for each of its heartbeats.
    Agents,
    /// A queue's own record of its attempts.
    Attempts,
    /// A row for each step, of which some are only attempts.
    Log,
    /// A row for each piece of work that failed.
    Failures,
}

/// The tables in which known queues keep their history and their statistics, and LangGraph the
/// results of a step until a checkpoint holds them.
const LIBRARIES_OWN: &str = "procrastinate_event pgqueuer_log pgqueuer_statistic good_job_execution \
    pgboss_warning pgboss_queue_stat pgboss_bam checkpoint_write";
const AGENTS: &str =
    "worker instance process peer node executor agent consumer runner leader client";

pub fn role(table: &Table) -> Role {
    let words = Words::of(&table.name.to_string());
    let has_column = |list| table.columns.iter().any(|it| Words::of(&it.name).has(list));
    let is_about_jobs = table.columns.iter().any(|column| {
        let words = Words::of(&column.name);
        words.ends_with(ID) && words.has(JOB)
    });
    let is_registry = words.ends_with("worker heartbeat")
        || words.ends_with(AGENTS) && (has_column(HEARTBEAT) || has_column("pid hostname"))
        || words.has("worker agent") && words.ends_with("registry registration session start run");
    if is_registry && (!is_about_jobs || words.ends_with("worker heartbeat")) {
        Role::Agents
    } else if words.ends_with(LIBRARIES_OWN) || words.ends_with("attempt retry") {
        Role::Attempts
    } else if Words::of(&table.name.name).has("failed failure error dead dlq deadletter") {
        Role::Failures
    } else if words.ends_with("log event history run transition") {
        Role::Log
    } else {
        Role::Data
    }
}

/// Whether a table's columns are those of a row that an agent writes as it starts.
pub fn may_register_agents(table: &Table) -> bool {
    let has_column = |list| table.columns.iter().any(|it| Words::of(&it.name).has(list));
    (has_column(HEARTBEAT) || has_column("started registered booted joined"))
        && !has_column(JOB)
        && !Words::of(&table.name.name).has(JOB)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_match_whole_in_any_case_and_number() {
        assert!(Words::of("lastError").has("error"));
        assert!(Words::of("NUM_RETRIES").ends_with("retry"));
        assert!(Words::of("pg_read_ct").has("x read_ct"));
        assert!(!Words::of("country").has("try count"));
        assert!(!Words::of("last_run_at").is("run_at"));
        assert_eq!(Words::of("parentJobId").subject(), Some("job"));
        assert_eq!(Words::of("").subject(), None);
    }

    #[test]
    fn a_batch_is_bookkeeping_only_for_a_migration_tool() {
        let is = |name: &str, field| {
            let (schema, name) = ("public".into(), name.into());
            is_bookkeeping(&TableName { schema, name }, field)
        };
        assert!(is("knex_migrations", "batch") && !is("orders", "batch"));
    }
}
