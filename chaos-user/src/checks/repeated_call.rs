//! An HTTP request that is not safe to repeat, sent more often than in runs without a fault.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::words::{MOST_CASES, distinct, some_of};
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::history::{Repeat, counted};

/// No key asks for it: most programs that are compared make no calls.
pub const CHECK: Check = Check {
    judge: check,
    asked_by: |_| None,
    judges_the_work: false,
};

const REFERENCES: &str = "runs without faults to compare with: [compare]";
const READABLE: &str = "HTTP/1, in plaintext or under OpenSSL";

fn check(run: &RunState) -> CheckOutcome {
    let Some(expected) = &run.expected_calls else {
        let mut outcome = CheckOutcome::skipped(REFERENCES);
        if run.calls.has_any() {
            outcome.doubt("the agents' calls were not compared", REFERENCES);
        }
        return outcome;
    };
    let compared = expected.compare(&run.calls);
    let seen = Seen::of(compared.calls, |count| {
        let calls = counted(count, "call");
        format!("{calls}, none more often than without faults")
    });
    let needs =
        "requests other than GET, HEAD and OPTIONS, sent equally often in every run without faults";
    let unseen = Vec::from_iter(compared.unseen.iter().map(|(it, _)| it.to_string()));
    let mut outcome = CheckOutcome::on(seen, needs)
        .unless((!unseen.is_empty()).then(|| format!("{READABLE}, but {}", some_of(&unseen))));
    for (unseen, is_more) in &compared.unseen {
        if *is_more {
            let why = format!(
                "{unseen}, and there was more of it than without faults, so a call may have been repeated"
            );
            outcome.doubt(why, READABLE);
        } else {
            let note = format!("{unseen}, so calls in it were not compared");
            outcome.notes.push(note);
        }
    }
    if !compared.new.is_empty() {
        let new = some_of(&compared.new);
        (outcome.notes).push(format!("calls that no run without faults made: {new}"));
    }
    outcome.with(compared.repeats.iter().map(|it| finding(run, it)))
}

fn finding(run: &RunState, repeat: &Repeat) -> Finding {
    let Repeat {
        name,
        sent,
        expected,
        requests,
    } = repeat;
    let against = |request: &str, count: u64, expected: u64| {
        let times = counted(count, "time");
        format!("`{request}` was sent {times}, against {expected} without faults")
    };
    let whole = against(name, sent.count(), *expected);
    let mut summary = match requests.first() {
        Some((request, count, expected)) if request != name => format!(
            "{} (`{name}` in all: {} against {})",
            against(request, *count, *expected),
            sent.count(),
            repeat.expected
        ),
        _ => whole,
    };
    let is_keyed = sent.unkeyed == 0;
    if is_keyed {
        summary += ", under different idempotency keys";
    }
    let hit = run.hit_to_blame(None, sent.latest);
    if let Some(hit) = hit {
        summary += &format!(", after {}", describe_hit(run, hit));
    }
    let cases = requests.iter().take(MOST_CASES).map(
        |(request, sent, expected)| json!({ "call": request, "sent": sent, "expected": expected }),
    );
    let finding = Finding {
        summary,
        agents: distinct(sent.agents.iter().map(String::as_str)),
        at: Some(sent.latest),
        evidence: json!({
            "call": name,
            "sent": sent.count(),
            "expected": expected,
            "unkeyed": sent.unkeyed,
            "keys": sent.keys.len(),
            "repeated": cases.collect::<Vec<_>>(),
        }),
        cure: match is_keyed {
            true => {
                "Derive the Idempotency-Key from the work, such as the task's id and the step, so that every attempt sends the same one."
            }
            false => {
                "Send an Idempotency-Key that is derived from the work, such as the task's id and the step, to a service that honours it. No commit can be made atomic with a call."
            }
        },
        ..Finding::default()
    };
    finding.after(run, hit)
}
