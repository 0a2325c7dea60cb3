//! Takes a plan from its refusals, through the sandbox and the driver, to its report.

use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::agents::RunAgents;
use super::collectors::{Collectors, Sources};
use super::driver::Driver;
use super::evidence::Queries;
use super::faults::{Faults, controller_for};
use super::host_monitor::HostMonitor;
use super::lease::Lease;
use super::log::Log;
use super::output::{begin_output, conclude};
use super::prepare::{Prepared, prepare};
use super::state::StateMachine;
use super::tracing::Tracing;
use super::workload::{StartedAgents, Workload, free_port};
use super::{Comparing, Ended, Mode, Options, Signals, gates, preview, services};
use crate::experiment::{Plan, Refusal, Selector, ServiceId};
use crate::history::{Event, Writer};
use crate::kernel::{Injector, ProgramCache, now, require_privileges};
use crate::observe::Hooks;
use crate::sandbox::{self, Invoker, Sandbox};
use crate::target::{Finder, Hierarchy, Resolver, TargetAgents};

/// An error means that no fault was armed. What goes wrong later is in the report.
pub async fn execute(plan: &Plan, options: &Options, signals: &mut Signals) -> Result<Ended> {
    execute_as(
        plan,
        Comparing::Alone,
        options,
        signals,
        &mut ProgramCache::default(),
    )
    .await
}

pub async fn execute_as(
    plan: &Plan,
    comparing: Comparing,
    options: &Options,
    signals: &mut Signals,
    cache: &mut ProgramCache,
) -> Result<Ended> {
    gates::require_no_stop_file()?;
    let target = preview(plan)?;
    let resolver = Resolver::open(plan)?;
    require_privileges(&gates::command_to_retype(
        std::env::var_os("PGCHAOS_ENABLED").is_some(),
    ))?;
    raise_descriptor_limit();

    let invoker = Invoker::detect();
    let hierarchy = Hierarchy::find()?;
    let sandbox = Sandbox::open(&options.run_id, hierarchy.namespace_root(), invoker.clone())?;
    // Only now that the id is this run's, since the folder may be named after it.
    let out = options.out.as_deref();
    let history = match out.map(|out| begin_output(out, &invoker)).transpose() {
        Ok(history) => history,
        Err(refusal) => {
            let _nothing_was_started = sandbox.close().await;
            return Err(refusal.into());
        }
    };
    let shares_terminal =
        options.json || options.mode == Mode::Injection && plan.target.selector.is_started();
    let mut log = Log::begin(
        plan,
        options,
        Writer::new(history, options.json),
        shares_terminal,
    );
    (options.notes.iter().chain(&sandbox.dead_runs)).for_each(|note| log.note(note));

    let outcome = async {
        let preparing = prepare(plan, comparing, out, &sandbox, &mut log, signals);
        let Some(prepared) = preparing.await? else {
            return Ok(None);
        };
        let target = (target, resolver, hierarchy);
        conduct(
            &prepared, options, target, &sandbox, &mut log, signals, cache,
        )
        .await
    };
    let outcome: Result<_> = outcome.await;
    for failure in sandbox.close().await {
        log.fail(&format!("the rollback is incomplete: {failure}"));
    }
    log.progress.finish();
    let status = match outcome {
        Ok(status) => status,
        Err(error)
            if error.is::<Refusal>()
                && log.run_state.armed.is_none()
                && log.run_state.failures.is_empty() =>
        {
            return Err(Refusal(log.scrubbed(&format!("{error:#}"))).into());
        }
        Err(error) => {
            log.fail(&format!("{error:#}"));
            None
        }
    };
    Ok(conclude(log, options, status, &invoker))
}

