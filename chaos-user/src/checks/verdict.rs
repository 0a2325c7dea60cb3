//! Runs the checks, and weighs what they and the run itself say.

use super::lost_sources::lost_sources;
use super::unfired::why_unfired;
use super::{
    CHECKS, CheckResult, Finding, Reconnects, RunState, Status, coverage, cures, recovery,
};
use crate::experiment::FindingKind;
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
    /// By more than the agents' getting answers.
    has_judged_the_data: bool,
}

pub fn judge(run: &RunState) -> Judgement {
    let (mut notes, mut doubts) = (run.notes.clone(), doubts(run));
    weigh_gaps(run, &mut notes, &mut doubts);
    weigh_restarts(run, &mut notes, &mut doubts);
    let mut results = run_checks(run);
    notes.append(&mut results.notes);
    let Results {
        mut findings,
        mut checks,
        ..
    } = results;
    // Without a fault, what goes wrong says nothing about the hypothesis.
    if run.faults.iter().all(|fault| fault.hits == 0) {
        notes.extend(
            findings
                .drain(..)
                .map(|finding| format!("with no fault fired: {}", finding.summary)),
        );
        checks.clear();
    } else if !run.is_injection {
        notes.extend(coverage::other_places(run));
        doubts.extend(lost_sources(run));
        // A run that was ended early had no time to gather what its checks lack.
        if run.interrupted.is_none() {
            doubts.extend(results.doubts);
        }
        if !results.has_judged_the_work && findings.is_empty() && doubts.is_empty() {
            doubts.extend(recovery::nothing_judged(run));
        }
        if !results.has_judged_the_data && findings.is_empty() && doubts.is_empty() {
            doubts.extend(recovery::kept_demoted_sessions(run));
        }
    }

    let reconnects = Reconnects::of(run);
    notes.extend(reconnects.notes());
    let (verdict, exit) = Verdict::weigh(Grounds {
        abort: run.aborted.is_some(),
        finding: !findings.is_empty(),
        doubt: !doubts.is_empty(),
        failure: !run.failures.is_empty(),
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

fn run_checks(run: &RunState) -> Results {
    let mut results = Results::default();
    for (kind, check) in CHECKS
        .iter()
        .filter(|it| run.armed.is_some() && it.0.applies_to(&run.plan))
    {
        let mut outcome = (check.judge)(run);
        for finding in &mut outcome.findings {
            finding.kind = kind.name();
            finding.cure = cures::for_its_fault(run, *kind, finding).unwrap_or(finding.cure);
        }
        let is_of_answers = matches!(kind, FindingKind::HungAgent | FindingKind::SlowRecovery);
        let kind = kind.name();
        let is_allowed = run.plan.expect.allow.iter().any(|it| it == kind);
        let (status, key) = (outcome.status(is_allowed), (check.asked_by)(&run.plan));
        let has_judged = matches!(status, Status::Passed { .. } | Status::Allowed);
        results.has_judged_the_data |= has_judged && check.judges_the_work && !is_of_answers;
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
fn weigh_gaps(run: &RunState, notes: &mut Vec<String>, doubts: &mut Vec<String>) {
    for blind in run.backends.blind.iter().filter(|_| run.armed.is_some()) {
        let lost = format!("the observer lost the database at {}", clock(blind.from));
        let Some(until) = blind.until else {
            doubts.push(format!("{lost}, for good: {}", blind.why));
            continue;
        };
        let mut hits = run.hits_between(None, 0.0, until);
        let hid_an_orphan = hits.any(|hit| {
            hit.is_on_database()
                && run.kind_of(hit).hides_the_end()
                && (blind.from..until).contains(&run.lifted(hit))
        });
        if !hid_an_orphan && run.was_restarting(blind.from, until) {
            continue;
        }
        let text = format!("{lost}, for {:.1} s: {}", until - blind.from, blind.why);
        match hid_an_orphan {
            true => doubts.push(text),
            false => notes.push(text),
        }
    }
}

/// A restart frees what an abandoned backend held, which would pass for the system's own doing.
fn weigh_restarts(run: &RunState, notes: &mut Vec<String>, doubts: &mut Vec<String>) {
    for &(after, by) in &run.backends.restarts {
        let restarted = format!("the server had restarted by {}", clock(by));
        let mut hits = run.hits_between(None, 0.0, by);
        if hits.any(|hit| run.kind_of(hit).hides_the_end() && run.lifted(hit) > after) {
            doubts.push(format!(
                "{restarted}, which ended the backends that a fault had left behind"
            ));
        } else if !run.was_restarting(after, by) {
            notes.push(restarted);
        }
    }
}

fn doubts(run: &RunState) -> Vec<String> {
    let mut doubts = run.doubts.clone();
    doubts.extend(coverage::unused_server(run));
    // A stop through the daemon is how an injection usually ends.
    let signal = run
        .interrupted
        .iter()
        .find(|it| !(run.is_injection && *it == STOPPED));
    doubts.extend(signal.map(|signal| format!("{signal} ended the run early")));
    let was_cut_short = run.armed.is_none() || run.aborted.is_some() || run.interrupted.is_some();
    for (index, (fault, state)) in run.plan.faults.iter().zip(&run.faults).enumerate() {
        if state.hits == 0 && (state.started.is_some() || !was_cut_short) {
            let (number, why) = (index + 1, why_unfired(run, fault));
            doubts.push(format!("fault {number} ({fault}) never fired: {why}"));
        }
    }
    if doubts.is_empty() && run.armed.is_none() && run.failures.is_empty() {
        doubts.push("the run ended before any fault was armed".into());
    }
    doubts
}
