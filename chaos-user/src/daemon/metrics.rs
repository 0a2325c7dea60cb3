//! What all runs add up to.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::experiment::words::Word;
use crate::history::Verdict;

/// The upper bounds of the histogram's buckets, in seconds. They are part of the stored format.
pub const BUCKETS: [f64; 12] = [
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
];
const RECOVERIES_KEPT: usize = 1000;

/// As `metrics.json` it is a stored format: add to it, rename nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub runs: u64,
    verdicts: BTreeMap<String, u64>,
    /// By kind.
    pub fired: BTreeMap<String, u64>,
    pub outages: u64,
    pub lost: u64,
    /// Recoveries in each bucket, and beyond the last.
    pub buckets: [u64; BUCKETS.len() + 1],
    pub seconds: f64,
    longest: f64,
    latest: VecDeque<f64>,
}

/// Counted since the state folder was made, live runs included.
#[derive(Serialize, ToSchema)]
pub struct Metrics {
    runs: u64,
    active: usize,
    verdicts: BTreeMap<&'static str, u64>,
    faults_fired: u64,
    faults_fired_by_kind: BTreeMap<String, u64>,
    /// Outages: the times that an agent became unhealthy once faults had begun.
    agents_hit: u64,
    agents_recovered: u64,
    /// Outages that outlasted an experiment's wait for recovery, or whose agent exited for good.
    agents_lost: u64,
    /// Recovered, of recovered and lost.
    recovery_rate: Option<f64>,
    recovery_seconds: Option<RecoveryTimes>,
}

/// From unhealthy to healthy. The median and p95 are of the last 1,000 recoveries.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
struct RecoveryTimes {
    mean: f64,
    median: f64,
    p95: f64,
    max: f64,
}

impl Totals {
    pub fn note_recovery(&mut self, seconds: f64) {
        self.buckets[BUCKETS.partition_point(|&bound| bound < seconds)] += 1;
        self.seconds += seconds;
        self.longest = self.longest.max(seconds);
        self.keep_latest([seconds]);
    }

    pub fn count_verdict(&mut self, verdict: Verdict) {
        *self.verdicts.entry(verdict.to_string()).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.outages += other.outages;
        self.lost += other.lost;
        self.seconds += other.seconds;
        self.longest = self.longest.max(other.longest);
        for (own, theirs) in [
            (&mut self.verdicts, &other.verdicts),
            (&mut self.fired, &other.fired),
        ] {
            for (name, count) in theirs {
                *own.entry(name.clone()).or_default() += count;
            }
        }
        for (own, theirs) in self.buckets.iter_mut().zip(other.buckets) {
            *own += theirs;
        }
        self.keep_latest(other.latest.iter().copied());
    }

    fn keep_latest(&mut self, times: impl IntoIterator<Item = f64>) {
        self.latest.extend(times);
        let excess = self.latest.len().saturating_sub(RECOVERIES_KEPT);
        self.latest.drain(..excess);
    }

    /// Each verdict, even one that no run has had.
    pub fn verdicts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let words = Verdict::names().into_iter();
        words.map(|word| (word, self.verdicts.get(word).copied().unwrap_or_default()))
    }

    pub fn recovered(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn recovery_rate(&self) -> Option<f64> {
        let decided = self.recovered() + self.lost;
        (decided > 0).then(|| self.recovered() as f64 / decided as f64)
    }

    fn recovery_times(&self) -> Option<RecoveryTimes> {
        let mut sorted = Vec::from(self.latest.clone());
        sorted.sort_by(f64::total_cmp);
        let percentile = |percent: usize| {
            let rank = (sorted.len() * percent).div_ceil(100);
            sorted.get(rank.checked_sub(1)?).copied()
        };
        Some(RecoveryTimes {
            median: percentile(50)?,
            p95: percentile(95)?,
            mean: self.seconds / self.recovered() as f64,
            max: self.longest,
        })
    }

    pub fn summary(&self, active: usize) -> Metrics {
        Metrics {
            runs: self.runs,
            active,
            verdicts: self.verdicts().collect(),
            faults_fired: self.fired.values().sum(),
            faults_fired_by_kind: self.fired.clone(),
            agents_hit: self.outages,
            agents_recovered: self.recovered(),
            agents_lost: self.lost,
            recovery_rate: self.recovery_rate(),
            recovery_seconds: self.recovery_times(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_outage_there_is_no_rate_and_no_time() {
        let totals = Totals::default();
        assert_eq!(totals.recovery_rate(), None);
        assert_eq!(totals.recovery_times(), None);
    }

    #[test]
    fn runs_add_up() {
        let (mut first, mut second) = (Totals::default(), Totals::default());
        (1..=10).for_each(|seconds| first.note_recovery(seconds.into()));
        (11..=20).for_each(|seconds| second.note_recovery(seconds.into()));
        second.lost = 5;
        first.add(&second);
        assert_eq!(first.recovery_rate(), Some(0.8));
        let times = RecoveryTimes {
            mean: 10.5,
            median: 10.0,
            p95: 19.0,
            max: 20.0,
        };
        assert_eq!(first.recovery_times(), Some(times));
        assert_eq!(first.buckets, [0, 0, 0, 0, 0, 0, 1, 1, 3, 5, 10, 0, 0]);
    }

    #[test]
    fn percentiles_forget_old_recoveries_and_the_longest_does_not() {
        let mut totals = Totals::default();
        totals.note_recovery(100.0);
        (0..RECOVERIES_KEPT).for_each(|_| totals.note_recovery(1.0));
        assert_eq!(totals.latest.len(), RECOVERIES_KEPT);
        let times = totals.recovery_times().unwrap();
        assert_eq!((times.p95, times.max), (1.0, 100.0));
    }
}
