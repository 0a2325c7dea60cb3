//! From the faults' triggers to the tables that the kernel's parser reads.

use chaos_ebpf::wire::{self, Compiled};

use crate::experiment::{Fault, Matcher, Refusal, When};

pub struct Matchers {
    pub on_the_wire: Compiled,
    /// For probes in the agent, which cannot read a reply before it is delivered: there a rule
    /// that waits for a reply trips on the request, and one that must read it never trips.
    pub in_the_agent: Compiled,
}

/// `None` if no trigger needs the Postgres framing.
pub fn compile(faults: &[Fault]) -> Result<Option<Matchers>, Refusal> {
    let on_the_wire: Vec<_> = faults.iter().map(matcher).collect();
    if on_the_wire.iter().all(|matcher| matcher.when.is_none()) {
        return Ok(None);
    }
    let in_the_agent: Vec<_> = on_the_wire.iter().map(without_replies).collect();
    let compile = |matchers| wire::compile(matchers).map_err(|error| Refusal(error.to_string()));
    let mut in_the_agent = compile(&in_the_agent)?;
    let after = mask(faults, withholds_reply);
    in_the_agent.tables.land_on_next_reply(after);
    Ok(Some(Matchers {
        on_the_wire: compile(&on_the_wire)?,
        in_the_agent,
    }))
}

/// Whether its trigger needs the Postgres framing.
pub fn is_framed(fault: &Fault) -> bool {
    matcher(fault).when.is_some()
}

pub fn waits_for_reply(fault: &Fault) -> bool {
    matcher(fault).when >= Some(wire::When::AfterStatement)
}

/// Whether the reply that trips it must not reach the agent.
pub fn withholds_reply(fault: &Fault) -> bool {
    matches!(fault.trigger.when, When::AfterStatement | When::AfterCommit)
}

/// Whether it lets some matches pass, of which one packet can hold many.
pub fn counts_matches(fault: &Fault) -> bool {
    let is_choosy = fault.skip > 0 || fault.probability < 1.0;
    let can_repeat = !matches!(fault.trigger.when, When::Cancel | When::Idle);
    is_choosy && is_framed(fault) && can_repeat && !fault.trigger.counts_bytes()
}

fn matcher(fault: &Fault) -> wire::Matcher<'_> {
    let trigger = &fault.trigger;
    wire::Matcher {
        when: match trigger.when {
            When::Now | When::Request | When::Reply | When::Connect | When::Login => None,
            When::Cancel => Some(wire::When::Cancel),
            When::Idle => Some(wire::When::Idle),
            When::BeforeStatement | When::InFlight => Some(wire::When::BeforeStatement),
            When::AfterStatement => Some(wire::When::AfterStatement),
            When::InTransaction => Some(wire::When::InTransaction),
            When::BeforeCommit => Some(wire::When::BeforeCommit),
            When::AfterCommit => Some(wire::When::AfterCommit),
        },
        pattern: trigger.matcher.as_ref().map(Matcher::pattern),
        min_rows: trigger.min_rows,
    }
}

fn without_replies<'a>(matcher: &wire::Matcher<'a>) -> wire::Matcher<'a> {
    let when = match matcher.when {
        // Left waiting for a reply, which these probes ignore.
        when if matcher.min_rows.is_some() => when,
        Some(wire::When::AfterStatement) => Some(wire::When::BeforeStatement),
        Some(wire::When::AfterCommit) => Some(wire::When::BeforeCommit),
        when => when,
    };
    wire::Matcher { when, ..*matcher }
}

/// The faults that `is` holds for, a bit each.
pub fn mask(faults: &[Fault], is: impl Fn(&Fault) -> bool) -> u32 {
    faults.iter().enumerate().fold(0, |mask, (index, fault)| {
        mask | u32::from(is(fault)) << index
    })
}
