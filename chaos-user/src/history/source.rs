//! A place in the user's code. This is part of the history, `report.json` and `map.json`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What is not known is left out: sqlcommenter's tags may name only a controller and its action.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    /// Relative to the folder in which the command runs, if it lies within that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// What tells the function from its namesakes: the class or function around it. For one with no
    /// name, its route or a digest of its first line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
}

impl Source {
    /// Such as `OrderView.post`. A lambda goes by the function around it. `None` at a file's top level.
    pub fn qualified_function(&self) -> Option<String> {
        let own = self.function.iter().filter(|it| !it.starts_with('<'));
        let parts = Vec::from_iter(self.within.iter().chain(own).cloned());
        (!parts.is_empty()).then(|| parts.join("."))
    }
}

/// The frames of the user's code that led to a statement, the innermost first. Empty if unknown.
pub type Stack = Vec<Source>;

/// Such as `shop/orders.py:41 in place_order`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|it| format!(":{it}")).unwrap_or_default();
        let place = self.file.iter().map(|file| format!("{file}{line}"));
        f.write_str(&Vec::from_iter(place.chain(self.function.clone())).join(" in "))
    }
}
