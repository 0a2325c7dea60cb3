//! A test's cases as text: one on each line, with `=>` between its columns.

use itertools::Itertools;

pub fn cases<const COLUMNS: usize>(table: &str) -> impl Iterator<Item = [&str; COLUMNS]> {
    assert!(table.contains("=>"), "the table has no case");
    (table.trim().lines()).map(|line| line.split("=>").map(str::trim).collect_array().expect(line))
}
