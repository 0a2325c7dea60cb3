//! Feeds a parser damaged copies of good inputs. The targets are the `fuzz` tests beside the parsers.
//!
//! By default each runs a fixed number of inputs from a fixed seed. `PGCHAOS_FUZZ_SECONDS` runs
//! each for that long instead, and `PGCHAOS_FUZZ_SEED` starts elsewhere.

mod mutate;

use std::collections::HashSet;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

const MOST_KEPT: usize = 2000;

pub struct Target<'a> {
    pub name: &'a str,
    pub samples: &'a [&'a str],
    /// What means something to the parser, parted by spaces.
    pub words: &'a str,
    /// How many inputs the short form tries.
    pub rounds: u64,
}

impl Target<'_> {
    /// `check` panics on a wrong result, and otherwise says roughly what came of the input. An
    /// input with a new outcome is kept to be damaged further, which leads deeper into the parser.
    pub fn bytes<O: Hash + Eq>(&self, check: impl Fn(&[u8]) -> O) {
        let seconds = setting("PGCHAOS_FUZZ_SECONDS").map(Duration::from_secs);
        let seed = setting("PGCHAOS_FUZZ_SEED").unwrap_or(0);
        let words: Vec<_> = self.words.split_whitespace().collect();
        let mut kept: Vec<Vec<u8>> = self.samples.iter().map(|&it| it.into()).collect();
        let (mut random, mut outcomes) = (Rng::with_seed(seed), HashSet::new());
        let attempt = |input: &[u8]| catch_unwind(AssertUnwindSafe(|| check(input))).ok();

        let (started, mut round) = (Instant::now(), 0);
        while seconds.map_or(round < self.rounds, |limit| started.elapsed() < limit) {
            let input = match self.samples.get(round as usize) {
                Some(&sample) => sample.into(),
                None => mutate::mutant(&kept, self.samples.len(), &words, &mut random),
            };
            round += 1;
            let Some(outcome) = attempt(&input) else {
                let least = shrunk(input, |input| attempt(input).is_none());
                let (name, least) = (self.name, least.escape_ascii());
                panic!("{name}: input {round} of seed {seed} fails: b\"{least}\"");
            };
            if kept.len() < MOST_KEPT && outcomes.insert(outcome) {
                kept.push(input);
            }
        }
        let count = outcomes.len();
        assert!(count > 1, "{}: every input came to the same", self.name);
        println!("{}: {round} inputs, {count} outcomes", self.name);
    }

    pub fn text<O: Hash + Eq>(&self, check: impl Fn(&str) -> O) {
        self.bytes(|input| check(&String::from_utf8_lossy(input)));
    }
}

/// A message's first line without the numbers and quotations, in which alike mistakes differ.
pub fn gist(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let own_words = line.split('"').next().unwrap_or_default();
    own_words.replace(char::is_numeric, "")
}

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?.parse();
    Some(value.unwrap_or_else(|_| panic!("{name} is not a whole number")))
}

/// Cuts ever smaller pieces out, for as long as the rest still fails.
fn shrunk(mut input: Vec<u8>, fails: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    const MOST_ATTEMPTS: usize = 1000;
    let (mut piece, mut at) = (input.len().div_ceil(2), 0);
    for _ in 0..MOST_ATTEMPTS {
        if at >= input.len() {
            (piece, at) = (piece / 2, 0);
        }
        if piece == 0 {
            break;
        }
        let without = [&input[..at], &input[input.len().min(at + piece)..]].concat();
        match fails(&without) {
            true => input = without,
            false => at += piece,
        }
    }
    input
}

#[test]
#[should_panic(expected = "fails: b\"<>\"")]
fn a_planted_bug_is_found_and_shrunk() {
    let target = Target {
        name: "planted",
        samples: &["a <b> c"],
        words: "",
        rounds: 10_000,
    };
    target.text(|text| assert!(!text.contains("<>")));
}
