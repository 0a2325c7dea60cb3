//! Which requests belong together: those that differ only in the parts that vary.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::history::calls::Traffic;

const ANY: &str = "*";
/// The method, the host and the port come before the path's segments.
const FIRST_SEGMENT: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    parts: Vec<String>,
    /// Its stars stand for anything. Otherwise they stand only for what looks like an id.
    is_open: bool,
}

impl Pattern {
    /// One for every request of the references, in the order in which to try them.
    pub fn learn(references: &[Traffic]) -> Vec<Self> {
        let places = references.iter().map(|run| {
            let all = run.requests.keys().flat_map(|request| places(request));
            all.collect::<BTreeSet<_>>()
        });
        let shared = places.reduce(|shared, next| &shared & &next);
        let shared = shared.unwrap_or_default();
        let widened = |request| {
            let parts = self::places(request).map(|place @ (.., index, part)| {
                let varies = index > 0 && !shared.contains(&place);
                if varies || is_id(index, part) {
                    ANY
                } else {
                    part
                }
            });
            parts.collect::<Vec<_>>()
        };
        let is_everywhere = |it| references.iter().all(|run| run.requests.contains_key(it));
        let mut widened_in: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
        for (index, run) in references.iter().enumerate() {
            for request in run.requests.keys().filter(|it| !is_everywhere(*it)) {
                let runs = widened_in.entry(widened(request)).or_default();
                runs.insert(index);
            }
        }
        let mut patterns: BTreeMap<_, bool> = BTreeMap::new();
        for request in references.iter().flat_map(|run| run.requests.keys()) {
            let (wide, narrow) = (widened(request), without_ids(request));
            // A request that only some references sent at all is not one whose parts vary.
            let runs = widened_in.get(&wide).map_or(0, BTreeSet::len);
            let is_open = runs == references.len() && wide != narrow;
            *(patterns.entry(if is_open { wide } else { narrow })).or_default() |= is_open;
        }
        let mut patterns = Vec::from_iter(patterns.into_iter().map(|(parts, is_open)| Self {
            parts: parts.into_iter().map(Into::into).collect(),
            is_open,
        }));
        patterns.sort_by_key(|it| it.parts.iter().filter(|part| *part == ANY).count());
        patterns
    }

    pub fn matches(&self, request: &str) -> bool {
        let mut parts = parts(request).enumerate();
        let is_alike = self.parts.iter().all(|own| {
            parts.next().is_some_and(|(index, part)| {
                own == part || own == ANY && (self.is_open || is_id(index, part))
            })
        });
        is_alike && parts.next().is_none()
    }
}

/// Such as `POST api.example.com:443/v1/orders/*`, with a star for each part in which these differ.
pub fn common_name<'a>(requests: impl IntoIterator<Item = &'a str>) -> String {
    let mut common: Option<Vec<&str>> = None;
    for request in requests {
        let common = common.get_or_insert_with(|| parts(request).collect());
        let differing = common.iter_mut().zip(parts(request));
        (differing.filter(|(known, part)| *known != part)).for_each(|(known, _)| *known = ANY);
    }
    match common.as_deref() {
        Some([method, host, port, path @ ..]) => {
            format!("{method} {host}:{port}/{}", path.join("/"))
        }
        _ => String::new(),
    }
}

/// Which agent does what changes under a fault, however well the references agree.
pub fn names_an_agent(request: &str) -> bool {
    parts(request).any(|part| part.starts_with("agent-") && is_id(FIRST_SEGMENT, part))
}

pub fn without_ids(request: &str) -> Vec<&str> {
    let star = |(index, part)| if is_id(index, part) { ANY } else { part };
    parts(request).enumerate().map(star).collect()
}

/// A rolled-back insert skips a serial number, so an id can vary though no reference shows it.
fn is_id(index: usize, part: &str) -> bool {
    let is_hex = part.len() >= 8 && part.bytes().all(|it| it.is_ascii_hexdigit());
    index >= FIRST_SEGMENT && (is_hex || part.bytes().any(|it| it.is_ascii_digit()))
}

fn parts(request: &str) -> impl Iterator<Item = &str> {
    let (method, target) = request.split_once(' ').unwrap_or_default();
    let (place, path) = target.split_once('/').unwrap_or_default();
    let (host, port) = place.rsplit_once(':').unwrap_or_default();
    [method, host, port].into_iter().chain(path.split('/'))
}

/// Each part with its request's method and length, and its own index.
fn places(request: &str) -> impl Iterator<Item = (&str, usize, usize, &str)> {
    let (method, length) = (parts(request).next(), parts(request).count());
    let place = move |(index, part)| (method.unwrap_or_default(), length, index, part);
    parts(request).enumerate().map(place)
}
