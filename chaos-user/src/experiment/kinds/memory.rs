//! `memory`: each agent is held to `limit`, above which the kernel reclaims pages and slows it.

use std::fmt::{self, Display, Formatter};

use super::*;

impl Keys for Memory {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("limit", Shape::Either(&Shape::SIZE, r#"{"type": "string", "pattern": "^[0-9.]+ *%$"}"#), "A size from 64 KiB, or a percentage of what is in use when the fault fires.")
            .required().flag(Group::Kind, "SIZE", "memory: such as 64MiB, or 50% of what is in use"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let limit = section.require("limit", "\"64MiB\"", values::memory_limit)?;
        Some(Self { limit })
    }
}

impl Definition for Memory {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        // `memory.max` would kill, which cannot be undone and is what `kill` is for.
        let act = ProcessAct::limit("memory.high", move |in_use| match self.limit {
            MemoryLimit::Bytes(bytes) => bytes,
            MemoryLimit::Percent(percent) => (in_use as f64 * percent / 100.0) as u64,
        });
        (Behaviour::OnProcesses(act), UntilLifted, Failure)
    }

    fn details(&self) -> String {
        format!(" limited to {}", self.limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryLimit {
    Bytes(u64),
    /// Of what is in use when the fault fires.
    Percent(f64),
}

impl Display for MemoryLimit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) if bytes % (1 << 20) == 0 => write!(f, "{}MiB", bytes >> 20),
            Self::Bytes(bytes) => write!(f, "{}MB", bytes as f64 / 1e6),
            Self::Percent(percent) => write!(f, "{percent}% of its use"),
        }
    }
}
