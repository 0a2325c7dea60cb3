use std::time::Duration;

use clap::{Command, FromArgMatches};

use super::*;
use crate::experiment::{Draft, Plan, Selector};

const FILE: &str = "name = 'x'\nduration = '30s'\nseed = 1\n\
    [target]\ncommand = 'worker'\ncount = 4\n[[fault]]\nkind = 'reset'\n";

fn flags<T: Args + FromArgMatches>(line: &str) -> T {
    let command = T::augment_args(Command::new("pgchaos").no_binary_name(true));
    let matches = command.try_get_matches_from(shlex::split(line).unwrap());
    T::from_arg_matches(&matches.unwrap()).unwrap()
}

fn run(line: &str) -> Result<Plan, Refusal> {
    Draft::parse(FILE, "x.toml", "/folder")?.plan(&flags::<RunFlags>(line).overrides()?)
}

fn inject(line: &str) -> Result<Plan, Refusal> {
    flags::<InjectFlags>(line).plan()
}

#[test]
fn flags_override_the_file() {
    let plan = run("--pid 7,8 --pid '9\n10' --seed 5 --duration 1m").unwrap();
    assert_eq!(plan.target.selector, Selector::Pid(vec![7, 8, 9, 10]));
    assert_eq!(
        (plan.seed, plan.faults[0].lasts),
        (5, Duration::from_secs(60))
    );
}

#[test]
fn a_command_after_the_dashes_runs_in_the_current_folder() {
    let started = |line| match run(line).unwrap().target.selector {
        Selector::Command(started) => started,
        other => panic!("{other:?}"),
    };
    assert_eq!(started("").folder.to_str(), Some("/folder"));
    let given = started("--restart -- sh -c 'a | b, c'");
    assert_eq!(given.argv, ["sh", "-c", "a | b, c"]);
    assert_eq!(given.folder, std::env::current_dir().unwrap());
    assert_eq!((given.count, given.restart), (4, true));
}

#[test]
fn each_safety_limit_is_lifted_by_the_flag_that_it_names() {
    for (line, flag) in [
        ("--pid 1", "--allow-pid-1"),
        ("--cgroup /", "--allow-root-cgroup"),
        ("--port 22", "--allow-ssh-port"),
        ("--duration 61m", "--allow-long-duration"),
    ] {
        assert!(run(line).unwrap_err().0.contains(flag), "{line}");
        run(&format!("{line} {flag}")).unwrap();
    }
}

#[test]
fn an_injection_lasts_a_minute_or_as_long_as_its_command() {
    for (line, seconds) in [
        ("reset --pid 7", 60),
        ("reset --pid 7 --at 5s --for 2s", 7),
        ("reset -- worker", 3600),
        ("reset --at 5s -- worker", 3600),
    ] {
        let plan = inject(line).unwrap();
        assert_eq!(
            (plan.duration.as_secs(), plan.settle),
            (seconds, Duration::ZERO),
            "{line}"
        );
    }
}

#[test]
fn mistakes_in_flags_are_told_in_flags() {
    for (line, message) in [
        (
            "reset --pid 7 --for 30",
            "--for: the duration 30 has no unit",
        ),
        ("reset --pid 7 --for 2h", "--allow-long-duration"),
        ("latency --pid 7", "`--delay 50ms`"),
        (
            "reset --pid 7 --when after-commit --min-rows 1",
            "add `--sql` or `--statement`",
        ),
        ("rest --pid 7", "did you mean \"reset\"?"),
        ("reset", "no target"),
        ("reset --pid ''", "--pid: expected a whole number"),
        ("reset --pid 7 -- worker", "cannot both"),
    ] {
        let refusal = inject(line).unwrap_err().0;
        assert!(refusal.contains(message), "{line}: {refusal}");
    }
}

#[test]
fn a_flag_moves_a_built_in_s_service_and_a_misspelt_one_gets_a_warning() {
    let draft = Draft::load("llm-timeout").unwrap();
    let overrides =
        |line: &str| flags::<RunFlags>(&format!("--pid 7 --service {line}")).overrides();
    let plan = draft.plan(&overrides("llm=[::1]:8000").unwrap()).unwrap();
    assert_eq!(plan.services[0].to_string(), "llm ([::1]:8000)");
    let warnings = draft.check_with(&overrides("lm=8000").unwrap()).unwrap();
    assert!(warnings[0].contains("no fault is on"), "{warnings:?}");
    assert!(overrides("8000").is_err());
}

#[test]
fn an_injection_is_on_the_one_service_that_its_flags_point_to() {
    let service = |flags| {
        inject(&format!("reset --pid 7 {flags}")).map(|plan| plan.faults[0].service.clone())
    };
    assert_eq!(service("--service 8000").unwrap(), "port 8000");
    assert_eq!(service("--service llm=8000").unwrap(), "llm");
    assert_eq!(
        service("--service a=1 --service b=2 --service b").unwrap(),
        "b"
    );
    assert!(service("--service a=1 --service b=2").is_err());
    assert!(service("--service llm").is_err());
}
