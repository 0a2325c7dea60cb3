//! The ways in which an input is damaged.

use std::ops::Range;

use fastrand::Rng;

const LONGEST: usize = 1 << 15;

const CHARACTERS: &str = "\"'\\\n\r\t \0\u{1b}[]{}=:,.-_#$%@/*éİß\u{a0}\u{202e}\u{feff}²𝕏";
const NUMBERS: &str = "0 1 2 -1 0.5 -0.0 255 65536 2147483648 4294967295 4294967296 \
    9223372036854775807 18446744073709551615 18446744073709551616 1e9 3e8 1e308 1e-320 nan inf";

/// `kept` starts with so many `samples`, which are chosen as often as all the rest.
pub fn mutant(kept: &[Vec<u8>], samples: usize, words: &[&str], random: &mut Rng) -> Vec<u8> {
    let among = if random.bool() { samples } else { kept.len() };
    let mut input = kept[random.usize(..among)].clone();
    for _ in 0..1 << random.u32(..3) {
        let other = &kept[random.usize(..kept.len())];
        let at = random.usize(..=input.len());
        let there = random.usize(..=other.len());
        let (place, new): (Range<usize>, Vec<u8>) = match random.u32(..11) {
            0 => (span(&input, at, 1), vec![random.u8(..)]),
            1 => (span(&input, at, random.usize(1..8)), Vec::new()),
            2 => (at..at, character(random)),
            3 => (at..at, one_of(words, random)),
            4 => (token(&input, at), one_of(words, random)),
            5 => (token(&input, at), other[token(other, there)].into()),
            6 => (digits(&input, at), number(random)),
            7 => (
                at..at,
                other[span(other, there, random.usize(1..32))].into(),
            ),
            8 => (line(&input, at), Vec::new()),
            9 => (
                span(&input, line(&input, at).start, 0),
                other[line(other, there)].into(),
            ),
            _ if random.bool() => (at..input.len(), Vec::new()),
            _ => (
                at..at,
                input[span(&input, at, random.usize(1..4))].repeat(random.usize(..300)),
            ),
        };
        input.splice(place, new);
    }
    input.truncate(LONGEST);
    input
}

fn one_of(words: &[&str], random: &mut Rng) -> Vec<u8> {
    random.choice(words).copied().unwrap_or_default().into()
}

fn number(random: &mut Rng) -> Vec<u8> {
    one_of(&NUMBERS.split(' ').collect::<Vec<_>>(), random)
}

fn character(random: &mut Rng) -> Vec<u8> {
    let all: Vec<_> = CHARACTERS.chars().collect();
    String::from_iter(random.choice(all)).into()
}

fn span(input: &[u8], at: usize, length: usize) -> Range<usize> {
    at..input.len().min(at + length)
}

fn token(input: &[u8], at: usize) -> Range<usize> {
    run(input, at, |byte| {
        byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
    })
}

/// The first number from `at` on.
fn digits(input: &[u8], at: usize) -> Range<usize> {
    let before = input[at..].iter().take_while(|byte| !byte.is_ascii_digit());
    run(input, at + before.count(), |byte| {
        byte.is_ascii_digit() || *byte == b'.'
    })
}

/// With its line feed.
fn line(input: &[u8], at: usize) -> Range<usize> {
    let line = run(input, at, |&byte| byte != b'\n');
    span(input, line.start, line.len() + 1)
}

fn run(input: &[u8], at: usize, belongs: fn(&u8) -> bool) -> Range<usize> {
    let before = input[..at].iter().rev().take_while(|byte| belongs(byte));
    at - before.count()..at + input[at..].iter().take_while(|byte| belongs(byte)).count()
}
