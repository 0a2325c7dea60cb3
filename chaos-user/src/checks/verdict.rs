//! Runs the checks, and weighs what they and the run itself say.

use super::abandoned::hides_the_end;
use super::{CHECKS, CheckResult, Finding, Reconnects, Story};
use crate::experiment::{Connections, Fault, Kind, Selector, When};
use crate::faults::Pattern;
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

pub fn judge(story: &Story) -> Judgement {
    let (mut findings, mut checks, mut notes) = (Vec::new(), Vec::new(), story.notes.clone());
    let mut doubts = doubts(story);
    weigh_blindness(story, &mut notes, &mut doubts);
    weigh_restarts(story, &mut notes, &mut doubts);
    // Without a fault, what goes wrong says nothing about the hypothesis.
    for (kind, check) in CHECKS.into_iter().filter(|_| story.armed.is_some()) {
        let outcome = check(story);
        let is_allowed = story
            .plan
            .expect
            .allow
            .iter()
            .any(|allowed| allowed == kind);
        let status = match (&outcome.skipped, outcome.findings.is_empty()) {
            (Some(_), _) => "skipped",
            (None, true) => "passed",
            (None, false) if is_allowed => "allowed",
            (None, false) => "failed",
        };
        checks.push(CheckResult {
            kind,
            status,
            needs: outcome.skipped,
        });
        if is_allowed {
            notes.extend(
                outcome
                    .findings
                    .iter()
                    .map(|finding| format!("allowed {kind}: {}", finding.summary)),
            );
        } else {
            findings.extend(outcome.findings);
            doubts.extend(outcome.doubts);
        }
        notes.extend(outcome.notes);
    }
    if story.faults.iter().all(|fault| fault.hits == 0) {
        notes.extend(
            findings
                .drain(..)
                .map(|finding| format!("with no fault fired: {}", finding.summary)),
        );
        checks.clear();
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
                && hides_the_end(story.kind_of(hit))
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
        if hits.any(|hit| hides_the_end(story.kind_of(hit)) && story.lifted(hit) > after) {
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
        if told.hits == 0 && (told.started || !was_cut_short) {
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

fn why_silent(story: &Story, fault: &Fault) -> String {
    let is_started = matches!(story.plan.target.selector, Selector::Command(_));
    let id = story.plan.service_id(&fault.service);
    let is_unused = story
        .agents
        .values()
        .all(|it| it.connections_to(id).next().is_none());
    let needs_no_connection = fault.is_timed_act() && fault.kind != Kind::Terminate;
    if needs_no_connection && fault.probability < 1.0 {
        "its `probability` never came up".into()
    } else if let Some(port) = fault.kind.listener() {
        format!("no process that pgchaos may hit listened on port {port} when it was due")
    } else if needs_no_connection && fault.kind.acts_on_processes() {
        "the target had no process that pgchaos may hit when it was due".into()
    } else if needs_no_connection {
        "it did not take effect before it ended".into()
    } else if is_unused && let Some(service) = story.plan.service(id) {
        format!(
            "the target had no TCP connection to {service}. If it reaches the service at another address, as through a proxy or a container's own resolver, give that with --service"
        )
    } else if is_unused {
        format!(
            "the target had no TCP connection to port {}. If it uses another port, give --port; if a Unix socket, which pgchaos cannot see, have it connect to 127.0.0.1",
            story.port.unwrap_or_default()
        )
    } else if fault.probability == 0.0 {
        "its probability is 0".into()
    } else if Pattern::of(fault) == Pattern::Sweeps && is_started && fault.every.is_none() {
        "no connection was open at its one sweep. Give it a later `at`, an `every`, or a trigger such as `when = \"request\"`".into()
    } else if fault.kind.is_http_error() {
        "no HTTP/1 request that the agents sent tripped it".into()
    } else if fault.trigger.when != When::Now {
        "nothing that the agents sent tripped it".into()
    } else if fault.connections == Connections::New || fault.kind.name() == "refuse" {
        "no agent opened a connection that it could take".into()
    } else {
        "it found no connection, or no traffic, to act on".into()
    }
}
