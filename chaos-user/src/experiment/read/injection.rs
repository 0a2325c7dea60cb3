//! The plan of `pgchaos inject`: one fault, nothing judged, and never a disposable server.

use std::time::Duration;

use super::fault::{self, Timeline};
use super::services::Services;
use super::{Context, LONGEST_WITHOUT_FLAG, act, chains, limit_duration, postgres, seed};
use crate::experiment::input::{Diagnostics, Node, Section};
use crate::experiment::values::boolean;
use crate::experiment::{Events, Expect, Plan, Postgres, keys, target};

const DEFAULT_FOR: Duration = Duration::from_secs(60);

/// `None` for a mistake that is in `diagnostics`.
pub fn injection(root: &Node, context: &Context, diagnostics: &Diagnostics) -> Option<Plan> {
    let top = Section::open(keys::TOP, Some(root), diagnostics);
    let seed = seed(&top);
    let targets = top.table("target");
    let has_command = targets.has("command");
    let target = target::read(&targets, top.node("fault"), context);
    let server = postgres::for_injection(&top.table("postgres"), has_command, context);

    let section = top.table("fault");
    let timeline = match has_command {
        true => Timeline::OpenUntil(LONGEST_WITHOUT_FLAG),
        false => Timeline::OpenFor(DEFAULT_FOR),
    };
    let mut services = Services::read(top.node("services"), context.allow, diagnostics);
    let fault = fault::read(&section, timeline, &mut services)?;
    let services = services.finish(std::slice::from_ref(&fault), &server, false);
    act::check_setting(&section, &fault, &server, target.as_ref(), context);
    chains::check(std::slice::from_ref(&section), std::slice::from_ref(&fault));
    let duration = fault.at + fault.lasts;
    limit_duration(&section, "for", duration, context.allow);
    Some(Plan {
        name: format!("inject-{}", fault.kind.name()),
        hypothesis: None,
        duration,
        baseline: Duration::ZERO,
        settle: Duration::ZERO,
        seed,
        folder: context.folder.to_owned(),
        postgres: Postgres {
            server,
            setup: None,
            is_a_copy: false,
        },
        services,
        target: target?,
        faults: vec![fault],
        health: None,
        abort: None,
        rollback: None,
        queue: None,
        events: Events::default(),
        expect: Expect::default(),
        compare: None,
        explore: Default::default(),
        show_literals: top.get_or_default("show_literals", boolean),
        end_early: false,
        transcribes: false,
        map_page: None,
        load: None,
        allow: context.allow,
        probes: context.probes,
    })
}
