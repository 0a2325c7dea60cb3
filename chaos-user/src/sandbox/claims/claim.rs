//! A run's claim on a setting that other runs may claim too.
//!
//! The claims, and the value from before the first of them, are kept in an extended attribute of
//! the cgroup. So runs that know nothing of each other can end in any order: the strictest value
//! holds, and the last to leave puts back what the first found.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::isolation_cgroup::true_home;
use super::lock::{Lock, Wait};
use super::setting::{RUNNING, Setting};
use crate::sandbox::cgroup::{Cgroup, is_gone, unless_gone};
use crate::sandbox::process::ProcessId;
use crate::target::{self, Hierarchy};

/// The kernel's `XATTR_SIZE_MAX`.
const LONGEST_ATTRIBUTE: usize = 1 << 16;
/// An isolation cgroup is emptied in rounds. Each moves the processes that were forked during the last.
const MOST_ROUNDS: usize = 100;
/// A process that is exiting cannot be moved, and is soon gone.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(5);

/// A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub cgroup: Cgroup,
    pub setting: Setting,
    stake: Stake,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stake {
    owner: ProcessId,
    id: u64,
    value: String,
    /// The inode of the PID namespace in which the owner has its PID.
    #[serde(default)]
    pid_namespace: Option<u64>,
}

impl Stake {
    /// Only if that is known: another run's fault must not be lifted on a guess.
    fn is_of_a_dead_run(&self) -> bool {
        let is_visible = self.pid_namespace.is_none() || self.pid_namespace == own_pid_namespace();
        is_visible && matches!(self.owner.look(), Ok(None))
    }

    /// An older release may have stored it again, without the fields that it does not know.
    fn is(&self, other: &Self) -> bool {
        (&self.owner, self.id) == (&other.owner, other.id)
    }
}

fn own_pid_namespace() -> Option<u64> {
    Some(fs::metadata("/proc/self/ns/pid").ok()?.ino())
}

/// A stored format, shared with other versions of pgchaos.
#[derive(Serialize, Deserialize)]
struct SharedClaims {
    prior: String,
    stakes: Vec<Stake>,
}

impl Claim {
    pub(super) fn new(cgroup: &Path, setting: Setting, value: String) -> Result<Self> {
        let (owner, id) = (ProcessId::identify(std::process::id())?, fastrand::u64(..));
        Ok(Self {
            cgroup: Cgroup::at(cgroup),
            setting,
            stake: Stake {
                owner,
                id,
                value,
                pid_namespace: own_pid_namespace(),
            },
        })
    }

    /// An isolation cgroup is made and removed under the lock, so the lock is its parent's.
    fn lock(&self, wait: Wait) -> io::Result<Option<Lock>> {
        let cgroup = self.cgroup.path();
        let is_isolation = matches!(self.setting, Setting::Isolation { .. });
        let parent = cgroup.parent().filter(|_| is_isolation);
        Lock::take(parent.unwrap_or(cgroup), wait)
    }

    /// Succeeds too if its cgroup is gone.
    pub(super) fn make(&self, wait: Wait) -> Result<()> {
        let (cgroup, _lock) = (self.cgroup.path(), self.lock(wait)?);
        unless_gone(self.add_stake(cgroup))
            .with_context(|| format!("cannot set {} in {}", self.setting.name(), cgroup.display()))
    }

    fn add_stake(&self, cgroup: &Path) -> io::Result<()> {
        if matches!(self.setting, Setting::Isolation { .. }) && !cgroup.exists() {
            fs::create_dir(cgroup)?;
        }
        let mut shared = match SharedClaims::load(cgroup, &self.setting)? {
            Some(shared) => shared,
            None => SharedClaims {
                prior: self.setting.read(cgroup)?,
                stakes: Vec::new(),
            },
        };
        shared.stakes.push(self.stake.clone());
        shared.store(cgroup, &self.setting)?;
        shared.enforce(cgroup, &self.setting)
    }

