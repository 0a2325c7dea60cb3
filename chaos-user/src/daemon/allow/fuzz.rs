//! Any rule is read or refused, and no name gets past one that does not cover it.

use super::*;
use crate::fuzzing::Target;

/// An input is a rule, a space and a name.
#[test]
fn rules_and_names() {
    let target = Target {
        name: "allow rules",
        samples: &[
            "cgroup:/jobs/*/ci /jobs/a/ci/x",
            "unit:api-? api-1.service",
            "listener:80 jobs/a",
            "process:[a-c]* api",
        ],
        words: "any own database cgroup: unit: container: experiment: .. /../ // ** [! ] ? .slice",
        rounds: 1000,
    };
    let caller = Caller::over_tcp([127, 0, 0, 1].into());
    let fixed = ["cgroup:/jobs", "unit:api"].map(|rule| rule.parse().unwrap());
    let fixed = AllowList::of(&caller, &fixed);
    let mount = fixed.hierarchy.as_ref().unwrap().mount();
    target.text(|text| {
        let (rule, name) = text.split_once(' ').unwrap_or((text, ""));
        if fixed.admits(Scope::Cgroup, name) {
            let path = Path::new(name);
            let parts = path.strip_prefix(mount).unwrap_or(path).iter();
            let parts: Vec<_> = parts.filter(|&part| part != "/" && part != ".").collect();
            assert!(parts[0] == "jobs" && !parts.contains(&"..".as_ref()));
        }
        assert_eq!(
            fixed.admits(Scope::Unit, name),
            ["api", "api.service"].contains(&name)
        );

        let rules = [rule.parse().ok()?];
        let list = AllowList::of(&caller, &rules);
        let scopes = [Scope::Cgroup, Scope::Unit, Scope::Container, Scope::Process];
        Some(scopes.map(|scope| {
            let is_admitted = list.admits(scope, name);
            assert!(!is_admitted || rule.starts_with(scope.name()));
            is_admitted
        }))
    });
}
