//! What the run's loop keeps of one firing while its task is under way.

use tokio::sync::watch;

use crate::kernel::{Hit, Resume, now};
use crate::run::faults::Context;

pub struct Firing {
    pub fault: usize,
    /// Dropped to lift it.
    pub lift: Option<watch::Sender<()>>,
    /// Once it has taken effect.
    pub number: Option<u32>,
    pub is_live: bool,
    pub tripped: Option<Hit>,
    /// The connection that tripped it has yet to go on.
    pub is_paused: bool,
}

impl Firing {
    /// The first call counts the firing.
    pub fn number(&mut self, cx: &mut Context) -> u32 {
        if self.tripped.is_some() {
            cx.injector.switch_on_followers(self.fault, now());
        }
        // The kernel's own count includes the matches that came to nothing.
        let earlier = cx.log.run_state.faults[self.fault].firings.len() as u64;
        let next = || cx.schedule.firing(self.fault, earlier + 1);
        *self.number.get_or_insert_with(next)
    }

    pub fn resume(&mut self, cx: &mut Context, how: Resume) {
        if let Some(hit) = self.tripped.as_ref().filter(|_| self.is_paused) {
            cx.injector.resume(self.fault, hit.connection, how);
            self.is_paused = how == Resume::RequestsOnly;
        }
    }
}
