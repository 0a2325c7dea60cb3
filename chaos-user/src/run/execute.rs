//! What comes before and after the faults: refusing, setting up, clearing away and reporting.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};

use super::log::Log;
use super::session::Session;
use super::swarm::Swarm;
use super::witnesses::Witnesses;
use super::{Ended, Mode, Options, Signals, evidence, gates};
use crate::experiment::{Dsn, Plan, Probe, Refusal, Selector, Server, Setup};
use crate::history::{Event, Phase, Writer};
use crate::kernel::require_privileges;
use crate::observe::{Database, probe};
use crate::report::{FILE_NAMES, Report, write_all};
use crate::sandbox::{self, Invoker, Sandbox, find_program};
use crate::target::{Finder, Hierarchy, Roster};

const SETUP_LIMIT: Duration = Duration::from_secs(600);

/// Refuses what a run would refuse, and touches nothing. Gives a running target's agents.
pub fn preview(plan: &Plan) -> Result<Option<Roster>> {
    crate::faults::matchers::compile(&plan.faults)?;
    if let Selector::Command(started) = &plan.target.selector {
        find_program(&started.argv, &started.folder)?;
    }
    let setup = plan.postgres.setup.iter().filter_map(|setup| {
        if let Setup::Command(argv) = setup {
            Some(argv)
        } else {
            None
        }
    });
    let health = plan.health.iter().filter_map(|health| {
        if let Probe::Command(argv) = &health.probe {
            Some(argv)
        } else {
            None
        }
    });
    for argv in setup.chain(health) {
        find_program(argv, &plan.folder)?;
    }
    // The setup may be what makes the rollback's program.
    if let Some(argv) = plan
        .rollback
        .as_ref()
        .filter(|_| !matches!(plan.postgres.setup, Some(Setup::Command(_))))
    {
        find_program(argv, &plan.folder)?;
    }
    let hierarchy = Hierarchy::find()?;
    let finder = Finder::for_running(&plan.target.selector, &hierarchy)?;
    Ok(finder
        .map(|finder| Roster::new(finder, hierarchy, plan.target.share, plan.allow, plan.seed))
        .transpose()?)
}

