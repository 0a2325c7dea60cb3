//! Tells whether a statement in the program and one on the wire are the same.

use std::sync::LazyLock;

use chaos_ebpf::wire::collapsed_forms;
use itertools::Itertools;
use regex_lite::Regex;

/// What a driver that fills in the parameters itself may add to a statement.
const WORDS_OF_VALUES: [&str; 5] = ["null", "true", "false", "array", "e"];

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"::\w+|(\w+|[-+*/<>=(),?])").expect("the pattern is valid"));

/// A statement's keywords, names and operators, which are alike in the program's text and on the wire.
pub struct Words {
    words: Vec<String>,
    is_whole: bool,
}

impl Words {
    /// Of each statement in `sql`.
    pub fn of(sql: &str) -> Vec<Self> {
        let of_form = |text: &str| {
            // A cast and a sign may be the driver's too.
            let tokens = TOKEN.captures_iter(text).filter_map(|it| it.get(1));
            let words = tokens.map(|it| it.as_str());
            let words = words.filter(|it| !WORDS_OF_VALUES.contains(it));
            let is_sign =
                |before: &&str, word: &&str| *word == "-" && !before.ends_with(is_of_a_name);
            Self {
                words: words
                    .dedup_by(is_sign)
                    .filter(|it| !"(),?".contains(it))
                    .map(String::from)
                    .collect(),
                is_whole: true,
            }
        };
        Vec::from_iter(collapsed_forms(sql).iter().map(|it| of_form(&it.text)))
    }

    /// Of a statement's start, whose last word may be cut short.
    pub fn of_start(sql: &str) -> Option<Self> {
        Self::of(sql).pop().map(Self::into_start)
    }

    pub fn into_start(self) -> Self {
        Self {
            is_whole: false,
            ..self
        }
    }

    pub fn resembles(&self, other: &Self) -> bool {
        self.words == other.words || self.begins(other) || other.begins(self)
    }

    fn begins(&self, other: &Self) -> bool {
        let start = self.words.split_last().filter(|_| !self.is_whole);
        start.is_some_and(|(last, whole)| {
            let beside = other.words.get(whole.len());
            other.words.starts_with(whole) && beside.is_some_and(|it| it.starts_with(last))
        })
    }
}

fn is_of_a_name(last: char) -> bool {
    last.is_alphanumeric() || "_?)".contains(last)
}
