use super::*;

fn admits(rule: &str, scope: Scope, name: &str) -> bool {
    let caller = Caller::over_tcp([127, 0, 0, 1].into());
    let rules = [rule.parse().unwrap()];
    let list = AllowList::of(&caller, &rules);
    list.check_name(scope, name).is_ok()
}

#[test]
fn a_cgroup_rule_admits_what_is_below_it_and_nothing_beside_it() {
    let mount = Hierarchy::find().unwrap().mount().display().to_string();
    let by_its_folder = format!("{mount}/jobs/a");
    for name in ["/jobs", "jobs", "/jobs/", "/jobs/a/b", &by_its_folder] {
        assert!(admits("cgroup:/jobs", Scope::Cgroup, name), "{name}");
    }
    for name in "/ /jobs2 /other/jobs /jobs/../other /jobs/.* /job? /*".split(' ') {
        assert!(!admits("cgroup:/jobs", Scope::Cgroup, name), "{name}");
    }
}

#[test]
fn a_star_in_a_cgroup_rule_spans_one_level() {
    assert!(admits("cgroup:/jobs/*/ci", Scope::Cgroup, "/jobs/a/ci/x"));
    assert!(!admits("cgroup:/jobs/*/ci", Scope::Cgroup, "/jobs/a/b/ci"));
    assert!(!admits("cgroup:/jobs/*", Scope::Cgroup, "/jobs"));
    assert!(!admits("cgroup:/jobs/*", Scope::Cgroup, "/jobs/.."));
}

#[test]
fn a_glob_in_a_request_must_be_the_rules_own() {
    assert!(admits("process:worker-?", Scope::Process, "worker-1"));
    assert!(admits("process:worker-?", Scope::Process, "worker-?"));
    assert!(!admits("process:worker-?", Scope::Process, "worker-*"));
}

#[test]
fn a_rule_speaks_for_its_own_kind_of_target() {
    assert!(admits("container:web", Scope::Container, "web"));
    assert!(!admits("container:web", Scope::Process, "web"));
    assert!(!admits("own", Scope::Process, "web"));
    assert!(admits("any", Scope::Process, "web"));
}

#[test]
fn a_compose_rule_admits_only_its_project_and_service() {
    let admits = |rule, name| admits(rule, Scope::Compose, name);
    assert!(admits("compose:shop/*", "shop/worker") && admits("compose:shop/*", "shop/*"));
    for name in ["shop2/worker", "*/worker", "shop/w*", "*/*"] {
        assert!(!admits("compose:shop/*", name), "{name}");
    }
    assert!(!admits("container:*", "shop/worker"));
}

#[test]
fn a_pod_rule_admits_only_its_namespace_and_names() {
    let admits = |rule, name| admits(rule, Scope::Pod, name);
    assert!(admits("pod:shop/w*", "shop/worker-0") && admits("pod:shop/w*", "shop/w*"));
    for name in ["shop/db", "shop2/worker", "*/worker", "shop/*"] {
        assert!(!admits("pod:shop/w*", name), "{name}");
    }
    assert!(!admits("compose:shop/*", "shop/worker"));
    assert!("pod:worker".parse::<AllowRule>().is_err());
}

#[test]
fn a_unit_may_lack_its_suffix_on_either_side() {
    assert!(admits("unit:api", Scope::Unit, "api.service"));
    assert!(admits("unit:api.service", Scope::Unit, "api"));
    assert!(!admits("unit:api", Scope::Unit, "api.slice"));
    assert!(!admits("unit:*.service", Scope::Unit, "system.slice"));
}

#[test]
fn a_rule_that_means_nothing_is_refused() {
    let senseless =
        "all cgroup cgroup: pid:7 own:me listener:http unit:[a compose:shop compose:a/b/c";
    for text in senseless.split(' ').chain([""]) {
        assert!(text.parse::<AllowRule>().is_err(), "{text}");
    }
}
