//! Keeps the rules' lease and the guardian's heartbeat going, and notices what ends the faults.

use std::time::Duration;

use anyhow::Result;

use super::gates;
use super::state::Input;
use crate::kernel::{Injector, now};
use crate::sandbox::Sandbox;

const BETWEEN_RENEWALS: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Lease {
    is_held: bool,
    pub next_due: Duration,
    inputs: Vec<Input>,
}

impl Lease {
    pub fn take(&mut self, injector: &mut Injector) -> Result<()> {
        self.is_held = true;
        injector.renew()
    }

    /// Renews it if that is due. False if the faults must end.
    pub fn keep(&mut self, injector: &mut Injector, sandbox: &Sandbox) -> Result<bool> {
        if now() >= self.next_due {
            self.next_due = now() + BETWEEN_RENEWALS;
            sandbox.heartbeat();
            if self.is_held {
                injector.renew()?;
                self.note_any_lapse(injector, sandbox);
                let reason =
                    gates::stop_file().map(|it| format!("the stop file {} appeared", it.display()));
                self.inputs.extend(reason.map(Input::Abort));
            }
        }
        Ok(self.inputs.is_empty())
    }

    pub fn release(&mut self, injector: &mut Injector, sandbox: &Sandbox) -> Result<()> {
        self.note_any_lapse(injector, sandbox);
        self.is_held = false;
        injector.end_lease()
    }

    pub fn take_inputs(&mut self) -> Vec<Input> {
        std::mem::take(&mut self.inputs)
    }

    fn note_any_lapse(&mut self, injector: &Injector, sandbox: &Sandbox) {
        let guardian_stepped_in = sandbox.lapsed();
        if guardian_stepped_in || injector.has_lapsed(now()) {
            self.inputs.push(Input::LeaseLapsed {
                guardian_stepped_in,
            });
        }
    }
}
