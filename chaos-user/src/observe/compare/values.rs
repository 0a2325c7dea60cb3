//! Takes the times and the agents' names out of a value, wherever they stand in it.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

pub const TIME: &str = "<time>";
pub const AGENT: &str = "<agent>";
/// A number this close to the clock is a time: far enough for a lease or a retry.
const NEAR_SECONDS: u64 = 40 * 86_400;

pub struct Scrubber {
    /// Seconds since 1970.
    now: u64,
    names: Vec<String>,
}

impl Scrubber {
    /// PIDs are passed over: any number may equal one, and they differ among the references anyway.
    pub fn new<'a>(now: u64, agents: impl IntoIterator<Item = &'a String>) -> Self {
        let is_name = |it: &&String| !it.bytes().all(|byte| byte.is_ascii_digit());
        let mut names: Vec<_> = agents.into_iter().filter(is_name).cloned().collect();
        names.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        names.dedup();
        Self { now, names }
    }

    /// How many agents there are, at most.
    pub fn agents(&self) -> u64 {
        self.names.len() as u64
    }

    pub fn scrub<'a>(&self, value: &'a str) -> Cow<'a, str> {
        let mut value = Cow::Borrowed(value);
        for name in &self.names {
            if value.len() >= name.len() && value.contains(name.as_str()) {
                let found = value.match_indices(name.as_str());
                let found = found.map(|(start, _)| start..start + name.len());
                let found = found.filter(|it| stands_alone(&value, it));
                value = replaced(&value, found, AGENT).into_owned().into();
            }
        }
        if value.len() < 10 {
            return value;
        }
        let times = numbers(&value).filter_map(|number| {
            let rest = &value[number.start..];
            let length = timestamp(rest).or_else(|| self.epoch(rest, number.len()))?;
            Some(number.start..number.start + length)
        });
        match replaced(&value, times, TIME) {
            Cow::Owned(scrubbed) => scrubbed.into(),
            Cow::Borrowed(_) => value,
        }
    }

    /// The length of a time in seconds, or in thousandths, millionths or billionths of one.
    fn epoch(&self, text: &str, digits: usize) -> Option<usize> {
        let seconds = text
            .get(..10)
            .filter(|_| matches!(digits, 10 | 13 | 16 | 19))?;
        let is_near = seconds.parse::<u64>().ok()?.abs_diff(self.now) < NEAR_SECONDS;
        is_near.then(|| digits + fraction(&text[digits..]))
    }
}

fn stands_alone(text: &str, part: &Range<usize>) -> bool {
    !text[..part.start].ends_with(char::is_alphanumeric)
        && !text[part.end..].starts_with(char::is_alphanumeric)
}

/// Where the runs of digits are.
pub fn numbers(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(u8::is_ascii_digit)?;
        end = start + digits(&text[start..]);
        Some(start..end)
    })
}

/// A part that begins within the one before is passed over.
pub fn replaced<'a>(
    text: &'a str,
    parts: impl Iterator<Item = Range<usize>>,
    with: &str,
) -> Cow<'a, str> {
    let (mut result, mut end) = (String::new(), 0);
    for part in parts {
        if part.start >= end {
            result.extend([&text[end..part.start], with]);
            end = part.end;
        }
    }
    match end {
        0 => text.into(),
        _ => (result + &text[end..]).into(),
    }
}

/// The length of what begins like `2024-01-31T12:00`, with its seconds.
fn timestamp(text: &str) -> Option<usize> {
    let fits = |text: &[u8], form: &[u8]| {
        let fits = |(&byte, &wanted): (&u8, &u8)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'T' => matches!(byte, b'T' | b' '),
            _ => byte == wanted,
        };
        text.len() >= form.len() && text.iter().zip(form).all(fits)
    };
    let bytes = text.as_bytes();
    fits(bytes, b"0000-00-00T00:00").then(|| {
        let end = if fits(&bytes[16..], b":00") { 19 } else { 16 };
        end + fraction(&text[end..])
    })
}

fn fraction(text: &str) -> usize {
    let length = text.strip_prefix('.').map_or(0, digits);
    length + usize::from(length > 0)
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_names_go_and_the_rest_stays() {
        let agents = ["agent-1", "agent-12", "4711"].map(String::from);
        let scrubber = Scrubber::new(1_800_000_000, &agents);
        for (value, scrubbed) in [
            ("é agent-12:agent-1", "é <agent>:<agent>"),
            ("reagent-1 agent-13 4711", "reagent-1 agent-13 4711"),
            ("at 2024-01-31T12:00:07.25Z, 7", "at <time>Z, 7"),
            ("2024-01-31 12:00é", "<time>é"),
            ("1800000100.5 1799999999123", "<time> <time>"),
            ("1700000000 2024-01-31", "1700000000 2024-01-31"),
        ] {
            assert_eq!(scrubber.scrub(value), scrubbed);
        }
    }
}
