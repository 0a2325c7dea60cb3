//! `[target]`: whose connections are hit.

use std::path::{Component, Path};

use super::{Context, act, current_folder, existing_folder};
use crate::experiment::input::keys::SELECTORS;
use crate::experiment::input::{Node, Place, Problem, Section};
use crate::experiment::values::{self, boolean, integer, list, text};
use crate::experiment::{Amount, Selector, Started, Target};

const MOST_STARTED_AGENTS: u32 = 1000;
/// The kernel's `PID_MAX_LIMIT`.
const HIGHEST_PID: u32 = 1 << 22;
const TARGET_FLAGS: &str = "add --cgroup PATH, --pid PID, --process NAME, --unit NAME or \
    --container NAME, or end the command line with -- COMMAND";
const TARGET_FIELD: &str = r#"add `target`, such as {"pid": 4242} or {"cgroup": "/workers"}"#;

pub fn read(section: &Section, faults: Option<&Node>, context: &Context) -> Option<Target> {
    let share = section.get("share", values::share);
    let count = section.get("count", |node| integer(node, 1..=MOST_STARTED_AGENTS));
    let restart = section.get("restart", boolean);
    let key = section.only_one_of(
        &SELECTORS,
        "a run has one kind of target, which may be a list",
    );
    let Some(key) = key else {
        if faults.is_some_and(need_no_target) {
            let (selector, share) = (Selector::Nobody, Amount::Percent(100.0));
            return Some(Target { selector, share });
        } else if context.may_lack_target {
            let problem = Problem::new("the file names no target");
            section.warn("", problem.help(format!("to run it, {TARGET_FLAGS}")));
        } else if section.is_sound() {
            let help = if context.is_request {
                TARGET_FIELD
            } else {
                TARGET_FLAGS
            };
            section.error_here(Problem::new("no target is given").help(help));
        }
        return None;
    };
    for option in ["count", "restart", "folder"] {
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
            count: count.unwrap_or(1),
            restart: restart.unwrap_or(false),
        }),
    };
    let share = share.unwrap_or(Amount::Percent(100.0));
    let target = Target { selector, share };
    check(section, &target, context);
    Some(target)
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
        (Selector::Pid(pids), _) if pids.contains(&1) && !context.allow.pid_1 => section.error(
            "pid",
            Problem::new("PID 1 with its children is every process on the host")
                .help("if you mean it, pass --allow-pid-1"),
        ),
        (Selector::Cgroup(paths), _)
            if paths.iter().any(|path| is_root_cgroup(path)) && !context.allow.root_cgroup =>
        {
            section.error(
                "cgroup",
                Problem::new("the root cgroup holds every process on the host")
                    .help("if you mean it, pass --allow-root-cgroup"),
            );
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
    for component in path
        .strip_prefix("/sys/fs/cgroup")
        .unwrap_or(path)
        .components()
    {
        match component {
            Component::Normal(_) => depth += 1,
            Component::ParentDir => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth == 0
}
