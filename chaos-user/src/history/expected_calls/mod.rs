//! The calls that runs without a fault make, and how a run with one differs.

mod pattern;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::pattern::{Pattern, common_name, names_an_agent, without_ids};
use super::calls::Traffic;
use super::{Calls, Tally, Unseen, counted};

/// A counter or a time in a message may gain a few digits. No request is as short as this.
const BYTES_BY_CHANCE: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExpectedCalls {
    groups: Vec<Group>,
    /// With the most bytes that a run can send there and be like the references.
    unseen: Vec<Unseen>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Group {
    pattern: Pattern,
    name: String,
    least: u64,
    most: u64,
    /// The count of each of its requests, if every reference had the same.
    each: BTreeMap<String, u64>,
}

#[derive(Debug, Default)]
pub struct CallsCompared {
    /// How many of the run's calls were in groups whose count is known.
    pub calls: u64,
    pub repeats: Vec<Repeat>,
    /// What no reference sent.
    pub new: Vec<String>,
    /// Each with whether there was more of it than in the references.
    pub unseen: Vec<(Unseen, bool)>,
}

/// A group of requests that was sent too often, as a whole or in part.
#[derive(Debug)]
pub struct Repeat {
    pub name: String,
    pub sent: Tally,
    pub expected: u64,
    /// The single requests that were, each with its count and the references'.
    pub requests: Vec<(String, u64, u64)>,
}

type Members<'a> = BTreeMap<&'a str, &'a Tally>;

impl ExpectedCalls {
    pub fn learn(references: &[Calls]) -> Self {
        let references = Vec::from_iter(references.iter().map(Calls::traffic));
        let patterns = Pattern::learn(&references);
        let sorted = Vec::from_iter(references.iter().map(|run| sort(run, &patterns).0));
        let groups = patterns.iter().enumerate().map(|(index, pattern)| {
            Group::learn(pattern, &Vec::from_iter(sorted.iter().map(|it| &it[index])))
        });
        let mut unseen: Vec<Unseen> = Vec::new();
        for one in references.iter().flat_map(|run| &run.unseen) {
            if !unseen.iter().any(|it| it.is_like(one)) {
                let (least, most) = range(references.iter().map(|run| bytes_in(&run.unseen, one)));
                let bytes = most + (most - least) + BYTES_BY_CHANCE;
                unseen.push(Unseen {
                    bytes,
                    ..one.clone()
                });
            }
        }
        Self {
            groups: groups.filter(|it| it.most > 0).collect(),
            unseen,
        }
    }

    /// What is compared, what varies, and what is unseen.
    pub fn notes(&self) -> Vec<String> {
        let groups = self.groups.iter().map(|it| match it.least == it.most {
            true => format!("calls compared: {}, {}", it.name, counted(it.most, "time")),
            false => format!(
                "calls left out as noise: {}, sent {} to {} times",
                it.name, it.least, it.most
            ),
        });
        let unseen = self.unseen.iter();
        let unseen = unseen.map(|it| format!("{it}, so calls in it cannot be compared"));
        groups.chain(unseen).collect()
    }

    pub fn compare(&self, calls: &Calls) -> CallsCompared {
        let run = calls.traffic();
        let (sorted, others) = sort(&run, self.groups.iter().map(|it| &it.pattern));
        let mut compared = CallsCompared::default();
        for (group, members) in self.groups.iter().zip(&sorted) {
            if group.least == group.most {
                compared.calls += total(members).count();
                compared.repeats.extend(group.repeat(members));
            }
        }
        let mut new: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for request in others {
            new.entry(without_ids(request)).or_default().push(request);
        }
        compared.new = new.into_values().map(common_name).collect();
        let weigh = |it: &Unseen| (it.clone(), it.bytes > bytes_in(&self.unseen, it));
        compared.unseen = run.unseen.iter().map(weigh).collect();
        compared
    }
}

impl Group {
    fn learn(pattern: &Pattern, references: &[&Members]) -> Self {
        let requests = || references.iter().flat_map(|it| it.keys().copied());
        let (least, most) = range(references.iter().map(|it| total(it).count()));
        let each = references.iter().map(|members| {
            BTreeMap::from_iter(members.iter().map(|(&it, sent)| (it.into(), sent.count())))
        });
        let mut each: Vec<_> = each.collect();
        each.dedup();
        let is_fixed = each.len() == 1 && !requests().any(names_an_agent);
        Self {
            pattern: pattern.clone(),
            name: common_name(requests()),
            least,
            most,
            each: each.pop().filter(|_| is_fixed).unwrap_or_default(),
        }
    }

    /// One request may be repeated while another is missing, which leaves the total as it was.
    /// Ids may have shifted, so that is judged by the counts alone, from the highest down.
    fn repeat(&self, members: &Members) -> Option<Repeat> {
        let descending = |mut counts: Vec<u64>| {
            counts.sort_unstable_by(|one, other| other.cmp(one));
            counts
        };
        let counts = descending(members.values().map(|it| it.count()).collect());
        let expected = descending(self.each.values().copied().collect());
        let (sent, mut pairs) = (total(members), counts.iter().zip(&expected));
        if sent.count() <= self.most && pairs.all(|(count, expected)| count <= expected) {
            return None;
        }
        let requests = members.iter().filter_map(|(&request, sent)| {
            let expected = *self.each.get(request)?;
            (sent.count() > expected).then(|| (request.into(), sent.count(), expected))
        });
        Some(Repeat {
            name: common_name(members.keys().copied().chain([self.name.as_str()])),
            sent,
            expected: self.most,
            requests: requests.collect(),
        })
    }
}

/// The run's requests by the first pattern that each matches, and those that match none.
fn sort<'a, 'p>(
    run: &'a Traffic,
    patterns: impl IntoIterator<Item = &'p Pattern>,
) -> (Vec<Members<'a>>, Vec<&'a str>) {
    let patterns = Vec::from_iter(patterns);
    let (mut sorted, mut others) = (vec![Members::new(); patterns.len()], Vec::new());
    for (request, tally) in &run.requests {
        match patterns.iter().position(|it| it.matches(request)) {
            Some(index) => sorted[index].extend([(request.as_str(), tally)]),
            None => others.push(request.as_str()),
        }
    }
    (sorted, others)
}

fn total(members: &Members) -> Tally {
    let mut total = Tally::default();
    members.values().for_each(|it| total.add(it));
    total
}

fn bytes_in(all: &[Unseen], like: &Unseen) -> u64 {
    let found = all.iter().find(|it| it.is_like(like));
    found.map_or(0, |it| it.bytes)
}

fn range(counts: impl Iterator<Item = u64>) -> (u64, u64) {
    counts.fold((u64::MAX, 0), |(least, most), count| {
        (least.min(count), most.max(count))
    })
}
