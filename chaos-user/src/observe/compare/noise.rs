//! Learns from the references what can be compared in a table.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::keys::{Keys, Largest};
use super::names::{self, ID, Role, STATE, Words};
use super::rules::{Mode, Noise, Rule, TableRules, is_within};
use super::scan::{Field, scan};
use super::snapshot::Stored;
use super::values::{AGENT, Scrubber, TIME, hash};

/// A JSON column with more paths has data for keys, and is compared whole.
const MOST_PATHS: usize = 256;

/// What one snapshot holds in one field.
struct Survey<'a> {
    field: Field<'a>,
    values: Values,
}

#[derive(Clone, Copy, Default)]
struct Values {
    count: u64,
    /// Of the multiset, with times and agents' names taken out.
    digest: u64,
    largest: Option<i64>,
    has_other_than_integers: bool,
    /// What was taken out.
    scrubbed: Option<Noise>,
}

type Surveys<'a> = BTreeMap<String, Survey<'a>>;

/// `references` is not empty.
pub fn learn(
    start: Option<Stored>,
    references: &[Stored],
    keys: &Keys,
    scrubber: &Scrubber,
) -> Result<TableRules> {
    let (first, table) = (references[0], references[0].table());
    let mut rules = TableRules {
        name: table.name.clone(),
        role: names::role(table),
        varies: references.iter().any(|it| it.rows() != first.rows()),
        is_written: true,
        fields: BTreeMap::new(),
        whole: BTreeSet::new(),
        open: BTreeSet::new(),
    };
    if rules.varies {
        return Ok(rules);
    }
    let others = references.iter().filter(|it| !it.is_copy_of(first));
    let distinct: Vec<_> = [first].into_iter().chain(others.copied()).collect();
    let survey_all = |whole: &BTreeSet<String>| -> Result<Vec<_>> {
        (distinct.iter().map(|it| survey(*it, whole, scrubber))).collect()
    };
    let mut surveys = survey_all(&rules.whole)?;
    rules.whole = surveys.iter().flat_map(crowded_columns).collect();
    if !rules.whole.is_empty() {
        surveys = survey_all(&rules.whole)?;
    }
    let is_untouched = start.is_some_and(|start| start.is_copy_of(first));
    let at_start = start.filter(|_| !is_untouched);
    let at_start = (at_start.map(|it| survey(it, &rules.whole, scrubber))).transpose()?;
    let at_start = at_start
        .as_ref()
        .or(surveys.first().filter(|_| is_untouched));
    let values_in = |surveys: &Surveys, name: &str| surveys.get(name).map(|it| it.values);
    rules.is_written = start.map_or(0, Stored::rows) != first.rows()
        || surveys.iter().flatten().any(|(name, end)| {
            let start = at_start.and_then(|it| values_in(it, name));
            start.unwrap_or_default().digest != end.values.digest
        });

    for (name, Survey { field, .. }) in surveys.iter().flatten() {
        if rules.fields.contains_key(name) {
            continue;
        }
        let all: Option<Vec<_>> = surveys.iter().map(|it| values_in(it, name)).collect();
        let Some(all) = all else {
            rules.open.insert(field.column.name.clone());
            (rules.fields).insert(name.clone(), Rule::new(Mode::Skipped, Noise::Varies));
            continue;
        };
        let largest = all.iter().filter_map(|it| it.largest).max();
        let largest = largest.filter(|_| !all.iter().any(|it| it.has_other_than_integers));
        let largest = largest.map(|at_end| Largest {
            at_start: at_start.and_then(|it| values_in(it, name)?.largest),
            at_end,
        });
        let mut rule = Rule::by_name(&table.name, field);
        if names::is_row_version(table, name) && !field.column.is_key {
            rule = Rule::new(Mode::Bookkeeping, Noise::Bookkeeping);
        } else if rule.mode == Mode::Value {
            rule.noise = all.iter().find_map(|it| it.scrubbed);
            rule = keys.rule(table, field, largest).unwrap_or(rule);
        }
        rules.fields.insert(name.clone(), by_values(rule, &all));
    }
    rules.open.extend(objects_of_noise(&surveys[0], &rules));
    rules.role = role_by_values(&rules, start, first, scrubber);
    while distinct.len() > 1
        && let Some((name, noise)) = worst_field(&rules, &distinct, scrubber)?
        && let Some(rule) = rules.fields.get_mut(&name)
    {
        *rule = match rule.mode {
            Mode::Presence => Rule::new(Mode::Skipped, rule.noise.unwrap_or(noise)),
            _ => Rule::new(Mode::Presence, noise),
        };
    }
    Ok(rules)
}

