//! From the tree to a plan, a table at a time.
//!
//! Where a value is wrong, the mistake is noted and a default stands in, so that one pass finds
//! every mistake. The plan that comes out is used only if nothing was noted.

mod act;
mod events;
mod fault;
mod injection;
mod judging;
mod kind;
mod postgres;
mod preset;
mod rules;
mod services;
mod target;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use injection::injection;

use super::describe::span;
use super::input::{Node, Notes, Problem, Section, Value, keys};
use super::values::{self, duration, integer, positive_duration, text};
use super::{Allow, Fault, Plan, Server};
use fault::Timeline;
use services::Services;

const FORMAT: u32 = 1;
const MOST_FAULTS: usize = 32;
const LONGEST_WITHOUT_FLAG: Duration = Duration::from_secs(3600);
const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

/// What reading needs besides the tree.
pub struct Context<'a> {
    pub folder: &'a Path,
    pub allow: Allow,
    pub probes: super::Probes,
    /// For `check`, since flags may yet give one.
    pub may_lack_target: bool,
    pub is_request: bool,
    /// Looks up an environment variable.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// `None` if there is no target, or for a mistake that is in `notes`.
pub fn experiment(root: &Node, context: &Context, notes: &Notes) -> Option<Plan> {
    // The keys of a later format would only bury the one message that matters.
    if let Some(format) = root.get("format")
        && let Err(problem) = known_format(format)
    {
        notes.error(&format.place, problem);
        return None;
    }
    let top = Section::open(keys::TOP, Some(root), notes);
    let name = top.require("name", "\"my-experiment\"", one_line);
    let hypothesis = top.get("hypothesis", text);
    let length = top.require("duration", "\"30s\"", positive_duration);
    if let Some(length) = length {
        limit_duration(&top, "duration", length, context.allow);
    }
    let baseline = top.get("baseline", duration).unwrap_or_default();
    let settle = top.get("settle", duration).unwrap_or(DEFAULT_SETTLE);
    let seed = seed(&top);

    let target = target::read(&top.table("target"), top.node("fault"), context);
    let postgres = postgres::read(&top.table("postgres"), target.as_ref(), context);
    let has_database = !matches!(postgres.server, Server::Existing { dsn: None, .. });
    let mut services = Services::read(top.node("services"), context.allow, notes);
    let faults = faults(&top, length, &mut services, |section, fault| {
        act::check_setting(section, fault, &postgres.server, target.as_ref(), context)
    });
    let services = services.finish(&faults, &postgres.server);
    let health = judging::health(&top.table("health"), has_database);
    let abort = judging::abort(&top.table("abort"), length);
    let rollback = top.table("rollback").get("command", values::argv);
    let queue = judging::queue(&top.table("queue"), has_database);
    let events = events::read(&top.table("events"), context.folder);
    let expect = judging::expect(&top.table("expect"), has_database, settle);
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
        show_literals: top.get("show_literals", values::boolean).unwrap_or(false),
        end_early: top.get("end_early", values::boolean).unwrap_or(false),
        transcribes: false,
        allow: context.allow,
        probes: context.probes,
    })
}

/// The `folder` of this table, which is relative to `base`; without one, `base`.
pub fn folder(table: &Node, base: &Path, notes: &Notes) -> PathBuf {
    let Some(node) = table.get("folder") else {
        return base.to_owned();
    };
    existing_folder(node, base).unwrap_or_else(|problem| {
        notes.error(&node.place, problem);
        base.to_owned()
    })
}

fn existing_folder(node: &Node, base: &Path) -> Result<PathBuf, Problem> {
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
    if nodes.is_empty() {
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
    nodes
        .filter_map(|node| {
            let section = top.nested("fault", Some(node));
            fault::read(&section, timeline, services).inspect(|fault| check(&section, fault))
        })
        .collect()
}
