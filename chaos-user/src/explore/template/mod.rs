//! Writes the experiment file of each cell: the user's own, with one fault and its timing.

mod formatting;

use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Table, Value};

use self::formatting::{in_order, mask_passwords, portable_path, span};
use super::map::Map;
use super::occurrences::needs_a_row;
use super::point::{FaultKind, InjectionPoint};
use crate::experiment::{Draft, Overrides, Plan, Refusal, Selector, Started, When};
use crate::history::Work;

/// Long enough to tell a lock that nothing frees from one that is on its way out.
const LEAST_HOLD: Duration = Duration::from_millis(2500);
/// How far a hold outlasts a limit of `[expect]`, so that the limit can be judged.
const BEYOND_THE_LIMIT: Duration = Duration::from_secs(1);
/// Longer than the second over which a storm of retries is measured.
const OUTAGE: Duration = Duration::from_millis(1500);
const BEFORE_THE_OUTAGE: Duration = Duration::from_millis(500);
/// A load may be over sooner than that.
const AFTER_THE_FIRST_ANSWER: Duration = Duration::from_millis(1);
/// How long a fault waits for its statement, beyond twice the time that it took to appear.
const STATEMENT_WAIT: Duration = Duration::from_secs(10);
/// A frequent statement is hit once the agents are at work, and not at its very first run.
const MOST_SKIPPED: u64 = 2;
const RUNS_FOR_EACH_SKIP: u64 = 10;

/// The top-level keys that each cell sets for itself.
const OWN_KEYS: [&str; 7] = [
    "name",
    "hypothesis",
    "duration",
    "baseline",
    "seed",
    "end_early",
    "folder",
];

const FAULT_KEYS: [&str; 5] = ["kind", "sqlstate", "severity", "when", "statement"];

/// Whether an outage causes these depends on the statement that it happens to land on. Each
/// statement has its own cells, whose files fail every time.
const LEFT_TO_OTHER_CELLS: [&str; 5] = [
    "duplicate-execution",
    "lost-write",
    "stuck-task",
    "broken-correlation",
    "broken-invariant",
];
const LEFT_BY_THE_COMPARISON: [&str; 4] = [
    "duplicate-write",
    "missing-write",
    "diverged-data",
    "repeated-call",
];

pub struct Template {
    pub(super) plan: Plan,
    pub(super) started: Started,
    common: Table,
    /// The same, without passwords.
    without_passwords: Table,
}

impl Template {
    pub fn new(plan: Plan, mut common: Table) -> Result<Self, Refusal> {
        let Selector::Command(started) = plan.target.selector.clone() else {
            return Err(Refusal::new(
                "`explore` starts the agents afresh for each cell, so it needs their command\n  \
                 help: give `command` under [target], or `-- COMMAND…`",
            ));
        };
        if started.test.is_some() {
            return Err(Refusal::new(
                "`explore` chooses the test of each cell itself\n  \
                 help: leave out `test` under [target]; to explore one test, give its node id to pytest",
            ));
        }
        common.retain(|key, _| !OWN_KEYS.contains(&key) && key != "explore");
        let dsn = plan.postgres.server.dsn();
        if let (Some(dsn), Some(Value::Table(postgres))) = (dsn, common.get_mut("postgres")) {
            let url = dsn.without_password().url_with_password();
            postgres.insert("dsn".into(), url.into());
        }
        let mut without_passwords = common.clone();
        without_passwords
            .iter_mut()
            .for_each(|(_, it)| mask_passwords(it));
        Ok(Self {
            without_passwords,
            plan,
            started,
            common,
        })
    }

    /// All that the cells have in common, to tell whether a map is of this experiment.
    pub(super) fn fingerprint(&self) -> String {
        self.without_passwords.to_string()
    }

    pub(super) fn setup_file(&self) -> Option<PathBuf> {
        let written = self.common.get("postgres")?.get("setup")?.as_str()?;
        self.plan.folder.join(written).canonicalize().ok()
    }