/// The objects within documents that hold several values, all of which vary, as a map of versions does.
fn objects_of_noise(surveys: &Surveys, rules: &TableRules) -> Vec<String> {
    let holds_only_noise = |object: &&String| {
        let within = surveys.iter().filter(|(name, _)| is_within(name, object));
        let values = within.filter(|(_, it)| it.values.count > 0);
        let noise: Vec<_> = values.map(|(name, _)| rules.fields[name].noise).collect();
        noise.len() > 1 && noise.iter().all(|it| *it == Some(Noise::Varies))
    };
    let paths = surveys.iter().filter(|(_, it)| it.field.is_path());
    let names = paths.map(|(name, _)| name);
    names.filter(holds_only_noise).cloned().collect()
}

/// A table called `workers` may list employees, and one of any name may list the agents.
fn role_by_values(
    rules: &TableRules,
    start: Option<Stored>,
    end: Stored,
    scrubber: &Scrubber,
) -> Role {
    let names_agents = rules
        .fields
        .values()
        .any(|it| it.noise == Some(Noise::Agent));
    let may_register = names::may_register_agents(end.table());
    let has_one_each = start.is_none_or(|it| it.rows() == 0) && end.rows() <= scrubber.agents();
    match rules.role {
        Role::Data | Role::Log if names_agents && may_register && has_one_each => Role::Agents,
        Role::Agents if !(names_agents || may_register || has_one_each) => Role::Data,
        role => role,
    }
}

/// Compares less of a field on which the references disagree.
fn by_values(rule: Rule, all: &[Values]) -> Rule {
    let agree = |of: fn(&Values) -> u64| all.iter().all(|it| of(it) == of(&all[0]));
    let noise = rule.noise.unwrap_or(Noise::Varies);
    match rule.mode {
        _ if !agree(|it| it.count) => Rule::new(Mode::Skipped, noise),
        Mode::Value if !agree(|it| it.digest) => Rule::new(Mode::Presence, noise),
        Mode::Bookkeeping if !agree(|it| it.digest) => Rule::new(Mode::Skipped, noise),
        _ => rule,
    }
}

fn survey<'a>(
    stored: Stored<'a>,
    whole: &BTreeSet<String>,
    scrubber: &Scrubber,
) -> Result<Surveys<'a>> {
    let mut all: Vec<Values> = Vec::new();
    let fields = scan(stored, whole, |fields, cells| {
        all.resize(fields.len(), Values::default());
        for (index, value) in cells {
            let (values, scrubbed) = (&mut all[*index], scrubber.scrub(value));
            values.count += 1;
            values.digest = values.digest.wrapping_add(hash(&scrubbed));
            match value.parse() {
                Ok(integer) => values.largest = values.largest.max(Some(integer)),
                Err(_) => values.has_other_than_integers = true,
            }
            if values.scrubbed.is_none() && scrubbed != *value {
                let marks = [(AGENT, Noise::Agent), (TIME, Noise::Time)].into_iter();
                let mut found = marks.filter(|(mark, _)| scrubbed.contains(mark));
                values.scrubbed = found.next().map(|(_, noise)| noise);
            }
        }
    })?;
    all.resize(fields.len(), Values::default());
    let surveys = fields.into_iter().zip(all);
    Ok((surveys.map(|(field, values)| (field.name.clone(), Survey { field, values }))).collect())
}

