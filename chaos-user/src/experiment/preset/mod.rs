//! What is known of popular job queues: how to recognise each, and how to read its tasks.
//!
//! A preset is a TOML file in this folder and a line in `FILES`.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use serde::Deserialize;

use super::Queue;

const FILES: [&str; 5] = [
    include_str!("procrastinate.toml"),
    include_str!("pgqueuer.toml"),
    include_str!("pg-boss.toml"),
    include_str!("graphile-worker.toml"),
    include_str!("dbos.toml"),
];
const SCHEMA_PLACEHOLDER: &str = "{schema}.";

static PRESETS: LazyLock<[Preset; FILES.len()]> =
    LazyLock::new(|| FILES.map(|text| toml::from_str(text).expect("the presets are fixed")));

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub name: String,
    /// Where the queue installs itself. `None` for one that follows the search path.
    pub schema: Option<String>,
    /// A table of this name with these columns gives the queue away.
    pub table: String,
    pub columns: Vec<String>,
    /// Part of the statement that claims a task, for a fault's `sql`.
    pub claim: String,
    /// Part of the statement that records a task's success. It may hold `{schema}.`.
    pub completion: String,
    queue: Queue,
}

impl Preset {
    pub fn all() -> &'static [Self] {
        &*PRESETS
    }

    /// One of its statements, for an installation in `schema` or else in the usual place.
    pub fn place(&self, sql: &str, schema: Option<&str>) -> String {
        let prefix = schema
            .or(self.schema.as_deref())
            .map(|name| format!("\"{}\".", name.replace('"', "\"\"")))
            .unwrap_or_default();
        sql.replace(SCHEMA_PLACEHOLDER, &prefix)
    }

    /// The keys of `[queue]`, for an installation in `schema` or else in the usual place.
    pub fn queue(&self, schema: Option<&str>) -> Queue {
        let placed = |sql: &Option<String>| Some(self.place(sql.as_ref()?, schema));
        Queue {
            tasks: placed(&self.queue.tasks),
            executions: placed(&self.queue.executions),
            live_owners: placed(&self.queue.live_owners),
            expire_leases: placed(&self.queue.expire_leases),
            ..self.queue.clone()
        }
    }
}
