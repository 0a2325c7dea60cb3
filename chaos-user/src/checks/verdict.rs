//! Runs the checks, and weighs what they and the run itself say.

use super::silence::why_silent;
use super::{CHECKS, CheckResult, Finding, Reconnects, Status, Story, coverage, recovery};
use crate::history::{Grounds, STOPPED, Verdict, clock};

pub struct Judgement {
    pub verdict: Verdict,
    pub exit: u8,
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
    pub notes: Vec<String>,
    /// Why the run cannot say "held", findings aside.
    pub doubts: Vec<String>,
    pub reconnects: Reconnects,
}

#[derive(Default)]
struct Results {
    findings: Vec<Finding>,
    checks: Vec<CheckResult>,
    notes: Vec<String>,
    doubts: Vec<String>,
    has_judged_the_work: bool,
}

pub fn judge(story: &Story) -> Judgement {
    let (mut notes, mut doubts) = (story.notes.clone(), doubts(story));
    weigh_blindness(story, &mut notes, &mut doubts);
    weigh_restarts(story, &mut notes, &mut doubts);
    let mut results = run_checks(story);
    notes.append(&mut results.notes);
    let Results {
        mut findings,
        mut checks,
        ..
    } = results;
    // Without a fault, what goes wrong says nothing about the hypothesis.
    if story.faults.iter().all(|fault| fault.hits == 0) {
        notes.extend(
            findings
                .drain(..)
                .map(|finding| format!("with no fault fired: {}", finding.summary)),
        );
        checks.clear();
    } else if !story.is_injection {
        notes.extend(coverage::other_places(story));
        doubts.extend(coverage::lost_sources(story));
        // A run that was ended early had no time to gather what its checks lack.
        doubts.extend(
            results
                .doubts
                .into_iter()
                .filter(|_| story.interrupted.is_none()),
        );
        if !results.has_judged_the_work && findings.is_empty() && doubts.is_empty() {
            doubts.extend(recovery::nothing_judged(story));
        }
    }

    let reconnects = Reconnects::of(story);
    notes.extend(reconnects.notes());
    let (verdict, exit) = Verdict::weigh(Grounds {
        abort: story.aborted.is_some(),
        finding: !findings.is_empty(),
        doubt: !doubts.is_empty(),
        failure: !story.failures.is_empty(),
    });
    Judgement {
        verdict,
        exit,
        findings,
        checks,
        notes,
        doubts,
        reconnects,
    }
}

fn run_checks(story: &Story) -> Results {
    let mut results = Results::default();
    for (kind, check) in CHECKS.iter().filter(|_| story.armed.is_some()) {
        let (kind, mut outcome) = (kind.name(), (check.judge)(story));
        outcome.findings.iter_mut().for_each(|it| it.kind = kind);
        let is_allowed = story.plan.expect.allow.iter().any(|it| it == kind);
        let (status, key) = (outcome.status(is_allowed), (check.asked_by)(&story.plan));
        match &status {
            Status::Passed { .. } => {
                results.has_judged_the_work |= check.judges_the_work || key.is_some()
            }
            Status::Failed => results.findings.extend(outcome.findings),
            Status::Allowed => {
                results.has_judged_the_work = true;
                let allowed = outcome.findings.iter();
                (results.notes).extend(allowed.map(|it| format!("allowed {kind}: {}", it.summary)));
            }
            Status::Skipped { .. } if is_allowed => {}
            Status::Skipped { needs } if outcome.doubts.is_empty() => results
                .doubts
                .extend(key.map(|key| format!("{key} went unchecked: {kind} needs {needs}"))),
            Status::Skipped { .. } => {
                let doubts = outcome.doubts.iter();
                (results.doubts)
                    .extend(doubts.map(|it| format!("{}: {kind} needs {}", it.why, it.needs)));
            }
        }
        results.notes.extend(outcome.notes);
        results.checks.push(CheckResult { kind, status });
    }
    results
}

/// A gap is only a note if nothing that the observer is there to see could have come and gone in it.
fn weigh_blindness(story: &Story, notes: &mut Vec<String>, doubts: &mut Vec<String>) {
    for blind in story
        .backends
        .blind
        .iter()
        .filter(|_| story.armed.is_some())
    {
        let lost = format!("the observer lost the database at {}", clock(blind.from));
        let Some(until) = blind.until else {
            doubts.push(format!("{lost}, for good: {}", blind.why));
            continue;
        };
        let mut hits = story.hits_between(None, 0.0, until);
        let hid_an_orphan = hits.any(|hit| {
            hit.is_on_database()
                && story.kind_of(hit).hides_the_end()
                && (blind.from..until).contains(&story.lifted(hit))
        });
        if !hid_an_orphan && story.was_restarting(blind.from, until) {
            continue;
        }
        let list = if hid_an_orphan {
            &mut *doubts
        } else {
            &mut *notes
        };
        list.push(format!(
            "{lost}, for {:.1} s: {}",
            until - blind.from,
            blind.why
        ));
    }
}

/// A restart frees what an abandoned backend held, which would pass for the system's own doing.
fn weigh_restarts(story: &Story, notes: &mut Vec<String>, doubts: &mut Vec<String>) {
    for &(after, by) in &story.backends.restarts {
        let restarted = format!("the server had restarted by {}", clock(by));
        let mut hits = story.hits_between(None, 0.0, by);
        if hits.any(|hit| story.kind_of(hit).hides_the_end() && story.lifted(hit) > after) {
            doubts.push(format!(
                "{restarted}, which ended the backends that a fault had left behind"
            ));
        } else if !story.was_restarting(after, by) {
            notes.push(restarted);
        }
    }
}

fn doubts(story: &Story) -> Vec<String> {
    let mut doubts = story.doubts.clone();
    doubts.extend(coverage::unused_server(story));
    doubts.extend(
        story
            .interrupted
            .iter()
            // That is how an injection usually ends.
            .filter(|signal| !(story.is_injection && *signal == STOPPED))
            .map(|signal| format!("{signal} ended the run early")),
    );
    let was_cut_short =
        story.armed.is_none() || story.aborted.is_some() || story.interrupted.is_some();
    for (index, (fault, told)) in story.plan.faults.iter().zip(&story.faults).enumerate() {
        if told.hits == 0 && (told.started.is_some() || !was_cut_short) {
            doubts.push(format!(
                "fault {} ({fault}) never fired: {}",
                index + 1,
                why_silent(story, fault)
            ));
        }
    }
    if doubts.is_empty() && story.armed.is_none() && story.failures.is_empty() {
        doubts.push("the run ended before any fault was armed".into());
    }
    doubts
}
