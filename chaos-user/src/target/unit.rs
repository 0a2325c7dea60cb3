//! systemd units, found by their cgroups: that covers users' units too, and needs no D-Bus.

use glob::Pattern;

use super::{Cgroup, Hierarchy};

const SUFFIXES: [&str; 3] = [".service", ".scope", ".slice"];

/// The units whose names match. As for `systemctl`, `.service` may be left out.
pub fn matching(hierarchy: &Hierarchy, pattern: &Pattern) -> Vec<(String, Cgroup)> {
    let named = hierarchy.all().into_iter().filter_map(|cgroup| {
        let unit = cgroup.name.file_name()?.to_str()?.to_owned();
        let short = unit.strip_suffix(".service").unwrap_or(&unit);
        // Escapes such as `\x2d` are no globs.
        let matches = [&unit, short]
            .iter()
            .any(|name| pattern.matches(name) || pattern.as_str() == *name);
        (is_unit(&unit) && matches).then_some((unit, cgroup))
    });
    named.collect()
}

/// The innermost service or scope that holds this cgroup.
pub fn unit_of(cgroup: &Cgroup) -> Option<String> {
    let mut parts = cgroup.name.iter().rev().filter_map(|part| part.to_str());
    parts
        .find(|part| is_unit(part) && !part.ends_with(".slice"))
        .map(str::to_owned)
}

pub fn is_unit(name: &str) -> bool {
    SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}
