//! A server's load, and how its requests were answered. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counted;

/// How many HTTP responses had each status.
pub type Statuses = Vec<(u16, u64)>;

#[derive(Clone, Debug, Default)]
pub struct LoadRun {
    pub started: Option<f64>,
    /// The server listens on a port of its own choosing, which no two runs can share.
    pub fixed_port: Option<u16>,
    pub ended: Option<f64>,
    /// How its command failed, with the end of its output.
    pub failure: Option<String>,
    pub statuses: BTreeMap<u16, u64>,
    /// Of the requests that were in progress at the first hit.
    pub at_the_hit: Vec<u16>,
    pub rows: Option<RowCounts>,
}

/// What the replies to the server's statements counted. Tables go by their [`bare_name`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RowCounts {
    /// In committed transactions.
    pub inserted: BTreeMap<String, u64>,
    pub deleted: u64,
    /// The most that were inserted while one request was in progress.
    pub inserts_a_request: BTreeMap<String, u64>,
}

/// Without its schema and its quotes, as statements and snapshots spell those differently.
pub fn bare_name(table: &str) -> String {
    let name = table.rsplit('.').next().unwrap_or(table);
    name.trim_matches('"').to_lowercase()
}

/// What the runs without faults showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExpectedAnswers {
    /// `None` if their number varies, as when the load polls or runs for a set time.
    pub successes: Option<u64>,
    pub most_errors: u64,
    pub most_server_errors: u64,
    /// Of the first.
    pub rows: RowCounts,
}

/// Whether the load was told of a failure.
#[derive(Debug, PartialEq)]
pub enum Answered {
    AsWithoutFaults,
    /// The request that was hit succeeded, and a later one got a 4xx, as when it asks for a lost row.
    RefusedLater,
    /// So many requests were answered with an error, dropped or never sent, if that can be counted.
    Failed(Option<u64>),
    /// Why it is not known.
    Unknown(&'static str),
}

impl LoadRun {
    pub fn take(&mut self, statuses: Statuses) {
        if self.started.is_some() {
            for (status, count) in statuses {
                *self.statuses.entry(status).or_default() += count;
            }
        }
    }

    pub fn successes(&self) -> u64 {
        self.statuses.range(200..400).map(|(_, count)| count).sum()
    }

    /// With this status or a higher one.
    fn errors(&self, from: u16) -> u64 {
        self.statuses.range(from..).map(|(_, count)| count).sum()
    }

    /// Such as `1 request of the load failed`, or how its command did.
    pub fn describe_failure(&self, requests: Option<u64>) -> String {
        let how = self.failure.as_deref().and_then(|it| it.lines().next());
        match (requests, how) {
            (None, Some(how)) => format!("the load {how}"),
            (None, None) => "some requests of the load were answered with an error".into(),
            (Some(count), _) => format!("{} of the load failed", counted(count, "request")),
        }
    }
}

impl ExpectedAnswers {
    pub fn learn(runs: &[&LoadRun]) -> Self {
        let most = |from| runs.iter().map(|it| it.errors(from)).max().unwrap_or(0);
        let first = runs.first().map(|it| it.successes());
        Self {
            successes: first.filter(|&first| runs.iter().all(|it| it.successes() == first)),
            most_errors: most(400),
            most_server_errors: most(500),
            rows: runs
                .iter()
                .find_map(|it| it.rows.clone())
                .unwrap_or_default(),
        }
    }

    pub fn compare(&self, load: &LoadRun) -> Answered {
        let errors = load.errors(400).saturating_sub(self.most_errors);
        let was_told_of_success = load.at_the_hit.iter().max().is_some_and(|&it| it < 400);
        if errors > 0 && was_told_of_success && load.errors(500) <= self.most_server_errors {
            return Answered::RefusedLater;
        }
        match self.successes.filter(|&it| it > 0) {
            Some(usual) => match errors.max(usual.saturating_sub(load.successes())) {
                0 => Answered::AsWithoutFaults,
                failed => Answered::Failed(Some(failed)),
            },
            None if errors > 0 || load.failure.is_some() => Answered::Failed(None),
            None if self.successes.is_none() => Answered::Unknown(
                "a load that sends the same requests each time, or that exits with a failure when one of them fails",
            ),
            None => Answered::Unknown(
                "a server that answers in plain HTTP/1, or a load that exits with a failure when a request fails",
            ),
        }
    }

    /// The most rows of `table` whose absence so many failed requests explain. `None` for any number.
    pub fn most_missing(&self, table: &str, requests: u64) -> Option<u64> {
        Some(self.rows.inserts_a_request.get(&bare_name(table))? * requests)
    }

    /// Whether a row too many in `table` can be one that was never deleted, and was not written twice.
    pub fn may_be_undeleted(&self, table: &str, load: &LoadRun) -> bool {
        let name = bare_name(table);
        load.rows.as_ref().is_some_and(|own| {
            own.deleted < self.rows.deleted
                && own.inserted.get(&name) <= self.rows.inserted.get(&name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(statuses: &[(u16, u64)]) -> LoadRun {
        LoadRun {
            statuses: statuses.iter().copied().collect(),
            ..LoadRun::default()
        }
    }

    #[test]
    fn only_an_error_or_a_silence_that_the_references_lack_is_a_failure() {
        let usual = load(&[(201, 5), (404, 1), (500, 1)]);
        let expected = ExpectedAnswers::learn(&[&usual, &usual]);
        let compare = |statuses| expected.compare(&load(statuses));
        let replayed = [(200, 1), (201, 4), (404, 1), (500, 1)];
        assert_eq!(compare(&replayed), Answered::AsWithoutFaults);
        let (refused, dropped) = ([(201, 3), (404, 1), (500, 3)], [(201, 4), (404, 1)]);
        assert_eq!(compare(&refused), Answered::Failed(Some(2)));
        assert_eq!(compare(&dropped), Answered::Failed(Some(1)));
    }

    #[test]
    fn a_404_for_what_a_success_should_have_stored_excuses_nothing() {
        let expected = ExpectedAnswers::learn(&[&load(&[(200, 1), (201, 1)])]);
        let mut lost = load(&[(201, 1), (404, 1)]);
        for (status, answered) in [
            (201, Answered::RefusedLater),
            (404, Answered::Failed(Some(1))),
        ] {
            lost.at_the_hit = vec![status];
            assert_eq!(expected.compare(&lost), answered);
        }
    }

    #[test]
    fn answers_that_were_not_read_or_that_vary_in_number_prove_no_success() {
        let (none, few, many) = (load(&[]), load(&[(200, 3)]), load(&[(200, 4)]));
        for runs in [[&none, &none], [&few, &many]] {
            let expected = ExpectedAnswers::learn(&runs);
            assert!(matches!(expected.compare(runs[0]), Answered::Unknown(_)));
        }
    }
}
