//! The experiments that are compiled into the program.

macro_rules! entries {
    ($($name:literal,)*) => {
        [$(($name, include_str!(concat!("../../experiments/", $name, ".toml")))),*]
    };
}

const ENTRIES: &[(&str, &str)] = &entries![
    "postgres-connection-kill",
    "kill-while-idle",
    "kill-mid-transaction",
    "kill-everyone",
    "lost-commit",
    "lost-commit-reply",
    "orphaned-lock",
    "stalled-server",
    "lost-listen-connection",
    "latency-plus-kills",
    "pool-exhaustion",
    "database-slow",
    "database-errors",
    "llm-high-latency",
    "llm-intermittent-errors",
    "llm-timeout",
    "circuit-breaker-force-open",
    "message-bus-partition",
    "tool-executor-failures",
    "swarm-engine-degradation",
    "resource-exhaustion",
    "database-restart",
    "database-failover",
    "kill-process",
];

/// Each entry's name, hypothesis and text.
pub fn catalogue() -> impl Iterator<Item = (&'static str, String, &'static str)> {
    ENTRIES.iter().map(|&(name, text)| {
        let table = text.parse::<toml::Table>().unwrap_or_default();
        let hypothesis = table.get("hypothesis").and_then(toml::Value::as_str);
        (name, hypothesis.unwrap_or_default().to_owned(), text)
    })
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ENTRIES.iter().map(|&(name, _)| name)
}

/// The entry's own name and its text.
pub(super) fn find(written: &str) -> Option<(&'static str, &'static str)> {
    let wanted = written.to_lowercase().replace('_', "-");
    ENTRIES.iter().copied().find(|&(name, _)| name == wanted)
}
