//! `kill`: the processes get a signal.

use std::fmt::{self, Display, Formatter};

use super::*;

impl Keys for Kill {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("signal", Shape::Json(r#"{"type": ["string", "integer"], "minLength": 1, "minimum": 1, "maximum": 64, "examples": ["TERM", "HUP"]}"#), "A name, with or without `SIG` and in any case; `RTMIN+N`; or a number.")
            .default("KILL").flag(Group::Kind, "SIGNAL", "kill: by name or number [default: {default}]"),
        freeze::LISTENER,
    ];

    fn read(section: &Section) -> Option<Self> {
        let signal = section.get_or_default("signal", values::signal);
        let Freeze { listener } = Freeze::read(section)?;
        Some(Self { signal, listener })
    }
}

impl Definition for Kill {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let act = Behaviour::OnProcesses(ProcessAct::Signal(self.signal));
        match self.signal.stops() {
            true => (act, UntilLifted, Halt),
            false => (act, Instant, Failure),
        }
    }

    fn details(&self) -> String {
        format!(" with {}", self.signal)
    }

    fn listener(&self) -> Option<u16> {
        self.listener
    }
}

/// By its number on Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal(pub i32);

impl Signal {
    pub const KILL: Self = Self(libc::SIGKILL);

    /// Whether it leaves a process stopped, and so must be undone.
    pub fn stops(self) -> bool {
        [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&self.0)
    }

    /// Whether a process that handles it is still expected to exit.
    pub fn asks_to_exit(self) -> bool {
        [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGQUIT].contains(&self.0)
    }
}

impl Display for Signal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(named) => f.write_str(named.as_str()),
            Err(_) => write!(f, "signal {}", self.0),
        }
    }
}
