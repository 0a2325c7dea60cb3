//! The allow-list: what callers other than root may aim at.

#[cfg(test)]
mod fuzz;
mod rule;
#[cfg(test)]
mod tests;

use std::path::{Component, Path};

use glob::{MatchOptions, Pattern};

pub use rule::AllowRule;

use super::access::Caller;
use super::error::{ApiError, Code};
use crate::experiment::{Plan, Selector};
use crate::run::preview;
use crate::target::{Hierarchy, Process, is_unit, units_of};
use rule::Scope;

/// The rules, as they bear on one caller.
pub struct AllowList<'a> {
    caller: &'a Caller,
    rules: &'a [AllowRule],
    /// Where cgroup v2 is mounted, as a cgroup may be given by its path there.
    hierarchy: Option<Hierarchy>,
}

impl<'a> AllowList<'a> {
    pub fn of(caller: &'a Caller, rules: &'a [AllowRule]) -> Self {
        Self {
            caller,
            rules,
            hierarchy: Hierarchy::find().ok(),
        }
    }

    pub fn require_any(&self) -> Result<(), ApiError> {
        self.require(!self.rules.is_empty(), "any target", "RULE")
    }

    pub fn check_file(&self, name: &str) -> Result<(), ApiError> {
        self.check_name(Scope::Experiment, name)
    }

    pub fn check_target(&self, plan: &Plan) -> Result<(), ApiError> {
        let (scope, names) = match &plan.target.selector {
            _ if self.admits_all() => return Ok(()),
            Selector::Cgroup(names) => (Scope::Cgroup, names),
            Selector::Unit(names) => (Scope::Unit, names),
            Selector::Container(names) => (Scope::Container, names),
            Selector::Compose(names) => (Scope::Compose, names),
            Selector::Pod(names) => (Scope::Pod, names),
            Selector::Process(names) => (Scope::Process, names),
            // A PID target takes in the process's descendants.
            Selector::Pid(named) => {
                named.iter().try_for_each(|&pid| self.check_pid(pid))?;
                let target = preview(plan)?;
                let mut family = target.iter().flat_map(|target| target.pids());
                // One that has just ended cannot be looked up, nor hit.
                return family.try_for_each(|pid| match Process::get(pid) {
                    Some(_) => self.check_pid(pid),
                    None => Ok(()),
                });
            }
            Selector::Command(_) => return self.require(false, "a command", "experiment:NAME"),
            Selector::Nobody => return Ok(()),
        };
        (names.iter()).try_for_each(|name| self.check_name(scope, name))
    }

    /// For the faults that reach beyond the target.
    pub fn check_faults(&self, plan: &Plan) -> Result<(), ApiError> {
        for kind in plan.faults.iter().map(|fault| &fault.kind) {
            if let Some(port) = kind.listener() {
                let is_admitted = self.rules.contains(&AllowRule::Listener(port));
                let what = format!("the listener on port {port}");
                self.require(is_admitted, &what, &format!("listener:{port}"))?;
            }
            // `terminate` goes by a client's address, which a caller can copy from a bystander.
            if kind.affects_server() || kind.ends_backends() || kind.raises() {
                let is_admitted = self.rules.contains(&AllowRule::Database);
                self.require(is_admitted, "a fault on the server", "database")?;
            }
        }
        Ok(())
    }

    /// Another address would turn a file's faults on traffic that it never named, and lead the
    /// agents that it starts, with their password, to whoever listens there.
    pub fn check_readdressing(&self) -> Result<(), ApiError> {
        let what = "`port` or `services` with a file's own target";
        self.require(false, what, "any")
    }

    fn check_name(&self, scope: Scope, name: &str) -> Result<(), ApiError> {
        let (what, rule) = (format!("the {scope} {name:?}"), format!("{scope}:{name}"));
        self.require(self.admits(scope, name), &what, &rule)
    }

    fn check_pid(&self, pid: u32) -> Result<(), ApiError> {
        let status = procfs::process::Process::new(pid.cast_signed()).and_then(|it| it.status());
        let is_own = status.is_ok_and(|status| {
            [status.ruid, status.euid, status.suid].map(Some) == [self.caller.uid; 3]
        });
        let cgroup = (self.hierarchy.as_ref()).and_then(|hierarchy| hierarchy.of_process(pid));
        let is_admitted = is_own && self.rules.contains(&AllowRule::Own)
            || cgroup.is_some_and(|cgroup| {
                self.admits_cgroup(&cgroup.name)
                    || units_of(&cgroup).any(|unit| self.matches(Scope::Unit, unit))
            });
        let rule = if is_own { "own" } else { "cgroup:PATH" };
        self.require(is_admitted, &format!("the process {pid}"), rule)
    }

    /// A glob in a request could reach beyond the rule's, so it must be the rule's very own.
    fn admits(&self, scope: Scope, name: &str) -> bool {
        let is_literal = Pattern::escape(name) == name;
        self.globs(scope).any(|glob| glob == name)
            || is_literal
                && match scope {
                    Scope::Cgroup => self.admits_cgroup(Path::new(name)),
                    _ => self.matches(scope, name),
                }
    }

    /// A cgroup is admitted with all that is below it.
    fn admits_cgroup(&self, given: &Path) -> bool {
        let Some(hierarchy) = &self.hierarchy else {
            return false;
        };
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let folder = hierarchy.folder_of(given);
        !folder.components().any(|part| part == Component::ParentDir)
            && self.globs(Scope::Cgroup).any(|glob| {
                let glob = hierarchy.folder_of(Path::new(glob));
                Pattern::new(&glob.to_string_lossy()).is_ok_and(|pattern| {
                    (folder.ancestors()).any(|above| pattern.matches_path_with(above, options))
                })
            })
    }

    fn matches(&self, scope: Scope, name: &str) -> bool {
        // As for `systemctl`, `.service` may be left out.
        let spellings = match (scope, name.strip_suffix(".service")) {
            (Scope::Unit, Some(short)) => vec![name.to_owned(), short.to_owned()],
            (Scope::Unit, None) if !is_unit(name) => {
                vec![name.to_owned(), format!("{name}.service")]
            }
            _ => vec![name.to_owned()],
        };
        let mut patterns = self.globs(scope).filter_map(|glob| Pattern::new(glob).ok());
        patterns.any(|pattern| spellings.iter().any(|name| pattern.matches(name)))
    }

    fn globs(&self, scope: Scope) -> impl Iterator<Item = &str> {
        self.rules.iter().filter_map(move |rule| match rule {
            AllowRule::Named(its, glob) if *its == scope => Some(glob.as_str()),
            _ => None,
        })
    }

    fn admits_all(&self) -> bool {
        self.caller.is_root() || self.rules.contains(&AllowRule::Any)
    }

    fn require(&self, is_admitted: bool, what: &str, rule: &str) -> Result<(), ApiError> {
        if is_admitted || self.admits_all() {
            return Ok(());
        }
        Err(Code::Forbidden.because(format!(
            "the daemon's allow-list does not admit {what} for {}; root can start it with --allow {rule}",
            self.caller.name
        )))
    }
}
