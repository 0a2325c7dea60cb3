//! What a request may ask for: no field here holds a command, SQL to run, or a path.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::error::{ApiError, Code};
use crate::experiment::{Overrides, keys};

/// The keys of an experiment file that run a command or SQL, or name a file or a database.
const ONLY_IN_FILES: [&str; 13] = [
    "command", "run", "undo", "setup", "rollback", "health", "queue", "expect", "events",
    "postgres", "dsn", "folder", "file",
];

#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Injection(Injection),
    Experiment(Experiment),
}

/// One fault. Beside these fields it takes every key of a `[[fault]]`, such as `when`, `sql`,
/// `times` and `for`, which is 60s by default.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Injection {
    #[schema(value_type = String, example = "reset")]
    kind: Value,
    /// Needed, except with a `listener` and for `exhaust`.
    target: Option<Target>,
    #[serde(flatten)]
    setting: Setting,
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    keys: Map<String, Value>,
}

/// An experiment from the daemon's folder or the catalogue. The fields override the file's keys.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Experiment {
    #[schema(value_type = String, example = "lost-commit-reply")]
    name: Value,
    /// Needed, unless the file has one.
    pub(super) target: Option<Target>,
    #[serde(default)]
    #[schema(value_type = Option<String>, example = "30s")]
    duration: Value,
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    baseline: Value,
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    settle: Value,
    #[serde(flatten)]
    setting: Setting,
    #[serde(flatten)]
    #[schema(ignore)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
struct Setting {
    /// The database's port. The default is that of the daemon's `--dsn`, else 5432.
    #[schema(value_type = Option<u16>)]
    port: Value,
    #[schema(value_type = Option<u64>)]
    seed: Value,
    /// As `[services]`: a name, and `"HOST:PORT"` or a port.
    #[schema(value_type = Option<std::collections::HashMap<String, Value>>)]
    services: Value,
}

/// One key of `[target]` that names running agents, such as `pid` or `cgroup`, with a value or a
/// list; and `share`, if only some of the agents are to be hit.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Value")]
#[schema(value_type = Object, example = json!({ "cgroup": "/workers", "share": "50%" }))]
pub struct Target(Map<String, Value>);

impl TryFrom<Value> for Target {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Object(fields) if fields.keys().any(|key| key != "share") => Ok(Self(fields)),
            _ => Err(format!(
                "`target` must be an object with one of {}, such as {{\"pid\": 4242}}",
                keys::running_targets()
            )),
        }
    }
}

impl Request {
    pub fn injection(body: &[u8]) -> Result<Self, ApiError> {
        parse(body).map(Self::Injection)
    }

    pub fn experiment(body: &[u8]) -> Result<Self, ApiError> {
        let experiment: Experiment = parse(body)?;
        if let Some(field) = experiment.unknown.keys().next() {
            return Err(Code::BadRequest.because(format!(
                "unknown field {field:?}; the fields are name, target, duration, baseline, settle, \
                 seed, port and services"
            )));
        }
        Ok(Self::Experiment(experiment))
    }

    pub fn lay_over(&self, overrides: &mut Overrides) {
        let (target, setting) = match self {
            Self::Injection(injection) => {
                overrides.set_field("fault", "kind", &injection.kind);
                for (key, value) in &injection.keys {
                    overrides.set_field("fault", key, value);
                }
                (&injection.target, &injection.setting)
            }
            Self::Experiment(experiment) => {
                overrides.set_field("", "duration", &experiment.duration);
                overrides.set_field("", "baseline", &experiment.baseline);
                overrides.set_field("", "settle", &experiment.settle);
                (&experiment.target, &experiment.setting)
            }
        };
        for (key, value) in target.iter().flat_map(|target| &target.0) {
            overrides.set_field("target", key, value);
        }
        overrides.set_field("postgres", "port", &setting.port);
        overrides.set_field("", "seed", &setting.seed);
        match &setting.services {
            Value::Object(services) => (services.iter())
                .for_each(|(name, address)| overrides.set_field("services", name, address)),
            other => overrides.set_field("", "services", other),
        }
    }
}

impl Experiment {
    pub fn has_addresses(&self) -> bool {
        !(self.setting.port.is_null() && self.setting.services.is_null())
    }

    pub fn name(&self) -> Result<&str, ApiError> {
        (self.name.as_str()).ok_or_else(|| Code::BadRequest.because("`name` must be text"))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let body: Value = serde_json::from_slice(body)
        .map_err(|error| Code::BadRequest.because(format!("the body is not JSON: {error}")))?;
    let is_present = |key: &&str| !(body[key].is_null() && body["target"][key].is_null());
    if let Some(key) = ONLY_IN_FILES.into_iter().find(is_present) {
        return Err(only_in_files(&format!("`{key}`")));
    }
    if body["kind"] == "command" {
        return Err(only_in_files("a `command` fault"));
    }
    serde_json::from_value(body).map_err(|error| Code::BadRequest.because(error.to_string()))
}

pub fn only_in_files(what: &str) -> ApiError {
    Code::Forbidden.because(format!(
        "a request cannot carry {what}: commands, SQL, files and connection strings belong in a \
         file in the daemon's experiments folder"
    ))
}
