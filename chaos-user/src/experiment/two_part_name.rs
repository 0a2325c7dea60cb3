//! A name with one slash, such as Compose's `PROJECT/SERVICE`. Either part may be a glob.

use std::fmt::{self, Display, Formatter};

use glob::Pattern;

#[derive(Clone, Debug)]
pub struct TwoPartName {
    pub first: Pattern,
    pub second: Pattern,
}

impl TwoPartName {
    /// The error is the cause alone, since only the caller knows what the parts are called.
    pub fn parse(text: &str) -> Result<Self, String> {
        let glob = |part| {
            Pattern::new(part)
                .map_err(|error| format!("{part:?} is not a valid glob: {}", error.msg))
        };
        match Vec::from_iter(text.split('/'))[..] {
            [_] => Err(format!("{text:?} has no slash")),
            ["", _] => Err(format!("{text:?} has nothing before its slash")),
            [_, ""] => Err(format!("{text:?} has nothing after its slash")),
            [first, second] => Ok(Self {
                first: glob(first)?,
                second: glob(second)?,
            }),
            _ => Err(format!("{text:?} has more than one slash")),
        }
    }

    pub fn matches(&self, first: &str, second: &str) -> bool {
        self.first.matches(first) && self.second.matches(second)
    }
}

impl Display for TwoPartName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.first, self.second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_matched_by_itself() {
        let name = TwoPartName::parse("shop/w*").unwrap();
        assert!(name.matches("shop", "worker"));
        assert!(!name.matches("shop", "db") && !name.matches("shop/w", "worker"));
    }

    #[test]
    fn a_refusal_says_what_is_wrong() {
        for (text, cause) in [
            ("shop", "no slash"),
            ("/worker", "nothing before"),
            ("shop/", "nothing after"),
            ("a/b/c", "more than one"),
            ("shop/[w", "not a valid glob"),
        ] {
            let error = TwoPartName::parse(text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
