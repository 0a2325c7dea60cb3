//! The patterns of `[compare] ignore`. Each names something and all that is within it, with or
//! without the schema. A glob stays between two dots.

use glob::Pattern;

use super::catalog::TableName;

pub struct Ignore(Vec<Vec<Pattern>>);

impl Ignore {
    pub fn new(patterns: &[String]) -> Self {
        // What is no glob, such as `a[`, stands for itself.
        let part = |part| Pattern::new(part).or_else(|_| Pattern::new(&Pattern::escape(part)));
        let parts = |pattern| str::split(pattern, '.').flat_map(part).collect();
        Self(patterns.iter().map(|it| parts(it)).collect())
    }

    /// `path` begins with the schema.
    pub fn has(&self, path: &[impl AsRef<str>]) -> bool {
        self.any(path, |pattern, parts| pattern.len() <= parts.len())
    }

    pub fn has_table(&self, table: &TableName) -> bool {
        self.has(&[&table.schema, &table.name])
    }

    pub fn has_field(&self, table: &TableName, field: &str) -> bool {
        self.has(&[&table.schema, &table.name, field])
    }

    /// Whether a pattern names this column, or a path that may be within it.
    pub fn reaches_into(&self, table: &TableName, column: &str) -> bool {
        self.any(&[&table.schema, &table.name, column], |_, _| true)
    }

    fn any(&self, path: &[impl AsRef<str>], fits: impl Fn(&[Pattern], &[&str]) -> bool) -> bool {
        if self.0.is_empty() {
            return false;
        }
        [0, 1].into_iter().any(|skipped| {
            let parts = path.iter().skip(skipped);
            let parts: Vec<_> = parts.flat_map(|it| it.as_ref().split('.')).collect();
            self.0.iter().any(|pattern| {
                let mut pairs = pattern.iter().zip(&parts);
                fits(pattern, &parts) && pairs.all(|(glob, part)| glob.matches(part))
            })
        })
    }
}

/// The pattern that matches this name.
pub fn spelling(name: &str) -> String {
    Pattern::escape(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(pattern: &str, path: &[&str]) -> bool {
        Ignore::new(&[pattern.into()]).has(path)
    }

    #[test]
    fn a_pattern_covers_what_is_within_it_with_or_without_the_schema() {
        let path = ["app", "jobs", "args.user.name"];
        for pattern in ["app", "jobs", "app.j*", "*.args", "jobs.args.*.name"] {
            assert!(has(pattern, &path), "{pattern}");
        }
        for pattern in ["args", "*name", "jobs.arg", "jobs.args.user.name.x", ""] {
            assert!(!has(pattern, &path), "{pattern}");
        }
        assert!(!has("jobs.*", &["app", "jobs"]));
    }

    #[test]
    fn any_name_has_a_spelling() {
        for name in ["a[1]", "a.b", "**", "a[", "?"] {
            assert!(has(&spelling(name), &["public", name]), "{name}");
            assert!(!has(&spelling(name), &["public", "x"]), "{name}");
        }
    }
}