    /// Of a run's notes, the findings that only the cell's own file allowed, as `KIND: SUMMARY`.
    pub(super) fn left_to_other_cells(&self, notes: &[String]) -> Vec<String> {
        let (allowed, kinds) = (&self.plan.expect.allow, self.allowed_in_an_outage());
        let kinds = kinds.filter(|&kind| !allowed.iter().any(|it| it == kind));
        let firsts = kinds.filter_map(|kind| {
            let mut findings = notes.iter().filter_map(|it| it.strip_prefix("allowed "));
            findings.find(|it| it.starts_with(&format!("{kind}:")))
        });
        firsts.map(Into::into).collect()
    }

    fn allowed_in_an_outage(&self) -> impl Iterator<Item = &'static str> {
        let compared = LEFT_BY_THE_COMPARISON
            .into_iter()
            .filter(|_| self.plan.compare.is_some());
        LEFT_TO_OTHER_CELLS.into_iter().chain(compared)
    }

    /// The experiment with no fault, from which the statements are learnt where there is no `[compare]`.
    pub(super) fn recording(&self, length: Option<Duration>) -> Result<Plan, Refusal> {
        let mut top = self.top("recording", length.unwrap_or(self.plan.duration));
        top.insert("end_early".into(), length.is_none().into());
        let mut common = self.common.clone();
        common.insert("settle".into(), "0s".into());
        let mut plan = self.read(&self.file(top, common, &[], None))?;
        // A recording does not wait for the work to come to rest.
        plan.expect.command = None;
        Ok(plan)
    }

    pub(super) fn experiment(&self, map: &Map, point: &InjectionPoint) -> Result<Plan, Refusal> {
        self.read(&self.cell(map, point, None, None))
    }

    /// Each plan comes from a file's text, so that a repro means the same as its cell.
    fn read(&self, text: &str) -> Result<Plan, Refusal> {
        let mut overrides = Overrides::default();
        (overrides.allow, overrides.probes) = (self.plan.allow, self.plan.probes);
        overrides.is_for_exploring = true;
        let (mut plan, _said_already) =
            Draft::parse(text, "the cell", "/")?.plan_and_warnings(&overrides)?;
        // With `[compare]`, the statements come from the first reference alone.
        plan.transcribes = self.plan.compare.is_none();
        Ok(plan)
    }

    /// The same experiment, as a file to keep in `home`.
    pub(super) fn repro(
        &self,
        map: &Map,
        point: &InjectionPoint,
        findings: &[&str],
        home: &Path,
    ) -> String {
        let hypothesis = format!("This fault causes no {}.", findings.join(" and no "));
        self.cell(map, point, Some(hypothesis), Some(home))
    }

    fn cell(
        &self,
        map: &Map,
        point: &InjectionPoint,
        hypothesis: Option<String>,
        home: Option<&Path>,
    ) -> String {
        let statement = map.statement(&point.statement);
        let first = statement.and_then(|it| it.after.as_ref());
        let points: Vec<&InjectionPoint> = first.into_iter().chain([point]).collect();
        let holds: Duration = points
            .iter()
            .filter_map(|point| self.hold(point.kind))
            .sum();
        let duration = statement.map_or(OUTAGE, |it| {
            holds + STATEMENT_WAIT + 2 * Duration::from_secs(it.seen.first_at as u64)
        });
        // A repro's references must fit into it too.
        let duration = match map.work {
            Some(Work::Suite) => self.plan.duration + holds,
            Some(_) => (self.plan.duration)
                .max(holds + STATEMENT_WAIT + 2 * Duration::from_secs(map.lasts as u64)),
            None => duration,
        };
        let mut top = self.top(&point.slug(), duration);
        top.insert("end_early".into(), true.into());
        top.extend(hypothesis.map(|text| ("hypothesis".into(), text.into())));
        if points[0].when == When::Request {
            let is_server = map.work == Some(Work::Server);
            let baseline = if is_server {
                AFTER_THE_FIRST_ANSWER
            } else {
                BEFORE_THE_OUTAGE
            };
            top.insert("baseline".into(), span(baseline));
        }
        let faults: Vec<_> = points.iter().map(|point| self.fault(map, point)).collect();
        let mut common = home
            .map_or(&self.common, |_| &self.without_passwords)
            .clone();
        if point.when == When::Request {
            let already = self.plan.expect.allow.iter().map(String::as_str);
            allow(
                &mut common,
                already
                    .chain(self.allowed_in_an_outage().map(|it| -> &str { it }))
                    .collect(),
            );
        }
        if let Some(test) = &point.test {
            common.remove("compare");
            if let Some(Value::Table(target)) = common.get_mut("target") {
                target.retain(|key, _| key != "restart");
                target.insert("test".into(), test.as_str().into());
            }
        }
        self.file(top, common, &faults, home)
    }

    fn top(&self, name: &str, duration: Duration) -> Table {
        let seed = self.plan.seed;
        let seed = i64::try_from(seed).map_or_else(|_| seed.to_string().into(), Value::from);
        Table::from_iter([
            ("name".into(), format!("{}-{name}", self.plan.name).into()),
            ("duration".into(), span(duration)),
            ("seed".into(), seed),
        ])
    }

    fn fault(&self, map: &Map, point: &InjectionPoint) -> Table {
        let keys = point
            .kind
            .keys()
            .into_iter()
            .chain([("when", point.when.name())]);
        let mut fault = Table::from_iter(keys.map(|(key, value)| (key.into(), value.into())));
        let Some(seen) = map.statement(&point.statement).map(|it| &it.seen) else {
            fault.insert("for".into(), span(OUTAGE));
            return fault;
        };
        fault.insert("statement".into(), seen.text.as_str().into());
        fault.insert("times".into(), 1.into());
        fault.extend(
            self.hold(point.kind)
                .map(|hold| ("hold".into(), span(hold))),
        );

        if needs_a_row(map, seen, point.when) {
            fault.insert("min_rows".into(), 1.into());
        }
        let early = ((seen.runs - seen.empty_runs) / RUNS_FOR_EACH_SKIP).min(MOST_SKIPPED) as u32;
        let skip = point.occurrence.map_or(early, |occurrence| occurrence - 1);
        if skip > 0 && !seen.follows_a_hit {
            fault.insert("skip".into(), skip.into());
        }
        fault
    }

    /// An agent is blamed for its wait, or a server for a lock, only within a stated limit.
    fn hold(&self, kind: FaultKind) -> Option<Duration> {
        let expect = &self.plan.expect;
        let for_the_server = expect
            .locks_freed_within
            .max(expect.transactions_end_within);
        let limit = match kind {
            _ if kind.is_abrupt() => return None,
            FaultKind::SerializationFailure | FaultKind::Failover => return None,
            FaultKind::Orphan => for_the_server,
            _ => expect.hung_after,
        };
        Some(LEAST_HOLD.max(limit.unwrap_or_default() + BEYOND_THE_LIMIT))
    }

    fn file(&self, top: Table, mut file: Table, faults: &[Table], home: Option<&Path>) -> String {
        let folder = &self.plan.folder;
        let shown = |path: &Path, from: Option<&Path>| {
            let path = from.map_or(path.to_owned(), |from| portable_path(from, path));
            Value::from(path.to_string_lossy().as_ref())
        };
        file.extend(top);
        file.insert("folder".into(), shown(folder, home));
        if let Some(Value::Table(target)) = file.get_mut("target") {
            target.remove("folder");
            if self.started.folder != *folder {
                target.insert("folder".into(), shown(&self.started.folder, Some(folder)));
            }
        }
        let faults = faults.iter().cloned();
        let faults = faults.map(|fault| format!("\n[[fault]]\n{}", in_order(fault, &FAULT_KEYS)));
        in_order(file, &OWN_KEYS) + &faults.collect::<String>()
    }
}

fn allow(file: &mut Table, kinds: Vec<&str>) {
    if let Value::Table(expect) = file.entry("expect").or_insert(Table::new().into()) {
        expect.insert("allow".into(), kinds.into());
    }
}