    /// Succeeds too if the claim was never made, or its cgroup is gone.
    pub fn withdraw(&self, wait: Wait) -> Result<()> {
        let (cgroup, setting) = (self.cgroup.path(), &self.setting);
        let _lock = self.lock(wait)?;
        let withdraw = || match SharedClaims::load(cgroup, setting)? {
            Some(mut shared) => {
                // A dead run's stake goes too, in case its journal was lost with it.
                let stays = |stake: &Stake| !stake.is(&self.stake) && !stake.is_of_a_dead_run();
                shared.stakes.retain(stays);
                let is_left_to_a_trigger = setting.is_held_by_a_trigger()?;
                shared.enforce(cgroup, setting)?;
                shared.store(cgroup, setting)?;
                // The trigger may have let go before the store, seen this claim, and left the
                // resuming to us. So its thread, which renews a lease, needs no lock.
                if is_left_to_a_trigger {
                    shared.enforce(cgroup, setting)?;
                }
                Ok(())
            }
            None if matches!(setting, Setting::Isolation { .. }) => {
                setting.write(cgroup, &setting.read(cgroup)?)
            }
            None => Ok(()),
        };
        let mut result = withdraw();
        for _ in (1..MOST_ROUNDS).filter(|_| wait == Wait::Yes) {
            if !matches!(&result, Err(error) if error.kind() == ErrorKind::WouldBlock) {
                break;
            }
            let _the_next_round_tells = self.cgroup.empties_within(BETWEEN_ROUNDS);
            result = withdraw();
        }
        match result {
            Err(error) if is_gone(&error) && matches!(setting, Setting::Stopped(_)) => {
                setting.write(cgroup, RUNNING)
            }
            Err(error) if is_gone(&error) => Ok(()),
            outcome => outcome,
        }
        .with_context(|| format!("cannot restore {} in {}", setting.name(), cgroup.display()))
    }
}

/// Whether a run that lives has a claim on keeping this process stopped. That run will resume it.
pub fn is_kept_stopped(process: &target::Process) -> Result<bool> {
    let Some(cgroups) = target::Process::read(process.pid, "cgroup")? else {
        return Ok(false);
    };
    let cgroups = String::from_utf8_lossy(&cgroups);
    let name = cgroups.lines().find_map(|line| line.strip_prefix("0::"));
    let cgroup = true_home(&Hierarchy::find()?.folder_of(Path::new(name.unwrap_or_default())));
    let setting = Setting::Stopped(ProcessId::of(process)?);
    match SharedClaims::load(&cgroup, &setting) {
        Ok(Some(shared)) => Ok(!shared.stakes.iter().all(Stake::is_of_a_dead_run)),
        Err(error) if !is_gone(&error) => Err(error.into()),
        _ => Ok(false),
    }
}

/// The home of the processes in `cgroup`, if that is an isolation cgroup.
pub(super) fn home_of_isolated(cgroup: &Path) -> Option<Cgroup> {
    let home = Cgroup::at(cgroup);
    let any = Setting::Isolation { home };
    Some(Cgroup::at(SharedClaims::load(cgroup, &any).ok()??.prior))
}

impl SharedClaims {
    fn attribute(setting: &Setting) -> String {
        format!("trusted.pgchaos.v1.{}", setting.name())
    }

    fn load(cgroup: &Path, setting: &Setting) -> io::Result<Option<Self>> {
        let mut bytes = vec![0; LONGEST_ATTRIBUTE];
        match getxattr(cgroup, Self::attribute(setting), &mut bytes[..]) {
            Ok(length) => Ok(Some(serde_json::from_slice(&bytes[..length])?)),
            Err(Errno::NODATA) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn store(&self, cgroup: &Path, setting: &Setting) -> io::Result<()> {
        let (name, bytes) = (Self::attribute(setting), serde_json::to_vec(self)?);
        Ok(match self.stakes.is_empty() {
            true => removexattr(cgroup, name),
            false => setxattr(cgroup, name, &bytes, XattrFlags::empty()),
        }?)
    }

    fn enforce(&self, cgroup: &Path, setting: &Setting) -> io::Result<()> {
        let values = std::iter::once(&self.prior).chain(self.stakes.iter().map(|it| &it.value));
        let strictest = values.min_by(|a, b| setting.leeway(a).total_cmp(&setting.leeway(b)));
        setting.write(cgroup, strictest.unwrap_or(&self.prior))
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_stake_is_dropped_only_if_its_owner_is_known_to_be_dead() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let mut claim = Claim::new(Path::new("/"), Setting::Freeze, String::new()).unwrap();
        claim.stake.owner = ProcessId::identify(child.id()).unwrap();
        let mut is_dead = |pid_namespace| {
            claim.stake.pid_namespace = pid_namespace;
            claim.stake.is_of_a_dead_run()
        };
        assert!(!is_dead(own_pid_namespace()) && !is_dead(None));
        child.wait().unwrap();
        assert!(is_dead(own_pid_namespace()) && is_dead(None));
        assert!(!is_dead(own_pid_namespace().map(|inode| inode + 1)));
    }
}
