//! systemd units, found by their cgroups: that covers users' units too, and needs no D-Bus.

use glob::Pattern;

use super::{Cgroup, Hierarchy};

const SUFFIXES: [&str; 3] = [".service", ".scope", ".slice"];

/// The units whose names match. As for `systemctl`, `.service` may be left out.
pub fn matching(hierarchy: &Hierarchy, pattern: &Pattern) -> Vec<(String, Cgroup)> {
    let named = hierarchy.all().into_iter().filter_map(|cgroup| {
        let unit = unit_named(cgroup.name.file_name()?.to_str()?)?.to_owned();
        let short = unit.strip_suffix(".service").unwrap_or(&unit);
        // Escapes such as `\x2d` are no globs.
        let matches = |name: &str| pattern.matches(name) || pattern.as_str() == name;
        (matches(&unit) || matches(short)).then_some((unit, cgroup))
    });
    named.collect()
}

/// The innermost service or scope that holds this cgroup.
pub fn unit_of(cgroup: &Cgroup) -> Option<String> {
    let innermost = units_of(cgroup).find(|unit| !unit.ends_with(".slice"));
    innermost.map(str::to_owned)
}

/// The units that hold this cgroup, the innermost first.
pub fn units_of(cgroup: &Cgroup) -> impl Iterator<Item = &str> {
    let parts = cgroup.name.iter().rev();
    parts.filter_map(|part| unit_named(part.to_str()?))
}

pub fn is_unit(name: &str) -> bool {
    SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// systemd puts `_` before a name that could be one of the kernel's files, such as
/// `memory.service`, and before one that starts with `_` itself.
fn unit_named(cgroup_name: &str) -> Option<&str> {
    Some(cgroup_name.strip_prefix('_').unwrap_or(cgroup_name)).filter(|name| is_unit(name))
}

#[test]
fn one_leading_underscore_is_systemds_escape() {
    let cgroup = Cgroup {
        name: "/_cpu.slice/__own.service/_memory.scope/inner".into(),
        folder: "/".into(),
        id: 0,
    };
    let units: Vec<_> = units_of(&cgroup).collect();
    assert_eq!(units, ["memory.scope", "_own.service", "cpu.slice"]);
}
