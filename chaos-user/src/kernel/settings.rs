//! What the programs are told as they load.

use std::sync::{LazyLock, OnceLock};

use anyhow::{Result, bail};
use bytemuck::Zeroable;
use chaos_ebpf::{
    CaptureSettings, MAX_NAME_PATTERNS, Membership, NamePattern, PathEnding, ProbeLayout,
    RunSettings, Settings, TaskLayout, UnixLayout,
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

/// A cell of `explore` has one fault or two, and a reference none.
const LEAST_RULE_COUNT: usize = 2;

/// This kernel's, or why it has none.
struct Layouts {
    task: TaskLayout,
    probes: Result<ProbeLayout, String>,
    /// All zeros if it lacks one. A run that meets a Unix socket then says so.
    unix: UnixLayout,
}

pub fn settings(
    plan: &Plan,
    database_port: u16,
    ports: &[u16],
    target: &TargetAgents,
    has_framing: bool,
) -> Result<Settings> {
    static TOKEN: LazyLock<u32> = LazyLock::new(|| fastrand::u32(..));
    let (layouts, faults) = (layouts()?, &plan.faults);
    let minds_tls = |it| needs_plaintext(it) || answers_login(it);
    let captures = captured_cgroup(plan, target).is_some();
    let mut settings = Settings {
        has_services: (!plan.services.is_empty()).into(),
        own_pid: std::process::id(),
        token: *TOKEN,
        rule_count: faults.len().max(LEAST_RULE_COUNT) as u32,
        task: layouts.task,
        framing: has_framing.into(),
        may_transcribe: (plan.transcribes || has_framing && captures).into(),
        minds_tls: (has_framing || faults.iter().any(minds_tls)).into(),
        error_rules: mask(faults, sends_fatal),
        startup_rules: mask(faults, answers_login),
        authentication_rules: mask(faults, |it| {
            it.trigger.when == When::Login && !answers_login(it)
        }),
        pattern_rules: mask(faults, |it| it.trigger.request_line().is_some()),
        upload_rules: mask(faults, |it| it.trigger.after_request_bytes.is_some()),
        silence_rules: mask(faults, |it| it.trigger.idle_for.is_some()),
        socket_name: PathEnding::new(format!(".s.PGSQL.{database_port}").as_bytes())
            .expect("a port has five digits"),
        ..Settings::zeroed()
    };
    ports.iter().for_each(|&port| settings.ports.insert(port));
    if captures {
        settings.capture = CaptureSettings {
            is_on: 1,
            database_port: database_port.into(),
            reports_answers: plan.load.is_some().into(),
        };
    }
    match &layouts.probes {
        Ok(probes) => (settings.probes, settings.unix) = (*probes, layouts.unix),
        Err(why) if has_framing || captures => bail!("{why}"),
        Err(_) => {}
    }
    describe_target(target, &mut settings);
    Ok(settings)
}

pub fn run_settings(plan: &Plan, target: &TargetAgents) -> RunSettings {
    let faults = &plan.faults;
    RunSettings {
        agents_cgroup: captured_cgroup(plan, target).unwrap_or(0),
        rules_of: std::array::from_fn(|id| {
            mask(faults, |it| usize::from(plan.service_id(&it.service)) == id)
        }),
        unix_rules: mask(faults, |it| {
            it.service == experiment::DATABASE && works_on_unix_sockets(it)
        }),
        after_rules: mask(faults, withholds_reply),
        sparing_rules: mask(faults, spares_trigger),
        reply_rules: mask(faults, waits_for_reply),
        counted_rules: mask(faults, counts_matches),
        transcribes: plan.transcribes.into(),
    }
}

/// The id of the cgroup whose calls are captured.
fn captured_cgroup(plan: &Plan, target: &TargetAgents) -> Option<u64> {
    match (&plan.compare, &target.finder) {
        (Some(_), Finder::Started { parent, .. }) => Some(parent.id),
        _ => None,
    }
}

fn layouts() -> Result<&'static Layouts> {
    static LAYOUTS: OnceLock<Layouts> = OnceLock::new();
    if let Some(known) = LAYOUTS.get() {
        return Ok(known);
    }
    let btf = requirements::btf()?;
    let layouts = Layouts {
        task: btf.task()?,
        probes: btf.probes().map_err(|error| format!("{error:#}")),
        unix: btf.unix_sockets().unwrap_or_else(|_| Zeroable::zeroed()),
    };
    Ok(LAYOUTS.get_or_init(|| layouts))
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
