//! A host that fails under pgchaos. Traffic must pass, the loss must be told, and the verdict must
//! not be "held" unless that is known.

mod database;
mod deleted;
mod failed_undo;
mod full_disk;
mod full_ring;
mod full_tables;
mod killed;
mod lost_resets;
mod rivals;
mod stopped_backends;
mod unread_output;
mod uprobes;

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

/// The rollback's step holds the verdict back until the test calls `conclude`.
const HELD_BACK: &str = "settle = '0s'
    rollback.command = ['sh', '-c', 'until [ -e played ]; do sleep 0.05; done']";

/// Left alone, a run of this ends at the first insert that it sees.
const RESET_ONE_INSERT: &str = "duration = '10m'\nsettle = '0s'\nend_early = true
    [[fault]]\nkind = 'reset'\nwhen = 'before-commit'\ntimes = 1";

#[track_caller]
fn conclude(run: Run, pgchaos: &Pgchaos) -> Ended {
    pgchaos.write("played", "");
    run.finish()
}
