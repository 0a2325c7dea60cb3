//! Puts what the kernel reports into the history.

use std::time::Duration;

use anyhow::Result;

use super::agents::{self, Awaited};
use super::faults::{Context, Faults, HitSubject};
use super::log::Log;
use crate::experiment::ServiceId;
use crate::history::{Event, counted};
use crate::kernel::{Activity, Hit, Injector, Notice};
use crate::target::{AgentId, Change};

/// `is_leaving` once the run no longer waits for anything.
pub fn record<'run>(cx: &mut Context<'_, 'run>, faults: &mut Faults<'run>, is_leaving: bool) {
    cx.injector.poll(&mut cx.agents.target);
    let mut changes = cx.agents.target.take_changes();
    // Started agents join when they start. The others leave first, to make room.
    changes.retain(|_| !cx.plan.target.selector.is_started());
    changes.sort_by_key(|change| matches!(change, Change::Joined(_)));
    for change in changes {
        match change {
            Change::Joined(agent) => {
                let pid = cx.agents.target.agent(agent).pids.first().copied();
                agents::join(cx, faults, agent, pid);
            }
            Change::Left(agent) => agents::leave(cx, faults, agent, None, is_leaving),
        }
    }
    let mut killed = Vec::new();
    for notice in cx.injector.take_notices() {
        match notice {
            Notice::Activity {
                agent,
                service,
                connection,
                at,
                what,
            } => record_activity(cx, faults, (agent, service), connection, at, what),
            // A killed agent's connection was tidied away; the hit was on the agent.
            Notice::Hit(hit) if cx.plan.faults[hit.fault].is_timed_act() => {}
            // The same for one whose backend has been ended under it.
            Notice::Hit(hit) if cx.plan.faults[hit.fault].pauses() => {}
            Notice::Paused(hit) => faults.server.fire_on_trigger(cx, hit),
            Notice::Hit(hit) => {
                let kills = cx.plan.faults[hit.fault].kind.kills();
                killed.extend(kills.then_some((hit.fault, hit.connection)));
                record_hit(cx, faults, hit);
            }
            Notice::Note(text) => cx.log.note(&text),
            Notice::Doubt(text) => cx.log.doubt(&text),
        }
    }
    record_calls(cx.injector, cx.log);
    for (fault, connection) in killed {
        cx.injector.end_tripped(fault, connection);
    }
}

fn record_calls(injector: &mut Injector, log: &mut Log) {
    (injector.take_calls().into_iter()).for_each(|event| log.take(event));
}

fn record_activity(
    cx: &mut Context,
    faults: &mut Faults,
    (id, service): (AgentId, ServiceId),
    connection: u64,
    at: Duration,
    what: Activity,
) {
    let (agent, before) = (
        cx.agents.name(id),
        cx.agents.awaited.get(&connection).copied(),
    );
    let is_answer = what == Activity::Answered;
    if is_answer && before == Some(Awaited::Terminating) {
        return;
    }
    let was_refused = what == Activity::Closed && before == Some(Awaited::Unanswered);
    if was_refused && service == chaos_ebpf::DATABASE {
        faults.server.note_turned_away(cx, id, connection);
    }
    let is_absorbed = is_answer
        && faults
            .processes
            .active
            .absorbs_answer(id, before == Some(Awaited::Struck));
    let awaited = &mut cx.agents.awaited;
    let event = match what {
        Activity::Opened { existing, ref ends } => {
            let (client, server, unix_socket) = ends.clone().into_fields();
            awaited.extend((!existing).then_some((connection, Awaited::Unanswered)));
            Some(Event::ConnectionOpened {
                connection,
                agent,
                service: cx.plan.service_name(service).into(),
                existing,
                client,
                server,
                unix_socket,
            })
        }
        Activity::Struck { busy, awaiting } => {
            awaited.insert(connection, Awaited::Struck);
            Some(Event::ConnectionStruck {
                connection,
                agent,
                busy,
                awaiting,
            })
        }
        Activity::Tried => matches!(before, Some(Awaited::Struck | Awaited::Terminating))
            .then_some(Event::ConnectionTried { connection, agent }),
        Activity::Answered => {
            (awaited.remove(&connection)).map(|_| Event::ConnectionAnswered { connection, agent })
        }
        Activity::Released => Some(Event::ConnectionReleased { connection, agent }),
        Activity::Closed => {
            awaited.remove(&connection);
            Some(Event::ConnectionClosed { connection, agent })
        }
    };
    event
        .into_iter()
        .for_each(|event| cx.log.record_at(at, event));
    if !is_absorbed {
        cx.agents
            .change_health(id, at, cx.log, |it| it.note(id, service, &what, at));
    }
}

fn record_hit<'run>(cx: &mut Context<'_, 'run>, faults: &mut Faults<'run>, hit: Hit) {
    let (fault, mut pids) = (&cx.plan.faults[hit.fault], Vec::new());
    if fault.kind.acts_on_processes() {
        let tripped = faults.processes.fire_on_trigger(cx, &hit);
        pids = cx.fail_on(tripped).unwrap_or_default();
        if pids.is_empty() {
            return cx.log.note("a trigger held a connection whose process was not hit: it had exited or is one of pgchaos's, or the fault had just ended");
        }
    }
    let (index, at) = (hit.fault, hit.at);
    let firing = cx.schedule.firing(index, hit.counted);
    let subject = HitSubject {
        pids,
        ..HitSubject::tripped(cx, hit)
    };
    subject.record_hit_at(cx, index, firing, at);
}

/// What the kernel lost, and the statements that a recording heard.
pub fn record_totals(injector: &mut Injector, log: &mut Log) -> Result<()> {
    let totals = injector.totals()?;
    injector.finish_calls(&totals);
    record_calls(injector, log);
    if totals.lost_events > 0 {
        log.doubt(&format!(
            "the kernel's ring was full, and lost {}",
            counted(totals.lost_events, "event")
        ));
    }
    if totals.untracked > 0 {
        log.doubt(&format!(
            "the kernel's table was full, and left {} alone",
            counted(totals.untracked, "connection")
        ));
    }
    if totals.lost_segments > 0 {
        log.note(&format!(
            "{} found no room to be held, and waited for the server to send them again",
            counted(totals.lost_segments, "segment")
        ));
    }
    for doubt in injector.doubts_of_misses() {
        log.doubt(&doubt);
    }
    if let Some((count, cause)) = injector.not_half_open() {
        log.doubt(&format!(
            "{} could not be kept half open as the fault asks, so both ends were ended: {cause}",
            counted(count, "connection")
        ));
    }
    if let Some(transcript) = injector.transcript() {
        let mut heard = Box::new(transcript.heard().clone());
        // Under TLS, or at a connection's end, no gap shows what a full ring has lost.
        heard.unread = heard.unread.max((totals.lost_excerpts > 0).into());
        log.record(Event::Statements(heard));
    }
    Ok(())
}
