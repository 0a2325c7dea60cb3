//! Each task, from the queue's samples and from what the agents said of it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use crate::history::{AgentEvent, TaskChange, TaskCounts, TaskState};

/// Shared, as a hundred thousand tasks have a handful of owners.
type Name = Arc<str>;

#[derive(Default)]
pub struct Tasks {
    pub all: HashMap<Box<str>, Task>,
    /// Those that are running, or have been and are pending again.
    pub unfinished: BTreeSet<Box<str>>,
    pub counts: TaskCounts,
    /// When the latest sample was recorded, and the earliest moment that it may show.
    answered: f64,
    asked: f64,
    /// The latest sample shows the queue as it was at this time or later.
    pub sampled: Option<f64>,
    /// The longest that a task may have run before it finished at its first claim, and the longest
    /// that one is sure to have run. Samples that are far apart leave much between the two.
    pub longest_finished: Option<f64>,
    pub surely_longest_finished: f64,
    /// How many were seen to finish, and when the last of them was.
    pub finished: u64,
    pub last_finish: Option<f64>,
    /// The first and the latest count of the rows of `executions`.
    pub executed: Option<(u64, u64)>,
    /// Those that are pending, though they have taken effect: now, and before any fault had hit.
    pub(super) executed_but_pending: Vec<String>,
    pub(super) so_before_the_faults: HashSet<String>,
    /// The times of the latest samples in which fewer tasks were pending, the newest last.
    pub last_takings: [f64; 5],
    pub last_progress: Option<f64>,
    /// When each owner or agent last took up or finished a task.
    pub last_work: HashMap<Name, f64>,
    pub live_owners: Option<HashSet<String>>,
    /// When each owner dropped out of `live_owners`.
    pub dead_owners: HashMap<String, f64>,
    pub leases_expired: Option<f64>,
    /// From `write_committed`.
    pub writes: HashMap<Box<str>, Report>,
    /// Whether any event said that a task's work was done.
    pub has_reports: bool,
    /// Which events of which agents have carried a correlation id.
    pub correlated: HashSet<(Name, String)>,
    pub breaks: Vec<CorrelationChange>,
}

#[derive(Default)]
pub struct Task {
    pub state: Option<TaskState>,
    pub owner: Option<Name>,
    pub first_owner: Option<Name>,
    attempts: Option<u32>,
    pub claims: u32,
    /// It was first claimed no earlier than this, and last changed no later than `changed`.
    pub first_claim_after: f64,
    /// Its present state began between these times.
    pub changed_after: f64,
    pub changed: f64,
    pub reports: Option<Box<Reports>>,
}

/// What the agents said of a task.
#[derive(Default)]
pub struct Reports {
    pub first: Report,
    pub last: Report,
    pub in_progress: bool,
    pub executed: u32,
    pub completed: u32,
    /// The first report that its work was done.
    pub done: Option<Report>,
    pub correlation: Option<Box<str>>,
    is_broken: bool,
}

#[derive(Clone, Default)]
pub struct Report {
    pub agent: Name,
    pub at: f64,
}

/// An event whose correlation id was not its task's.
pub struct CorrelationChange {
    pub task: String,
    pub by: Report,
    pub event: String,
    pub expected: String,
    pub found: Option<String>,
}

impl Task {
    pub fn reported_done(&self) -> Option<&Report> {
        self.reports.as_ref()?.done.as_ref()
    }
}

impl Tasks {
    /// Those that have taken effect, and been given back since the faults began.
    pub fn due_to_run_again(&self) -> impl Iterator<Item = &str> {
        let all = self.executed_but_pending.iter().map(String::as_str);
        all.filter(|&id| !self.so_before_the_faults.contains(id))
    }

    /// The ids of the writes, and of the tasks, that were first reported as done in this time.
    pub fn reported_in(&self, time: &Range<f64>) -> (Vec<String>, Vec<String>) {
        let is_in_time = |report: &Report| time.contains(&report.at);
        let writes = self.writes.iter().filter(|(_, report)| is_in_time(report));
        let done = (self.all.iter()).filter(|(_, it)| it.reported_done().is_some_and(is_in_time));
        (
            writes.map(|(id, _)| id.to_string()).collect(),
            done.map(|(id, _)| id.to_string()).collect(),
        )
    }