fn crowded_columns(surveys: &Surveys) -> Vec<String> {
    let mut paths: BTreeMap<&String, usize> = BTreeMap::new();
    for Survey { field, .. } in surveys.values() {
        *paths.entry(&field.column.name).or_default() += 1;
    }
    paths.retain(|_, count| *count > MOST_PATHS);
    paths.into_keys().cloned().collect()
}

/// Digests of a table's rows, with an entry for each compared field.
#[derive(PartialEq)]
struct Digests {
    alone: Vec<u64>,
    without: Vec<u64>,
    /// With the fields before it.
    up_to: Vec<u64>,
}

/// The field to compare less of, while the references disagree on the fields taken together.
fn worst_field(
    rules: &TableRules,
    references: &[Stored],
    scrubber: &Scrubber,
) -> Result<Option<(String, Noise)>> {
    let table = references[0].table();
    let compared = rules.fields.iter().filter(|(_, it)| it.mode.is_compared());
    let mut compared: Vec<_> = compared.collect();
    // The fields that say most about a row are the last to go.
    compared.sort_by_cached_key(|(name, rule)| {
        let words = Words::of_field(name);
        let is_key = table.column(name).is_some_and(|it| it.is_key);
        let place = table.columns.iter().position(|it| it.name == **name);
        let tells = (!is_key, !words.ends_with(ID), !words.has(STATE));
        (rule.mode == Mode::Presence, tells, place.is_none(), place)
    });
    let names: Vec<_> = compared.into_iter().map(|(name, _)| name).collect();
    let all = references
        .iter()
        .map(|it| digests(*it, rules, &names, scrubber));
    let all = all.collect::<Result<Vec<_>>>()?;
    let agree = |of: fn(&Digests) -> &Vec<u64>, place: usize| {
        all.iter().all(|it| of(it)[place] == of(&all[0])[place])
    };
    let places = || 0..names.len();
    let Some(first_to_disagree) = places().find(|&place| !agree(|it| &it.up_to, place)) else {
        return Ok(None);
    };
    let (place, noise) = match places().find(|&place| !agree(|it| &it.alone, place)) {
        Some(place) => (place, Noise::Varies),
        None => {
            let only_cause = places().rfind(|&place| agree(|it| &it.without, place));
            (
                only_cause.unwrap_or(first_to_disagree),
                Noise::VariesTogether,
            )
        }
    };
    Ok(Some((names[place].clone(), noise)))
}

fn digests(
    stored: Stored,
    rules: &TableRules,
    names: &[&String],
    scrubber: &Scrubber,
) -> Result<Digests> {
    let zeros = || vec![0u64; names.len()];
    let (mut alone, mut without, mut up_to, mut terms) = (zeros(), zeros(), zeros(), zeros());
    let mut known: Vec<(Option<usize>, Mode)> = Vec::new();
    scan(stored, &rules.whole, |fields, cells| {
        for field in &fields[known.len()..] {
            let place = names.iter().position(|name| **name == field.name);
            known.push((place, rules.mode(field)));
        }
        terms.fill(0);
        for (index, value) in cells {
            if let (Some(place), mode) = known[*index] {
                let term = hash((place, mode.reduce(value, scrubber)));
                terms[place] = terms[place].wrapping_add(term);
            }
        }
        let (total, mut so_far) = (terms.iter().fold(0, |a, b| b.wrapping_add(a)), 0u64);
        for (place, &term) in terms.iter().enumerate() {
            so_far = so_far.wrapping_add(term);
            alone[place] = alone[place].wrapping_add(mix(term));
            without[place] = without[place].wrapping_add(mix(total.wrapping_sub(term)));
            up_to[place] = up_to[place].wrapping_add(mix(so_far));
        }
    })?;
    Ok(Digests {
        alone,
        without,
        up_to,
    })
}

/// Without this, a sum over rows of sums over fields would not say which values share a row.
fn mix(sum: u64) -> u64 {
    fastrand::Rng::with_seed(sum).u64(..)
}
