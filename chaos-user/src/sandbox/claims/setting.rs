//! What a fault may set on a cgroup or a process, and how each is read and written.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::kernel::StopLock;
use crate::sandbox::cgroup::Cgroup;
use crate::sandbox::process::ProcessId;

/// The value of [`Setting::Stopped`] for a process that runs.
pub const RUNNING: &str = "running";

/// A stored format: add variants, rename nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setting {
    Freeze,
    /// Whether the cgroup's children have this controller: `+` or `-`.
    Controller(String),
    /// The number of the signal that stopped it.
    Stopped(ProcessId),
    /// The cgroup is there only to keep some processes apart. Its value is empty for as long as
    /// it does, and then the home that they go back to.
    #[serde(rename = "enclosure")]
    Isolation {
        home: Cgroup,
    },
    /// A controller's file, with dashes for its dots, such as `cpu-max`.
    #[serde(untagged)]
    Limit(String),
}

impl Setting {
    pub fn limit(file: &str) -> Self {
        Self::Limit(file.replace('.', "-"))
    }

    /// Tells it from the others on the same cgroup.
    pub fn name(&self) -> String {
        match self {
            Self::Freeze => "cgroup.freeze".into(),
            Self::Limit(name) => name.replace('-', "."),
            Self::Controller(controller) => format!("{controller}-controller"),
            Self::Stopped(process) => format!("stop-of-{}", process.pid),
            Self::Isolation { .. } => "enclosure".into(),
        }
    }

    /// Whether it is of a backend that a trigger keeps stopped. That trigger's run resumes it.
    pub(super) fn is_held_by_a_trigger(&self) -> io::Result<bool> {
        match self {
            Self::Stopped(process) => StopLock::is_held(process.pid, None),
            _ => Ok(false),
        }
    }

    pub(super) fn read(&self, cgroup: &Path) -> io::Result<String> {
        Ok(match self {
            Self::Controller(controller) => {
                let enabled = fs::read_to_string(cgroup.join("cgroup.subtree_control"))?;
                let is_enabled = enabled.split_whitespace().any(|name| name == controller);
                if is_enabled { "+" } else { "-" }.into()
            }
            Self::Stopped(process) => match process.look()? {
                // A backend that a trigger has stopped was running before any fault.
                Some(found) if found.is_stopped && !self.is_held_by_a_trigger()? => {
                    libc::SIGSTOP.to_string()
                }
                _ => RUNNING.into(),
            },
            Self::Isolation { home } => home.path().to_string_lossy().into_owned(),
            _ => fs::read_to_string(cgroup.join(self.name()))?.trim().into(),
        })
    }

    pub(super) fn write(&self, cgroup: &Path, value: &str) -> io::Result<()> {
        match self {
            Self::Controller(controller) => {
                let change = format!("{value}{controller}");
                match fs::write(cgroup.join("cgroup.subtree_control"), change) {
                    // Somebody else has come to use it below.
                    Err(error) if value == "-" && error.kind() == ErrorKind::ResourceBusy => Ok(()),
                    outcome => outcome,
                }
            }
            Self::Stopped(_) if value == RUNNING && self.is_held_by_a_trigger()? => Ok(()),
            Self::Stopped(process) => {
                let sent = process.send(value.parse().unwrap_or(libc::SIGCONT));
                sent.map_err(|error| io::Error::other(format!("{error:#}")))
            }
            Self::Isolation { .. } if value.is_empty() => Ok(()),
            Self::Isolation { .. } => Cgroup::at(cgroup).dissolve_into(&Cgroup::at(value)),
            Self::Limit(name) if name == "memory-high" && value != "max" => {
                let (cgroup, value, file) = (Cgroup::at(cgroup), value.to_owned(), self.name());
                let pages = |bytes: &str| Some(bytes.parse::<u64>().ok()? / procfs::page_size());
                let (wanted, folder) = (pages(&value), cgroup.path().to_owned());
                let is_set = || Ok(wanted.is_some() && pages(&self.read(&folder)?) == wanted);
                write_until_set(move || cgroup.write(&file, &value), is_set)
            }
            _ => Cgroup::at(cgroup).write(&self.name(), value),
        }
    }

    /// How much a value lets the processes do. Of several, the least counts.
    pub(super) fn leeway(&self, value: &str) -> f64 {
        let number = |text: &str| text.parse().unwrap_or(f64::INFINITY);
        match self {
            Self::Limit(_) => match value.split_once(' ') {
                Some((quota, period)) => number(quota) / number(period),
                None => number(value),
            },
            Self::Freeze => f64::from(value != "1"),
            Self::Controller(_) => f64::from(value != "+"),
            Self::Stopped(_) => f64::from(value == RUNNING),
            Self::Isolation { .. } => f64::from(!value.is_empty()),
        }
    }
}

/// A write to `memory.high` sets the limit and then reclaims down to it, which can outlast the
/// lease. So a thread writes, and this returns once the value shows: no later write can overtake it.
fn write_until_set(
    write: impl FnOnce() -> io::Result<()> + Send + 'static,
    is_set: impl Fn() -> io::Result<bool>,
) -> io::Result<()> {
    if is_set()? {
        return Ok(());
    }
    let writer = thread::Builder::new().spawn(write)?;
    while !writer.is_finished() {
        if is_set().unwrap_or(false) {
            return Ok(());
        }
        thread::sleep(Duration::from_micros(200));
    }
    writer.join().expect("no write panics")
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_limit_is_stored_as_released() {
        for (file, stored) in [("cpu.max", "cpu-max"), ("memory.high", "memory-high")] {
            assert_eq!(serde_json::json!(Setting::limit(file)), stored);
            let read: Setting = serde_json::from_value(stored.into()).unwrap();
            assert_eq!(read.name(), file);
        }
    }

    #[test]
    fn a_write_that_goes_on_is_waited_for_only_until_its_value_shows() {
        let ((set, shown), (_reclaiming, reclaimed)) = (mpsc::channel(), mpsc::channel());
        let write = move || {
            set.send(())
                .map(|()| reclaimed.recv().unwrap_or(()))
                .map_err(io::Error::other)
        };
        write_until_set(write, || Ok(shown.try_recv().is_ok())).unwrap();
        assert!(write_until_set(|| Err(ErrorKind::NotFound.into()), || Ok(false)).is_err());
    }
}