    pub(super) fn sample(
        &mut self,
        (asked, at): (Option<f64>, f64),
        counts: TaskCounts,
        finished: u64,
        changes: Vec<TaskChange>,
    ) {
        // A sample is not begun until the one before it is answered.
        let answered_before = std::mem::replace(&mut self.answered, at);
        let after = std::mem::replace(&mut self.asked, asked.unwrap_or(answered_before));
        if counts.pending < self.counts.pending {
            self.last_takings.rotate_left(1);
            let [.., newest] = &mut self.last_takings;
            *newest = at;
        }
        (self.sampled, self.counts) = (asked.or(Some(at)), counts);
        if finished > 0 {
            self.finished += finished;
            (self.last_progress, self.last_finish) = (Some(at), Some(at));
            self.longest_finished.get_or_insert(0.0);
        }
        for change in changes {
            self.change(change, after, at);
        }
    }

    pub(super) fn take_executed(&mut self, at: f64, total: u64) {
        self.executed.get_or_insert((total, total)).1 = total;
        self.last_progress = Some(at);
    }

    fn change(&mut self, change: TaskChange, after: f64, at: f64) {
        let owner = change.owner.map(|owner| self.note_work(&owner, at));
        let is_running = change.state == TaskState::Running;
        if is_running
            || change.state == TaskState::Pending && self.unfinished.contains(&*change.task)
        {
            self.unfinished.insert(change.task.as_str().into());
        } else {
            self.unfinished.remove(&*change.task);
        }
        let task = self.all.entry(change.task.into()).or_default();
        let was_running = task.state == Some(TaskState::Running);
        // A queue may blank the owner of a task when that worker signs off. The claim is the same.
        if is_running && was_running && owner.is_none() && change.attempts <= task.attempts {
            return;
        }
        let is_new_claim =
            is_running && (!was_running || owner != task.owner || change.attempts > task.attempts);
        let was_taken_over = !is_running && was_running && owner.is_some() && owner != task.owner;
        if task.state.is_none() {
            (task.first_claim_after, task.first_owner) = (after, owner.clone());
        }
        task.claims += u32::from(is_new_claim || was_taken_over);
        if was_running && !is_running && change.state != TaskState::Pending && task.claims == 1 {
            let longest = self.longest_finished.get_or_insert(0.0);
            *longest = longest.max(at - task.changed);
            self.surely_longest_finished = self.surely_longest_finished.max(after - task.changed);
        }
        (task.state, task.owner, task.attempts) = (Some(change.state), owner, change.attempts);
        (task.changed_after, task.changed) = (after, at);
    }

    pub(super) fn take_owners(&mut self, at: f64, owners: Vec<String>) {
        let owners: HashSet<String> = owners.into_iter().collect();
        let before = self.live_owners.take().into_iter().flatten();
        let gone = before.filter(|owner| !owners.contains(owner));
        self.dead_owners.extend(gone.map(|owner| (owner, at)));
        self.live_owners = Some(owners);
    }

    pub(super) fn take_report(&mut self, at: f64, said: AgentEvent) {
        let Some(id) = said.task_id else { return };
        let (name, correlation_id) = (said.name, said.correlation_id);
        let agent = self.note_work(&said.agent, at);
        let now = Report { agent, at };
        if name == "write_committed" {
            self.writes.entry(id.as_str().into()).or_insert(now.clone());
        }
        let task = self.all.entry(id.as_str().into()).or_default();
        let reports = task.reports.get_or_insert_with(|| {
            Box::new(Reports {
                first: now.clone(),
                ..Reports::default()
            })
        });
        match name.as_str() {
            "task_claimed" | "task_started" => reports.in_progress = true,
            "task_executed" => reports.executed += 1,
            "task_completed" => {
                (reports.completed, reports.in_progress) = (reports.completed + 1, false)
            }
            "task_failed" => reports.in_progress = false,
            _ => {}
        }
        if reports.done.is_none() && reports.executed + reports.completed > 0 {
            (reports.done, self.has_reports) = (Some(now.clone()), true);
        }
        reports.last = now.clone();

        let kind = (now.agent.clone(), name);
        let Some(expected) = reports.correlation.as_deref() else {
            reports.correlation = correlation_id.map(Into::into);
            self.correlated
                .extend(reports.correlation.is_some().then_some(kind));
            return;
        };
        // Some kinds of event never carry the id, and so cannot lose it.
        let is_broken = correlation_id.as_ref().map_or_else(
            || self.correlated.contains(&kind),
            |found| found != expected,
        );
        if is_broken && !std::mem::replace(&mut reports.is_broken, true) {
            self.breaks.push(CorrelationChange {
                task: id,
                by: now,
                event: kind.1,
                expected: expected.into(),
                found: correlation_id,
            });
        } else if correlation_id.is_some() {
            self.correlated.insert(kind);
        }
    }

    fn note_work(&mut self, name: &str, at: f64) -> Name {
        let known = self.last_work.get_key_value(name);
        let name = known.map_or_else(|| name.into(), |(name, _)| name.clone());
        self.last_work.insert(name.clone(), at);
        name
    }
}
