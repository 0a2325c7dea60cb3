//! What a check can say. It passes only with something that it saw.

use serde::Serialize;

use super::Finding;

pub const A_DATABASE: &str = "a database that answers: `dsn` under [postgres], or --dsn";

/// What a check examined. It cannot be made of nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Seen(String);

impl Seen {
    /// `words` tells of `count` things, if there were any.
    pub fn of(count: impl TryInto<u64>, words: impl FnOnce(u64) -> String) -> Option<Self> {
        let count = count.try_into().ok().filter(|&count| count > 0)?;
        Some(Self(words(count)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Debug)]
pub struct CheckOutcome {
    /// Or what would let the check see something.
    evidence: Result<Seen, String>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub doubts: Vec<Doubt>,
}

/// Something that may be a finding, and the way to find out.
#[derive(Debug)]
pub struct Doubt {
    pub why: String,
    pub needs: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub kind: &'static str,
    #[serde(flatten)]
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Status {
    Passed { saw: Seen },
    Failed,
    Allowed,
    Skipped { needs: String },
}

impl CheckOutcome {
    pub fn on(seen: Option<Seen>, needs: impl Into<String>) -> Self {
        Self {
            evidence: seen.ok_or_else(|| needs.into()),
            findings: Vec::new(),
            notes: Vec::new(),
            doubts: Vec::new(),
        }
    }

    pub fn skipped(needs: impl Into<String>) -> Self {
        Self::on(None, needs)
    }

    /// What it saw does not count while it needs this.
    pub fn unless(mut self, needs: Option<String>) -> Self {
        self.evidence = needs.map_or(self.evidence, Err);
        self
    }

    pub fn with(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }

    /// Keeps the check from passing, and the run from holding.
    pub fn doubt(&mut self, why: impl Into<String>, needs: impl Into<String>) {
        let (why, needs) = (why.into(), needs.into());
        self.doubts.push(Doubt { why, needs });
    }

    pub fn status(&self, is_allowed: bool) -> Status {
        match (&self.evidence, self.doubts.first()) {
            _ if !self.findings.is_empty() && is_allowed => Status::Allowed,
            _ if !self.findings.is_empty() => Status::Failed,
            (_, Some(Doubt { needs, .. })) | (Err(needs), None) => Status::Skipped {
                needs: needs.clone(),
            },
            (Ok(seen), None) => Status::Passed { saw: seen.clone() },
        }
    }
}
