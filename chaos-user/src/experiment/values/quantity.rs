//! Numbers, with and without units.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;

use super::scalar;
use crate::experiment::Amount;
use crate::experiment::input::{Node, Problem, quoted};

/// Keeps sums of durations, in nanoseconds, far from overflow.
const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn expected(wanted: &str, written: &str) -> Problem {
    Problem::new(format!("expected {wanted}, found {}", quoted(written)))
}

pub fn integer<T>(node: &Node, range: RangeInclusive<T>) -> Result<T, Problem>
where
    T: FromStr + PartialOrd + Display,
{
    let wanted = format!("a whole number from {} to {}", range.start(), range.end());
    let written = scalar(node, &wanted)?;
    let whole = written.strip_suffix(".0").unwrap_or(written);
    let digits = whole.replace('_', "");
    let number = digits.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| expected(&wanted, written))
}

pub fn duration(node: &Node) -> Result<Duration, Problem> {
    let written = scalar(node, "a duration")?;
    if written.starts_with('-') {
        return Err(Problem::new("a duration cannot be negative"));
    }
    match decimal(written) {
        Some(0.0) => return Ok(Duration::ZERO),
        Some(number) => {
            let help = format!("write \"{number}s\" for seconds, or use ms, m or h");
            return Err(Problem::new(format!("the duration {number} has no unit")).help(help));
        }
        None => {}
    }
    // In lower case, since whoever writes `5M` here means minutes and not months.
    let spelt = written.to_lowercase().replace(char::is_whitespace, " ");
    let zero = if spelt.starts_with('.') { "0" } else { "" };
    let has_split_number = (spelt.split_whitespace().tuple_windows())
        .any(|(a, b)| a.ends_with(char::is_numeric) && b.starts_with(char::is_numeric));
    match humantime::parse_duration(&format!("{zero}{spelt}")) {
        Ok(duration) if duration > LONGEST_DURATION => Err(expected("at most 365 days", written)),
        Ok(duration) if !has_split_number => Ok(duration),
        _ => Err(expected("a duration", written)
            .help("write it like \"500ms\", \"1.5s\", \"90s\" or \"1m30s\"")),
    }
}

pub fn positive_duration(node: &Node) -> Result<Duration, Problem> {
    match duration(node)? {
        short if short < Duration::from_millis(1) => Err(Problem::new("this must be at least 1ms")),
        duration => Ok(duration),
    }
}

/// Finite and not negative.
pub(super) fn decimal(text: &str) -> Option<f64> {
    let number = text.trim().parse::<f64>().ok();
    number.filter(|number| number.is_finite() && number.is_sign_positive())
}

fn percentage(text: &str) -> Option<f64> {
    decimal(text.strip_suffix('%')?).filter(|&percent| percent <= 100.0)
}

/// From 0 to 100, with or without the sign.
pub fn percent(node: &Node) -> Result<f64, Problem> {
    const WANTED: &str = "a percentage from 0 to 100";
    let written = scalar(node, WANTED)?;
    let bare = decimal(written).filter(|&percent| percent <= 100.0);
    percentage(written)
        .or(bare)
        .ok_or_else(|| expected(WANTED, written))
}

pub fn probability(node: &Node) -> Result<f64, Problem> {
    const WANTED: &str = "a probability from 0 to 1, or a percentage";
    let written = scalar(node, WANTED)?;
    match (percentage(written), decimal(written)) {
        (Some(percent), _) => Ok(percent / 100.0),
        (_, Some(chance @ ..=1.0)) => Ok(chance),
        (_, Some(number @ ..=100.0)) => {
            Err(expected(WANTED, written).help(format!("did you mean \"{number}%\"?")))
        }
        _ => Err(expected(WANTED, written).help("write it like 0.3 or \"30%\"")),
    }
}

