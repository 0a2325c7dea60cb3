//! Waits, before pgchaos exits, for the readers of its output.

use std::time::Duration;

use crate::history::spool::{STDERR, STDOUT};
use crate::report::say;
use crate::run::Signals;

/// After a signal to stop, a reader that takes nothing for this long is given up on.
const PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_LOOKS: Duration = Duration::from_millis(1);

/// For a command that may have taken over the signals that would end the wait.
pub async fn deliver_unless_stopped() {
    for (spool, is_stdout) in [(&STDOUT, true), (&STDERR, false)] {
        while let Some(stalled) = spool.stalled_for() {
            if stalled > PATIENCE && Signals::has_come() {
                spool.close();
                if is_stdout {
                    say("warning: standard output was not read to its end");
                }
            }
            tokio::time::sleep(BETWEEN_LOOKS.max(stalled.min(PATIENCE) / 10)).await;
        }
    }
}

pub fn deliver() {
    STDOUT.drain(Duration::MAX);
    STDERR.drain(Duration::MAX);
}
