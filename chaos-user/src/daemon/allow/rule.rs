//! One `--allow`.

use std::str::FromStr;

use glob::Pattern;
use serde::{Deserialize, Serialize};

const FORMS: &str = "a rule is any, own, database, listener:PORT, or one of cgroup, unit, \
    container, process and experiment with a colon and a name or glob";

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Cgroup,
    Unit,
    Container,
    Process,
    Experiment,
}

const SCOPES: [(&str, Scope); 5] = [
    ("cgroup", Scope::Cgroup),
    ("unit", Scope::Unit),
    ("container", Scope::Container),
    ("process", Scope::Process),
    ("experiment", Scope::Experiment),
];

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
                let scope = SCOPES.iter().find(|(name, _)| *name == word);
                let (_, scope) = scope.filter(|_| !glob.is_empty()).ok_or(FORMS)?;
                Pattern::new(glob)
                    .map_err(|error| format!("it is no valid glob: {}", error.msg))?;
                Ok(Self::Named(*scope, glob.into()))
            }
        }
    }
}

impl Scope {
    pub fn word(self) -> &'static str {
        let found = SCOPES.iter().find(|(_, scope)| *scope == self);
        found.map_or("", |(word, _)| word)
    }
}