/// `50%` or `2`.
pub(super) fn amount(text: &str) -> Option<Amount> {
    let count = text.parse().ok().map(Amount::Count);
    percentage(text).map(Amount::Percent).or(count)
}

pub fn share(node: &Node) -> Result<Amount, Problem> {
    const WANTED: &str = "a percentage up to 100% or a number of agents";
    let written = scalar(node, WANTED)?;
    let all = written.eq_ignore_ascii_case("all").then_some(1.0);
    let fraction = decimal(written).filter(|&part| part <= 1.0).or(all);
    // Rounded, or 0.07 would be 7.000000000000001%.
    let fraction = fraction.map(|part| Amount::Percent((part * 1e8).round() / 1e6));
    match amount(written).or(fraction) {
        Some(Amount::Count(0) | Amount::Percent(0.0)) => {
            Err(Problem::new("a share of 0 would hit no agent")
                .help("leave it out to hit them all"))
        }
        Some(amount) => Ok(amount),
        None => Err(expected(WANTED, written).help("write it like \"50%\" or 2")),
    }
}

/// A number and its unit.
fn split_unit(text: &str) -> Option<(f64, &str)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    Some((decimal(&number.replace('_', ""))?, unit.trim()))
}

/// What `k`, `Mi` and the like multiply by.
fn multiplier(prefix: &str) -> Option<f64> {
    let prefix = prefix.to_lowercase();
    let (letter, base) = match prefix.strip_suffix('i') {
        Some(letter) if !letter.is_empty() => (letter, 1024_f64),
        _ => (prefix.as_str(), 1000_f64),
    };
    let power = ["", "k", "m", "g"].iter().position(|&it| it == letter)?;
    Some(base.powi(power as i32))
}

/// In bytes.
pub(super) fn size(text: &str) -> Option<f64> {
    let (number, unit) = split_unit(text)?;
    let unit = unit.to_lowercase();
    let prefix = ["bytes", "byte", "b"]
        .iter()
        .find_map(|end| unit.strip_suffix(end));
    Some(number * multiplier(prefix.unwrap_or(&unit))?)
}

pub fn bytes(node: &Node) -> Result<u64, Problem> {
    const WANTED: &str = "a number of bytes";
    let written = scalar(node, WANTED)?;
    match size(written) {
        Some(size) if size <= f64::from(u32::MAX) => Ok(size.round() as u64),
        Some(_) => Err(expected("less than 4GiB", written)),
        None => Err(expected(WANTED, written).help("write it like 4096, \"64KiB\" or \"1MB\"")),
    }
}

/// In bytes a second.
pub fn rate(node: &Node) -> Result<u64, Problem> {
    let written = scalar(node, "a rate")?;
    let rate = split_unit(written).and_then(|(number, unit)| {
        let per_second = ["/s", "/sec", "ps"]
            .iter()
            .find_map(|end| unit.strip_suffix(end));
        let unit = per_second.unwrap_or(unit).trim();
        let lower = unit.to_lowercase();
        let (prefix, bits) = match lower.trim_end_matches('s') {
            spelt if spelt.ends_with("bit") => (spelt.strip_suffix("bit")?, 1.0),
            spelt if spelt.ends_with("byte") => (spelt.strip_suffix("byte")?, 8.0),
            _ if unit.ends_with('B') => (unit.strip_suffix('B')?, 8.0),
            // `Mbps` is always bits, but people write `mb/s` for either.
            _ if written.ends_with("bps") => (unit.strip_suffix('b')?, 1.0),
            _ => return None,
        };
        Some(number * multiplier(prefix)? * bits / 8.0)
    });
    match rate {
        Some(rate @ 1.0..=1e12) => Ok(rate.round() as u64),
        Some(_) => Err(expected("a rate from 1B/s to 1000GB/s", written)),
        None => Err(expected("a rate in bytes or in bits", written)
            .help("write it like \"1MB/s\" for bytes or \"8Mbit\" for bits")),
    }
}
