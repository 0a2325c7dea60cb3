//! What the programs are told as they load.

use anyhow::Result;
use bytemuck::Zeroable;
use chaos_ebpf::{
    CaptureSettings, MAX_NAME_PATTERNS, Membership, NamePattern, PathEnding, Settings,
};

use super::requirements;
use crate::experiment::{self, Plan, When};
use crate::faults::matchers::{counts_matches, mask, waits_for_reply, withholds_reply};
use crate::faults::{
    answers_login, needs_plaintext, sends_fatal, spares_trigger, works_on_unix_sockets,
};
use crate::target::{Finder, TargetAgents};

/// Deeper than any real process tree.
const GENERATIONS: u32 = 24;

pub fn settings(
    plan: &Plan,
    database_port: u16,
    ports: &[u16],
    target: &TargetAgents,
    has_framing: bool,
) -> Result<Settings> {
    let (btf, faults) = (requirements::btf()?, &plan.faults);
    let minds_tls = |it| needs_plaintext(it) || answers_login(it);
    let mut settings = Settings {
        has_services: (!plan.services.is_empty()).into(),
        rules_of: std::array::from_fn(|id| {
            mask(faults, |fault| {
                usize::from(plan.service_id(&fault.service)) == id
            })
        }),
        own_pid: std::process::id(),
        token: fastrand::u32(..),
        rule_count: faults.len() as u32,
        task: btf.task()?,
        framing: has_framing.into(),
        transcribes: plan.transcribes.into(),
        minds_tls: (has_framing || faults.iter().any(minds_tls)).into(),
        after_rules: mask(faults, withholds_reply),
        reply_rules: mask(faults, waits_for_reply),
        counted_rules: mask(faults, counts_matches),
        error_rules: mask(faults, sends_fatal),
        startup_rules: mask(faults, answers_login),
        authentication_rules: mask(faults, |it| {
            it.trigger.when == When::Login && !answers_login(it)
        }),
        pattern_rules: mask(faults, |it| it.trigger.request_line().is_some()),
        upload_rules: mask(faults, |it| it.trigger.after_request_bytes.is_some()),
        silence_rules: mask(faults, |it| it.trigger.idle_for.is_some()),
        unix_rules: mask(faults, |it| {
            it.service == experiment::DATABASE && works_on_unix_sockets(it)
        }),
        socket_name: PathEnding::new(format!(".s.PGSQL.{database_port}").as_bytes())
            .expect("a port has five digits"),
        sparing_rules: mask(faults, spares_trigger),
        ..Settings::zeroed()
    };
    ports.iter().for_each(|&port| settings.ports.insert(port));
    if let (Some(_), Finder::Started { parent, .. }) = (&plan.compare, &target.finder) {
        settings.capture = CaptureSettings {
            cgroup: parent.id,
            database_port: database_port.into(),
            reports_answers: plan.load.is_some().into(),
        };
    }
    match btf.probes() {
        Ok(probes) => {
            // A run needs this only if it meets a Unix socket, and then says what is missing.
            let unix = btf.unix_sockets().unwrap_or_else(|_| Zeroable::zeroed());
            (settings.probes, settings.unix) = (probes, unix);
        }
        Err(error) if has_framing || settings.capture.cgroup != 0 => return Err(error),
        Err(_) => {}
    }
    describe_target(target, &mut settings);
    Ok(settings)
}

/// Lets the kernel know a newcomer by itself, so that its very first packet can be hit.
/// Those that it cannot know, it reports, and user space decides a moment later.
fn describe_target(target: &TargetAgents, settings: &mut Settings) {
    settings.generations = if target.finder.follows_children() {
        GENERATIONS
    } else {
        1
    };
    settings.named = if target.chooses_all() {
        Membership::CHOSEN
    } else {
        Membership::UNDECIDED
    };
    let simple = target.finder.names().iter().filter_map(|pattern| {
        let start = pattern.as_str().trim_end_matches('*');
        let is_plain = glob::Pattern::escape(start) == start;
        NamePattern::new(start.as_bytes(), start != pattern.as_str()).filter(|_| is_plain)
    });
    for (index, pattern) in simple.take(MAX_NAME_PATTERNS).enumerate() {
        settings.names[index] = pattern;
        settings.name_count += 1;
    }
}