/// Gives the status of the started command, if any.
async fn conduct(
    prepared: &Prepared,
    options: &Options,
    (target, resolver, hierarchy): (Option<TargetAgents>, Resolver, Hierarchy),
    sandbox: &Sandbox,
    log: &mut Log,
    signals: &mut Signals,
    cache: &mut ProgramCache,
) -> Result<Option<ExitStatus>> {
    let Prepared {
        plan, comparing, ..
    } = prepared;
    let (port, dsn) = (prepared.port, prepared.dsn.clone());
    let mut target = match &plan.target.selector {
        Selector::Command(started) => {
            make_room_for_agents(plan, started.count, hierarchy, sandbox)?
        }
        _ => target.context("a running target has been scanned")?,
    };
    if let Some(argv) = &plan.rollback {
        sandbox.undo_commands.register_rollback(
            argv,
            &plan.folder,
            sandbox::environment(dsn.as_ref()),
        )?;
    }
    let hooks = plan
        .has_hooks()
        .then(|| Hooks::install(sandbox))
        .transpose()?;
    let load_port = plan.load.as_ref().map(|_| free_port()).transpose()?;
    let collectors = Collectors::start(&Sources {
        hooks: hooks.as_ref(),
        load_port,
        plan,
        mode: options.mode,
        comparing,
        sandbox,
        dsn: dsn.as_ref(),
        port,
        started_agents: match &target.finder {
            Finder::Started { parent, .. } => Some(parent),
            _ => None,
        },
        origin: log.origin(),
    })?;

    let began = now();
    let own_cgroup = target.hierarchy.get(sandbox.cgroup_folder());
    let mut injector = Injector::load(
        plan,
        port,
        resolver,
        &target,
        Box::new(sandbox.journal().clone()),
        cache,
    )?;
    target.refresh()?;
    injector.follow(&mut target, own_cgroup.as_ref())?;
    let took = now() - began;
    log.record(Event::Attached {
        port,
        cgroups: injector.attached(),
        took_ms: took.as_secs_f64() * 1e3,
    });
    (1..=plan.services.len())
        .for_each(|id| services::record(plan, id as ServiceId, &injector, log));

    let workload = match &plan.target.selector {
        Selector::Command(started) => Workload::Started(Box::new(StartedAgents::new(
            plan,
            started.clone(),
            (hooks.as_ref(), load_port),
            dsn.as_ref().map(|dsn| dsn.through_port(port)),
            (options.out.clone()).filter(|_| options.mode == Mode::Experiment),
            collectors.line_sink(),
        ))),
        _ => Workload::running(),
    };
    let driver = Driver {
        plan,
        sandbox,
        log,
        state: StateMachine::new(plan, options.mode, took, comparing.runs_twice()),
        injector,
        lease: Lease::default(),
        agents: RunAgents::new(target, own_cgroup),
        workload,
        faults: Faults::new(dsn.clone()),
        collectors,
        host: HostMonitor::new(sandbox, options.mode),
        queries: Queries::new(plan, dsn),
        snapshots: prepared.snapshots(),
        tracing: Tracing {
            hooks: hooks.as_ref(),
            folder: plan
                .target
                .selector
                .started()
                .map_or(&plan.folder, |it| &it.folder),
            is_first_reference: comparing.is_first_reference(),
        },
        job: None,
        next_tick: now(),
    };
    driver.run(signals, cache).await
}

fn make_room_for_agents(
    plan: &Plan,
    count: u32,
    hierarchy: Hierarchy,
    sandbox: &Sandbox,
) -> Result<TargetAgents> {
    let parent = hierarchy
        .get(&sandbox.agents.prepare(count)?)
        .context("the agents' cgroup is gone")?;
    // From the start, since a cgroup counts only the memory that comes after that.
    for controller in plan.faults.iter().filter_map(|it| controller_for(&it.kind)) {
        sandbox
            .claims
            .enable_controller(controller, &parent.folder.join("agent-1"))?;
    }
    let finder = Finder::Started { parent, count };
    Ok(TargetAgents::new(finder, hierarchy, plan)?)
}

/// Each cgroup, namespace, started agent and orphaned connection takes descriptors.
fn raise_descriptor_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    const ENOUGH: u64 = 1 << 16;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(ENOUGH)), hard);
    }
}
