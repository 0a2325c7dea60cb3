//! Refuses targets that would take the host, or pgchaos itself, with them.

use super::finder::is_named;
use super::scan::{Identity, Scan};
use super::{Cgroup, Finder, Hierarchy, Process};
use crate::experiment::{Allow, Refusal};

pub fn check(
    scan: &Scan,
    finder: &Finder,
    hierarchy: &Hierarchy,
    allow: Allow,
) -> Result<(), Refusal> {
    let refuse = |what: &str, flag: &str| {
        Err(Refusal(format!(
            "{what}.\nNarrow the target, or add {flag} if you mean it."
        )))
    };
    let own_pid = std::process::id();
    let agents = || scan.candidates.iter();
    let mut cgroups = (scan.cgroups.iter()).chain(agents().filter_map(|it| it.cgroup.as_ref()));

    if cgroups.clone().any(Cgroup::is_root) {
        // Whoever allows the whole host knows what is in it.
        return match allow.root_cgroup {
            true => Ok(()),
            false => refuse(
                "the target is the root cgroup: every process on this host",
                "--allow-root-cgroup",
            ),
        };
    }
    if !allow.pid_1 && agents().any(|it| it.pids.contains(&1)) {
        return refuse(
            "the target includes PID 1, from which every process descends",
            "--allow-pid-1",
        );
    }
    let own_cgroup = hierarchy.of_process(own_pid);
    let includes_self = own_cgroup.is_some_and(|own| cgroups.any(|it| it.contains(&own)))
        || agents().any(|it| matches!(it.identity, Identity::Process(pid, _) if pid == own_pid))
        || Process::get(own_pid).is_some_and(|own| is_named(&own, finder.names()));
    if includes_self && !allow.pgchaos {
        return refuse(
            "the target includes pgchaos itself",
            "--allow-self (its own connections are still never hit)",
        );
    }
    Ok(())
}
