//! `kill`: any signal, through a pidfd. One that stops a process is taken back with SIGCONT.

use anyhow::Result;

use super::victims::Victim;
use crate::experiment::Signal;
use crate::sandbox::{Holds, send_signal};

/// The oldest goes first, so that a parent has no time to replace its children.
pub fn send(victim: &Victim, signal: Signal, holds: &mut Holds) -> Result<bool> {
    for (process, home) in &victim.processes {
        match signal.stops() {
            true => holds.stop(process, &home.folder, signal)?,
            false => send_signal(process, signal.0)?,
        }
    }
    Ok(true)
}
