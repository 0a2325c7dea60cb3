//! From the tree to a plan, a table at a time.
//!
//! Where a value is wrong, the mistake is noted and a default stands in, so that one pass finds
//! every mistake. The plan that comes out is used only if nothing was noted.

pub mod act;
mod chains;
pub mod events;
pub mod expectations;
pub mod fault;
mod injection;
pub mod postgres;
mod preset;
mod rules;
mod services;
#[cfg(test)]
mod tests;
pub mod trigger;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use injection::injection;

use super::describe::span;
use super::input::{Diagnostics, Node, Problem, Section, Value};
use super::keys::{self, Group, Key, Shape, key};
use super::values::{self, duration, integer, positive_duration, text};
use super::{Allow, Fault, Plan, Server, compare, load, target};
use fault::Timeline;
use services::Services;

const FORMAT: u32 = 1;
pub const MOST_FAULTS: usize = 32;
const LONGEST_WITHOUT_FLAG: Duration = Duration::from_secs(3600);

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("name", Shape::Text, "One line that names the run.").required(),
    key("hypothesis", Shape::Text, "What you expect to hold, in words."),
    key("duration", Shape::Duration, "How long faults may run.")
        .required().flag(Group::Timing, "TIME", "How long faults may run, such as 30s or 5m"),
    key("baseline", Shape::Duration, "How long to watch before the first fault.")
        .default("0s").flag(Group::Timing, "TIME", "How long to watch before the first fault"),
    key("settle", Shape::Duration, "The longest wait for recovery after rollback. It ends early once all is well.")
        .default("10s").flag(Group::Timing, "TIME", "The longest wait for recovery after rollback"),
    key("seed", Shape::AtLeast(0), "A whole number that fixes the random choices.")
        .otherwise("random").flag(Group::Seed, "N", "Repeats an earlier run's random choices [default: random]"),
    key("end_early", Shape::Boolean, "End the faults' time once every fault has fired all its `times`, and its `hold` is over.").default("false"),
    key("folder", Shape::Text, "Where commands run and paths start, relative to the file.").otherwise("the file's"),
    key("show_literals", Shape::Boolean, "Record statements as they were sent. By default their strings and numbers become `?`.")
        .default("false").flag(Group::Recording, "", "Record statements as they were sent, without masking their strings and numbers"),
    key("format", Shape::Json(r#"{"const": 1}"#), "The version of the file format. A later one is refused.").default("1"),
    key("postgres", Shape::Table("{}"), "The database. With neither `dsn` nor `port`, a `command` target gets a disposable server."),
    key("services", Shape::Json(SERVICES), r#"Other TCP services that faults may act on, by name: `"HOST:PORT"`, or a port on any host."#),
    key("target", Shape::Table("{}"), "The agents that are hit. Give one kind of target, here or as a flag."),
    key("fault", Shape::Table(r#"{"not": {"anyOf": [{"required": ["sql", "statement"]}, {"required": ["sqlstate", "status"]}, {"required": ["after_bytes", "after_request_bytes"]}]}}"#),
        "The faults, which may overlap or follow one another. `run` needs one, and `explore` none."),
    key("health", Shape::Table(r#"{"oneOf": [{"required": ["command"]}, {"required": ["http"]}, {"required": ["sql"]}]}"#),
        "Your own test of the whole swarm, in place of what the traffic shows. Give one of `command`, `http` and `sql`."),
    key("abort", Shape::Table("{}"), "When to stop the run and roll back."),
    key("rollback", Shape::Table("{}"), "Rollback is always automatic. This adds a step to it."),
    key("queue", Shape::Table(r#"{"anyOf": [{"required": ["preset"]}, {"required": ["tasks"]}, {"required": ["executions"]}]}"#),
        "How the checks read your task queue. Give a `preset`, or `tasks`, `executions` or both."),
    key("events", Shape::Table("{}"), "Where the agents' own events are. JSON lines from a `command` target need no key."),
    key("expect", Shape::Table("{}"), "The limits that the run is judged by."),
    key("load", Shape::Table("{}"), "Drives a server that `command` under `[target]` starts. It is never hit."),
    key("compare", Shape::Table("{}"), "Judges the run by three runs without faults. It needs no key."),
    key("explore", Shape::Table("{}"), "Which cells `explore` tries."),
];

const SERVICES: &str = r#"{
    "type": "object",
    "propertyNames": {"pattern": "^[A-Za-z][A-Za-z0-9_-]{0,39}$", "not": {"const": "database"}},
    "additionalProperties": {"type": ["string", "integer"], "pattern": "^([^/@ ]*:)?[0-9]{1,5}$", "minimum": 1, "maximum": 65535}
}"#;

#[rustfmt::skip]
pub const ROLLBACK: &[Key] = &[
    key("command", Shape::Command, "Runs as part of the rollback."),
];

/// What reading needs besides the tree.
pub struct Context<'a> {
    pub folder: &'a Path,
    pub allow: Allow,
    pub probes: super::Probes,
    /// For `check`, since flags may yet give one.
    pub may_lack_target: bool,
    pub is_for_exploring: bool,
    pub is_request: bool,
    /// Looks up an environment variable.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// `None` if there is no target, or for a mistake that is in `diagnostics`.
pub fn experiment(root: &Node, context: &Context, diagnostics: &Diagnostics) -> Option<Plan> {
    // The keys of a later format would only bury the one message that matters.
    if let Some(format) = root.get("format")
        && let Err(problem) = known_format(format)
    {
        diagnostics.error(&format.place, problem);
        return None;
    }
    let top = Section::open(keys::TOP, Some(root), diagnostics);
    let name = top.require("name", "\"my-experiment\"", one_line);
    let hypothesis = top.get("hypothesis", text);
    let length = top.require("duration", "\"30s\"", positive_duration);
    if let Some(length) = length {
        limit_duration(&top, "duration", length, context.allow);
    }
    let baseline = top.get_or_default("baseline", duration);
    let settle = top.get_or_default("settle", duration);
    let seed = seed(&top);

    let target_table = top.table("target");
    let target = target::read(&target_table, top.node("fault"), context);
    let postgres = postgres::read(&top.table("postgres"), target.as_ref(), context);
    let has_database = !matches!(postgres.server, Server::Existing { dsn: None, .. });
    let mut services = Services::read(top.node("services"), context.allow, diagnostics);
    let faults = faults(&top, length, context, &mut services, |section, fault| {
        act::check_setting(section, fault, &postgres.server, target.as_ref(), context)
    });
    let services = services.finish(&faults, &postgres.server, context.is_for_exploring);
    let health = expectations::health(&top.table("health"), has_database);
    let abort = expectations::abort(&top.table("abort"), length);
    let rollback = top.table("rollback").get("command", values::argv);
    let queue = expectations::queue(&top.table("queue"), has_database);
    let events = events::read(&top.table("events"), context.folder);
    let expect = expectations::expect(&top.table("expect"), has_database, settle);
    let load = load::read(&top.table("load"), target.as_ref());
    let agents = (target.as_ref(), target_table.has("restart"));
    let compare = compare::read(&top.table("compare"), agents, &postgres);
    let explore = compare::selection(&top.table("explore"), compare.is_some());
    Some(Plan {
        name: name?,
        hypothesis,
        duration: length?,
        baseline,
        settle,
        seed,
        folder: context.folder.to_owned(),
        postgres,
        services,
        target: target?,
        faults,
        health,
        abort,
        rollback,
        queue,
        events,
        expect,
        load,
        compare,
        explore,
        show_literals: top.get_or_default("show_literals", values::boolean),
        end_early: top.get_or_default("end_early", values::boolean),
        transcribes: false,
        map_page: None,
        allow: context.allow,
        probes: context.probes,
    })
}

/// The `folder` of this table, which is relative to `base`; without one, `base`.
pub fn folder(table: &Node, base: &Path, diagnostics: &Diagnostics) -> PathBuf {
    let Some(node) = table.get("folder") else {
        return base.to_owned();
    };
    existing_folder(node, base).unwrap_or_else(|problem| {
        diagnostics.error(&node.place, problem);
        base.to_owned()
    })
}

pub fn existing_folder(node: &Node, base: &Path) -> Result<PathBuf, Problem> {
    let folder = base.join(text(node)?).canonicalize().ok();
    folder.filter(|folder| folder.is_dir()).ok_or_else(|| {
        Problem::new("there is no such folder")
            .help(format!("it is relative to {}", base.display()))
    })
}

pub fn current_folder() -> PathBuf {
    std::env::current_dir().unwrap_or_else(|_| ".".into())
}

fn known_format(node: &Node) -> Result<(), Problem> {
    match integer(node, 1..=u32::MAX)? {
        FORMAT => Ok(()),
        later => Err(Problem::new(format!(
            "the file is in format {later}, and this version of pgchaos reads format {FORMAT}"
        ))
        .help("upgrade pgchaos")),
    }
}

fn one_line(node: &Node) -> Result<String, Problem> {
    match text(node)? {
        name if name.contains(char::is_control) => {
            Err(Problem::new("the name must be one line of printable text"))
        }
        name => Ok(name),
    }
}

fn seed(top: &Section) -> u64 {
    // A random one is short enough to retype, and exact in readers that hold numbers as doubles.
    top.get("seed", |node| integer(node, 0..=u64::MAX))
        .unwrap_or_else(|| fastrand::u32(..).into())
}

fn limit_duration(section: &Section, key: &str, length: Duration, allow: Allow) {
    if length > LONGEST_WITHOUT_FLAG && !allow.long_duration {
        let cause = format!(
            "faults would run for {}, which is over an hour",
            span(length)
        );
        let help = "if you mean it, pass --allow-long-duration";
        section.error(key, Problem::new(cause).help(help));
    }
}

fn faults(
    top: &Section,
    length: Option<Duration>,
    context: &Context,
    services: &mut Services,
    check: impl Fn(&Section, &Fault),
) -> Vec<Fault> {
    let nodes = match top.node("fault").map(|node| (node, &node.value)) {
        Some((_, Value::List(nodes))) => nodes.as_slice(),
        Some((node, Value::Table(_))) => {
            let problem =
                Problem::new("a fault's header takes double brackets, as there can be several");
            top.error("fault", problem.help("write [[fault]]"));
            std::slice::from_ref(node)
        }
        Some((node, _)) => std::slice::from_ref(node),
        None => &[],
    };
    if nodes.is_empty() && !context.is_for_exploring {
        let help = "add a [[fault]] table with, for example, `kind = \"reset\"`";
        top.missing(
            "fault",
            Problem::new("the experiment has no fault").help(help),
        );
    }
    if let Some(excess) = nodes.get(MOST_FAULTS) {
        let cause = format!(
            "there are {} faults, and the limit is {MOST_FAULTS}",
            nodes.len()
        );
        let problem = Problem::new(cause).help("to repeat a fault, give it `every`");
        top.nested("fault", Some(excess)).error_here(problem);
    }
    let timeline = Timeline::Within(length.unwrap_or(Duration::MAX));
    let nodes = nodes.iter().take(MOST_FAULTS);
    let count = nodes.len();
    let (sections, faults): (Vec<_>, Vec<_>) = nodes
        .filter_map(|node| {
            let section = top.nested("fault", Some(node));
            let fault = fault::read(&section, timeline, services)?;
            check(&section, &fault);
            Some((section, fault))
        })
        .unzip();
    // The name of one that could not be read would seem to be missing.
    if faults.len() == count {
        chains::check(&sections, &faults);
    }
    faults
}
