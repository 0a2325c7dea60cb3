//! From a request to a plan that its caller may run. It is judged here and not in the daemon, so
//! that the target is looked at just before it is hit.

use super::Order;
use crate::daemon::allow::AllowList;
use crate::daemon::error::{ApiError, Code};
use crate::daemon::request::{Experiment, Request, only_in_files};
use crate::experiment::{Draft, Overrides, Plan, Selector};

/// Gives the plan, and the warnings from reading it.
pub fn plan(order: &Order) -> Result<(Plan, Vec<String>), ApiError> {
    let allowed = AllowList::of(&order.caller, &order.policy.allow_list);
    allowed.require_any()?;
    let mut overrides = Overrides::default();
    overrides.allow = order.policy.lifted;
    order.request.lay_over(&mut overrides);
    let use_daemons_dsn = |overrides: &mut Overrides| {
        if let Some(dsn) = &order.policy.dsn {
            overrides.set("postgres.dsn", dsn);
        }
    };

    let (planned, is_trusted, is_aimed_by_caller) = match &order.request {
        Request::Injection(_) => {
            use_daemons_dsn(&mut overrides);
            (overrides.injection_and_warnings()?, false, true)
        }
        Request::Experiment(experiment) => {
            let (draft, is_in_folder) = find(experiment, order, &allowed)?;
            let is_aimed_by_caller = experiment.target.is_some() || !is_in_folder;
            if !is_aimed_by_caller && experiment.has_addresses() {
                allowed.check_readdressing()?;
            }
            // With a `command` its SQL is meant for a disposable server, whatever the target is now.
            if !draft.has("postgres", "dsn") && !draft.has("target", "command") {
                use_daemons_dsn(&mut overrides);
            }
            let planned = draft.plan_and_warnings(&overrides)?;
            (planned, is_in_folder, is_aimed_by_caller)
        }
    };
    let plan = &planned.0;
    if is_aimed_by_caller {
        if matches!(plan.target.selector, Selector::Command(_)) {
            return Err(only_in_files("a command"));
        }
        allowed.check_target(plan)?;
        check_pids(plan, order)?;
    }
    if !is_trusted {
        if (plan.faults.iter()).any(|fault| !fault.kind.commands().is_empty()) {
            return Err(only_in_files("a command"));
        }
        allowed.check_faults(plan)?;
    }
    Ok(planned)
}

/// Gives the experiment, and whether it is from the folder, whose files come before the catalogue.
fn find(
    experiment: &Experiment,
    order: &Order,
    allowed: &AllowList,
) -> Result<(Draft, bool), ApiError> {
    let written = experiment.name()?;
    if let Some((name, path)) = order.policy.folder.find(written)? {
        allowed.check_file(&name)?;
        return Ok((Draft::load(&path.to_string_lossy())?, true));
    }
    let draft = Draft::built_in(written).ok_or_else(|| {
        Code::NotFound.because(format!(
            "there is no experiment {written:?} in the daemon's folder or the catalogue; \
             GET experiments lists them"
        ))
    })?;
    Ok((draft?, false))
}

fn check_pids(plan: &Plan, order: &Order) -> Result<(), ApiError> {
    let Selector::Pid(pids) = &plan.target.selector else {
        return Ok(());
    };
    if order.caller.has_other_pids {
        return Err(Code::BadRequest.because(
            "the caller is in another PID namespace than the daemon, so its PIDs name other \
             processes. Aim at its container or its cgroup.",
        ));
    }
    if pids.contains(&std::os::unix::process::parent_id()) && !plan.allow.pgchaos {
        return Err(Code::BadRequest.because("the target includes the daemon itself"));
    }
    Ok(())
}
