//! Takes a plan from its refusals, through the sandbox and the session, to its report.

use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::acts::controller_for;
use super::log::Log;
use super::output::{begin_output, conclude};
use super::prepare::prepare_database;
use super::session::Session;
use super::swarm::Swarm;
use super::witnesses::Witnesses;
use super::{Ended, Mode, Options, Signals, gates, preview};
use crate::experiment::{Plan, Refusal, Selector};
use crate::history::{Event, Writer};
use crate::kernel::require_privileges;
use crate::observe::{Database, probe};
use crate::sandbox::{self, Invoker, Sandbox};
use crate::target::{Directory, Finder, Hierarchy, Roster};

/// An error means that no fault was armed. What goes wrong later is in the report.
pub async fn execute(plan: &Plan, options: &Options, signals: &mut Signals) -> Result<Ended> {
    gates::require_no_stop_file()?;
    let roster = preview(plan)?;
    let directory = Directory::open(plan)?;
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
    let has_command = matches!(plan.target.selector, Selector::Command(_));
    let shares_terminal = options.json || options.mode == Mode::Injection && has_command;
    let mut log = Log::begin(
        plan,
        options,
        Writer::new(history, options.json),
        shares_terminal,
    );
    (options.notes.iter().chain(sandbox.swept())).for_each(|note| log.note(note));

    let outcome = conduct(
        plan,
        options,
        (roster, directory),
        hierarchy,
        &sandbox,
        &mut log,
        signals,
    )
    .await;
    for failure in sandbox.close().await {
        log.fail(&format!("the rollback is incomplete: {failure}"));
    }
    log.progress.finish();
    let status = match outcome {
        Ok(status) => status,
        Err(error)
            if error.is::<Refusal>()
                && log.story.armed.is_none()
                && log.story.failures.is_empty() =>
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
    plan: &Plan,
    options: &Options,
    (roster, directory): (Option<Roster>, Directory),
    hierarchy: Hierarchy,
    sandbox: &Sandbox,
    log: &mut Log,
    signals: &mut Signals,
) -> Result<Option<ExitStatus>> {
    let (port, dsn) = tokio::select! {
        prepared = prepare_database(plan, sandbox, log) => prepared?,
        signal = signals.next() => {
            log.record(Event::Interrupted { signal: signal.to_string() });
            return Ok(None);
        }
    };
    let mut witnesses = Witnesses::call(plan, options.mode, dsn.as_ref(), log.origin())?;
    let mut swarm = None;
    let roster = match &plan.target.selector {
        Selector::Command(started) => {
            let agents_dsn = dsn.as_ref().map(|dsn| dsn.through_port(port));
            let logs = options
                .out
                .clone()
                .filter(|_| options.mode == Mode::Experiment);
            swarm = Some(Swarm::new(
                started.clone(),
                agents_dsn,
                logs,
                witnesses.ear(),
                !plan.expect.no_logs.is_empty(),
            ));
            let parent = hierarchy
                .get(&sandbox.prepare_agents(started.count)?)
                .context("the agents' cgroup is gone")?;
            witnesses.look_for_other_server(&parent, plan, port)?;
            // From the start, since a cgroup counts only the memory that comes after that.
            for controller in plan.faults.iter().filter_map(|it| controller_for(&it.kind)) {
                sandbox.enable_controller(controller, &parent.folder.join("agent-1"))?;
            }
            Roster::new(
                Finder::Started {
                    parent,
                    count: started.count,
                },
                hierarchy,
                plan.target.share,
                plan.allow,
                plan.seed,
            )?
        }
        _ => roster.context("a running target has a roster")?,
    };
    if let Some(argv) = &plan.rollback {
        sandbox.promise_rollback(argv, &plan.folder, sandbox::environment(dsn.as_ref()))?;
    }
    let probe = plan
        .health
        .clone()
        .map(|health| probe::watch(health, &plan.folder, dsn.clone(), sandbox.runner()));
    let mut session = Session::attach(
        plan,
        options.mode,
        port,
        directory,
        roster,
        swarm,
        probe,
        witnesses,
        sandbox,
        log,
        signals,
    )?;
    session.acts.dsn.clone_from(&dsn);
    session.run(dsn.map(Database::new)).await
}

/// Each cgroup, namespace, started agent and orphaned connection takes descriptors.
fn raise_descriptor_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    const ENOUGH: u64 = 1 << 16;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(ENOUGH)), hard);
    }
}
