//! One `--allow`.

use std::str::FromStr;

use glob::Pattern;
use serde::{Deserialize, Serialize};

use crate::experiment::TwoPartName;
use crate::experiment::words::{Word, words};

const FORMS: &str = "a rule is any, own, database, listener:PORT, or one of cgroup, unit, \
    container, compose, pod, process and experiment with a colon and a name or glob";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllowRule {
    Any,
    /// Processes of the caller's own user.
    Own,
    /// Faults that act on the server, through the daemon's own login.
    Database,
    Listener(u16),
    Named(Scope, String),
}

words! {
    pub enum Scope {
        Cgroup = "cgroup",
        Unit = "unit",
        Container = "container",
        Compose = "compose",
        Pod = "pod",
        Process = "process",
        Experiment = "experiment",
    }
}

impl FromStr for AllowRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').unwrap_or((text, "")) {
            ("any", "") => Ok(Self::Any),
            ("own", "") => Ok(Self::Own),
            ("database", "") => Ok(Self::Database),
            ("listener", port) => (port.parse().map(Self::Listener))
                .map_err(|_| "`listener:` takes a port, such as listener:9000".into()),
            (word, glob) => {
                let scope = Scope::ALL.iter().find(|(_, name)| *name == word);
                let (scope, _) = scope.filter(|_| !glob.is_empty()).ok_or(FORMS)?;
                Pattern::new(glob)
                    .map_err(|error| format!("it is no valid glob: {}", error.msg))?;
                let parts = match scope {
                    Scope::Compose => Some("PROJECT/SERVICE"),
                    Scope::Pod => Some("NAMESPACE/NAME"),
                    _ => None,
                };
                if let Some(parts) = parts {
                    TwoPartName::parse(glob)
                        .map_err(|cause| format!("{cause}; write {scope}:{parts}"))?;
                }
                Ok(Self::Named(*scope, glob.into()))
            }
        }
    }
}
