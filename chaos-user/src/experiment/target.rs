//! `[target]`: whose connections are hit.

use std::fmt::{self, Display, Formatter};
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use super::describe::{command_line, one_line};
use super::input::{Node, Place, Problem, Section, one_of};
use super::keys::{self, Group, Key, Shape, key};
use super::read::{Context, act, current_folder, existing_folder};
use super::values::{self, boolean, integer, list, text};
use super::{Amount, Started, Target, TwoPartName};

const MOST_STARTED_AGENTS: u32 = 1000;
/// The kernel's `PID_MAX_LIMIT`.
const HIGHEST_PID: u32 = 1 << 22;
const TARGET_FIELD: &str = r#"add `target`, such as {"pid": 4242} or {"cgroup": "/workers"}"#;

#[rustfmt::skip]
pub const SELECTORS: &[Key] = &[
    key("cgroup", Shape::TEXTS, "Cgroups, with their descendants.")
        .flag(Group::Target, "PATH", "Cgroups, with their descendants"),
    key("pid", Shape::Either(&Shape::AtLeast(1), r#"{"type": "array", "minItems": 1, "items": {"type": "integer", "minimum": 1}}"#), "Processes by id, with their children.")
        .flag(Group::Target, "PID", "Processes by id, with their children"),
    key("process", Shape::TEXTS, "Processes by name.")
        .flag(Group::Target, "NAME", "Processes by name or glob"),
    key("unit", Shape::TEXTS, "systemd units.")
        .flag(Group::Target, "NAME", "systemd units by name or glob"),
    key("container", Shape::TEXTS, "Docker or Podman containers, by name or id.")
        .flag(Group::Target, "NAME", "Docker or Podman containers by name, id or glob"),
    key("compose", Shape::TEXTS, "Compose services, each as `PROJECT/SERVICE`.")
        .flag(Group::Target, "PROJECT/SERVICE", "Compose services; either part may be a glob"),
    key("pod", Shape::TEXTS, "Kubernetes pods on this node, each as `NAMESPACE/NAME`.")
        .flag(Group::Target, "NAMESPACE/NAME", "Kubernetes pods on this node; either part may be a glob"),
    key("command", Shape::Command, "A command that pgchaos starts, in the file's folder."),
];

#[rustfmt::skip]
pub const OPTIONS: &[Key] = &[
    key("share", Shape::OrPercentage(r#"{"anyOf": [{"type": "integer", "minimum": 1}, {"type": "number", "exclusiveMinimum": 0, "maximum": 1}, {"const": "all"}]}"#),
        r#"How many of the agents are hit: a percentage (`"50%"` or `0.5`) or a number (`2`)."#)
        .default("all").flag(Group::Target, "AMOUNT", "How many of the agents are hit, such as 50% or 2 [default: {default}]"),
    key("count", Shape::Between(1, MOST_STARTED_AGENTS), "How many copies of `command` to start.")
        .default("1").flag(Group::Target, "N", "How many copies of the command to start [default: {default}]"),
    key("restart", Shape::Either(&Shape::Boolean, r#"{"const": "on-failure"}"#), r#"Whether to start a copy of `command` again when it exits, or `"on-failure"`."#)
        .otherwise(r#"`false`; with `[compare]`, `"on-failure"` for a worker"#).flag(Group::Target, "WHEN", "Start the command again whenever it exits, or with =on-failure when it fails"),
    key("folder", Shape::Text, "Where `command` alone runs, relative to the top level's `folder`.").otherwise("the top level's"),
    key("test", Shape::Text, "The node id of one test in the pytest suite that `command` runs. That test alone runs, and judges the run."),
];

/// Lists are never empty. Names and paths may be globs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Selector {
    Cgroup(Vec<String>),
    Pid(Vec<u32>),
    Process(Vec<String>),
    Unit(Vec<String>),
    Container(Vec<String>),
    /// Each is `PROJECT/SERVICE`.
    Compose(Vec<String>),
    /// Each is `NAMESPACE/NAME`.
    Pod(Vec<String>),
    Command(Started),
    /// Each fault finds what it hits by itself, and no agent is watched.
    Nobody,
}

impl Selector {
    pub fn is_started(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    pub fn is_in_containers(&self) -> bool {
        matches!(self, Self::Container(_) | Self::Compose(_))
    }

    pub fn started(&self) -> Option<&Started> {
        match self {
            Self::Command(started) => Some(started),
            _ => None,
        }
    }

    /// The one test that the command is to run.
    pub fn test(&self) -> Option<&str> {
        self.started()?.test.as_deref()
    }

    /// Whether an agent that has exited may come back.
    pub fn may_return(&self) -> bool {
        !matches!(self, Self::Command(started) if !started.restart)
    }
}

impl Display for Selector {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (key, names) = match self {
            Self::Nobody => return f.write_str("none"),
            Self::Cgroup(paths) => ("cgroup", paths),
            Self::Pid(pids) => ("pid", &pids.iter().map(u32::to_string).collect()),
            Self::Process(names) => ("process", names),
            Self::Unit(names) => ("unit", names),
            Self::Container(names) => ("container", names),
            Self::Compose(names) => ("compose", names),
            Self::Pod(names) => ("pod", names),
            Self::Command(started) => {
                write!(f, "command {}", command_line(&started.argv))?;
                if let Some(test) = &started.test {
                    write!(f, ", test {}", one_line(test))?;
                }
                if started.count > 1 {
                    write!(f, ", {} agents", started.count)?;
                }
                return f.write_str(match (started.restart, started.only_on_failure) {
                    (false, _) => "",
                    (true, false) => ", restarted on exit",
                    (true, true) => ", restarted on failure",
                });
            }
        };
        write!(f, "{key} {}", one_line(&names.join(", ")))
    }
}

pub fn read(section: &Section, faults: Option<&Node>, context: &Context) -> Option<Target> {
    let share = section.get_or_default("share", values::share);
    let count = section.get_or_default("count", |node| integer(node, 1..=MOST_STARTED_AGENTS));
    let (restart, only_on_failure) = section.get("restart", restart).unwrap_or_default();
    let help = "a run has one kind of target, which may be a list";
    let Some(key) = section.only_one_of(&keys::selectors(), help) else {
        if faults.is_some_and(need_no_target) {
            let (selector, share) = (Selector::Nobody, Amount::Percent(100.0));
            return Some(Target { selector, share });
        } else if context.may_lack_target {
            let problem = Problem::new("the file names no target");
            section.warn("", problem.help(format!("to run it, {}", add_a_flag())));
        } else if section.is_sound() {
            let help = context.is_request.then(|| TARGET_FIELD.into());
            let help = help.unwrap_or_else(add_a_flag);
            section.error_here(Problem::new("no target is given").help(help));
        }
        return None;
    };
    for option in ["count", "restart", "folder", "test"] {
        if key != "command" && section.has(option) {
            let cause = format!("`{option}` is for agents that pgchaos starts from a command");
            let help = "leave it out; to hit only some of the running agents, use `share`";
            section.error(option, Problem::new(cause).help(help));
        }
    }
    let names = || section.get(key, |node| some(node, text));
    let selector = match key {
        "cgroup" => Selector::Cgroup(names()?),
        "process" => Selector::Process(names()?),
        "unit" => Selector::Unit(names()?),
        "container" => Selector::Container(names()?),
        "compose" => Selector::Compose(section.get(key, |node| some(node, compose_service))?),
        "pod" => Selector::Pod(section.get(key, |node| some(node, pod))?),
        "pid" => {
            Selector::Pid(section.get(key, |node| some(node, |pid| integer(pid, 1..=HIGHEST_PID)))?)
        }
        _ => Selector::Command(Started {
            argv: section.get(key, values::argv)?,
            folder: match section.node(key)?.place {
                Place::File(_) => section
                    .get("folder", |node| existing_folder(node, context.folder))
                    .unwrap_or_else(|| context.folder.to_owned()),
                _ => current_folder(),
            },
            count,
            restart,
            only_on_failure,
            test: section.get("test", text),
        }),
    };
    let target = Target { selector, share };
    check(section, &target, context);
    Some(target)
}

fn compose_service(node: &Node) -> Result<String, Problem> {
    let help = "write PROJECT/SERVICE, such as shop/worker, or 'shop/*' for every service";
    two_part_name(node, help)
}

fn pod(node: &Node) -> Result<String, Problem> {
    let help = "write NAMESPACE/NAME, such as default/worker-0, or 'shop/worker-*' for a Deployment's pods";
    two_part_name(node, help)
}

fn two_part_name(node: &Node, help: &str) -> Result<String, Problem> {
    let name = text(node)?;
    match TwoPartName::parse(&name) {
        Ok(_) => Ok(name),
        Err(cause) => Err(Problem::new(cause).help(help)),
    }
}

/// Whether at all, and whether only after a failure.
fn restart(node: &Node) -> Result<(bool, bool), Problem> {
    if values::word(node).is_ok_and(|word| word == "on-failure") {
        return Ok((true, true));
    }
    let always = boolean(node).map_err(|it| it.help("or write \"on-failure\""))?;
    Ok((always, false))
}

fn add_a_flag() -> String {
    let flag = |key: &Key| Some(format!("--{} {}", key.name, key.flag?.1));
    let flags = Vec::from_iter(SELECTORS.iter().filter_map(flag));
    let flags = one_of(flags.iter().map(String::as_str));
    format!("add {flags}, or end the command line with -- COMMAND")
}

fn need_no_target(faults: &Node) -> bool {
    let each = list(faults, |fault| Ok(act::needs_no_target(fault)));
    each.is_ok_and(|each| !each.is_empty() && !each.contains(&false))
}

fn some<T>(node: &Node, read: fn(&Node) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
    match list(node, read)? {
        none if none.is_empty() => Err(Problem::new("the list is empty, so it names no target")),
        items => Ok(items),
    }
}

fn check(section: &Section, target: &Target, context: &Context) {
    match (&target.selector, target.share) {
        (Selector::Pid(pids), _) if pids.contains(&1) && !context.allow.pid_1 => {
            let cause = "PID 1 with its children is every process on the host";
            section.refuse("pid", cause, "if you mean it, pass --allow-pid-1");
        }
        (Selector::Cgroup(paths), _)
            if paths.iter().any(|path| is_root_cgroup(path)) && !context.allow.root_cgroup =>
        {
            let cause = "the root cgroup holds every process on the host";
            section.refuse("cgroup", cause, "if you mean it, pass --allow-root-cgroup");
        }
        (Selector::Command(it), _) if it.test.is_some() && (it.count > 1 || it.restart) => {
            let cause = "a test runs once, in one process";
            section.refuse("test", cause, "leave out `count` and `restart`");
        }
        (Selector::Command(Started { count, .. }), Amount::Count(share)) if share > *count => {
            let cause = format!("`share` is {share} agents of {count}, so all are hit");
            let help = format!("for a percentage, write \"{share}%\"");
            section.warn("share", Problem::new(cause).help(help));
        }
        _ => {}
    }
}

/// By its spelling alone. Links and globs are judged once the target is resolved.
fn is_root_cgroup(path: &str) -> bool {
    let path = Path::new(path);
    let mut depth = 0_usize;
    let below_mount = path.strip_prefix("/sys/fs/cgroup").unwrap_or(path);
    for component in below_mount.components() {
        match component {
            Component::Normal(_) => depth += 1,
            Component::ParentDir => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth == 0
}