/// An error means that no fault was armed. What goes wrong later is in the report.
pub async fn execute(plan: &Plan, options: &Options, signals: &mut Signals) -> Result<Ended> {
    gates::require_no_stop_file()?;
    let roster = preview(plan)?;
    require_privileges(&gates::command_to_retype(
        std::env::var_os("PGCHAOS_ENABLED").is_some(),
    ))?;
    raise_descriptor_limit();

    let invoker = Invoker::detect();
    let history = options
        .out
        .as_deref()
        .map(|out| begin_output(out, &invoker))
        .transpose()?;
    let hierarchy = Hierarchy::find()?;
    let sandbox = Sandbox::open(&options.run_id, hierarchy.mount(), invoker.clone())?;
    let has_command = matches!(plan.target.selector, Selector::Command(_));
    let shares_terminal = options.json || options.mode == Mode::Injection && has_command;
    let mut log = Log::begin(
        plan,
        &options.run_id,
        Writer::new(history, options.json),
        shares_terminal,
    );
    sandbox.swept().iter().for_each(|swept| log.note(swept));

    let outcome = conduct(
        plan, options, roster, hierarchy, &sandbox, &mut log, signals,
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
    roster: Option<Roster>,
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
    let witnesses = Witnesses::call(plan, options.mode, dsn.as_ref())?;
    let mut swarm = None;
    let roster = match &plan.target.selector {
        Selector::Command(started) => {
            let mut agents_dsn = dsn.clone();
            agents_dsn
                .iter_mut()
                .for_each(|dsn| dsn.set("port", &port.to_string()));
            let logs = options
                .out
                .clone()
                .filter(|_| options.mode == Mode::Experiment);
            swarm = Some(Swarm::new(
                started.clone(),
                agents_dsn,
                logs,
                witnesses.ear(),
            ));
            let parent = hierarchy
                .get(&sandbox.prepare_agents(started.count)?)
                .context("the agents' cgroup is gone")?;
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
    let session = Session::attach(
        plan,
        options.mode,
        port,
        roster,
        swarm,
        probe,
        witnesses,
        sandbox,
        log,
        signals,
    )?;
    session.run(dsn.map(Database::new)).await
}

/// Gives the port that the agents use, and how pgchaos itself gets in.
async fn prepare_database(
    plan: &Plan,
    sandbox: &Sandbox,
    log: &mut Log,
) -> Result<(u16, Option<Dsn>)> {
    let started = if let Selector::Command(started) = &plan.target.selector {
        started.count
    } else {
        0
    };
    let (port, dsn) = match &plan.postgres.server {
        Server::Existing { port, dsn } => (*port, dsn.clone()),
        Server::Disposable => {
            let server = sandbox.start_postgres(started).await?;
            server
                .dsn
                .get("password")
                .into_iter()
                .for_each(|password| log.keep_secret(password));
            log.record(Event::ServerStarted {
                pid: server.pid,
                port: server.port,
            });
            log.flush();
            (server.port, Some(server.dsn))
        }
    };
    let refused = |error: anyhow::Error| Refusal(format!("{error:#}"));
    let database = dsn.clone().map(Database::new);
    let set_up = match (&plan.postgres.setup, &database) {
        (Some(Setup::Sql(sql)), Some(database)) => database.execute_script(sql).await,
        (Some(Setup::Command(argv)), _) => {
            sandbox
                .run_command(argv, &plan.folder, dsn.as_ref(), SETUP_LIMIT)
                .await
        }
        _ => Ok(()),
    };
    set_up.context("the setup failed").map_err(refused)?;
    if let Some(database) = &database {
        let mut errors = evidence::rehearse(database, plan).await;
        for answer in evidence::gather(database, plan, Phase::Before).await {
            errors.extend(
                answer
                    .map(|event| log.record(evidence::scrubbed(event, log)))
                    .err(),
            );
        }
        // Agents that are yet to start may make their own tables.
        let mut errors = errors
            .into_iter()
            .filter(|error| started == 0 || !Database::lacks_table(error));
        errors.next().map_or(Ok(()), |error| Err(refused(error)))?;
    }
    Ok((port, dsn))
}

/// An earlier run's report must not stand beside this one's history, should this one die.
fn begin_output(out: &Path, invoker: &Invoker) -> Result<std::fs::File, Refusal> {
    let begin = || {
        invoker.create_dir_all(out)?;
        let history = invoker.create(&out.join("history.jsonl"))?;
        for entry in std::fs::read_dir(out)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_agents = name
                .strip_prefix("agent-")
                .and_then(|rest| rest.strip_suffix(".log"))
                .is_some_and(|number| number.parse::<u32>().is_ok());
            if is_agents || FILE_NAMES.contains(&name.as_str()) {
                std::fs::remove_file(entry.path())?;
            }
        }
        anyhow::Ok(history)
    };
    begin().map_err(|error| Refusal(format!("{error:#}")))
}

fn conclude(
    mut log: Log,
    options: &Options,
    status: Option<ExitStatus>,
    invoker: &Invoker,
) -> Ended {
    log.flush();
    let exit_of = |log: &Log, report: &Report| match options.mode {
        Mode::Injection if report.errors.is_empty() && report.aborted.is_none() => {
            injection_exit(log, status)
        }
        _ => report.exit,
    };
    let mut report = Report::of(&log.story);
    if let Some(out) = options.out.as_deref()
        && let Err(error) = write_all(&report, out, invoker)
    {
        log.fail(&format!("{error:#}"));
        report = Report::of(&log.story);
        // The files that could be written must not go on saying "held".
        let _ = write_all(&report, out, invoker);
    }
    let exit = exit_of(&log, &report);
    log.record(Event::Finished {
        verdict: report.verdict,
        exit,
    });
    log.flush();
    Ended {
        story: log.story,
        report,
        exit,
    }
}

/// A command's own failure comes first; else whether the fault fired, and for certain.
fn injection_exit(log: &Log, status: Option<ExitStatus>) -> u8 {
    let has_fired = log.story.faults.iter().any(|fault| fault.connections > 0);
    match status.filter(|status| !status.success()) {
        Some(status) => status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
        None if has_fired && log.story.doubts.is_empty() => 0,
        None => 4,
    }
}

/// Each cgroup, namespace, started agent and orphaned connection takes descriptors.
fn raise_descriptor_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    const ENOUGH: u64 = 1 << 16;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(ENOUGH)), hard);
    }
}
