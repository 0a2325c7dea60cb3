//! A sound queue worker, into which `--bug KIND` puts the one mistake that leads to that kind of
//! finding. `tests/seeded` has its schema, and an experiment for each bug.

mod pool;
mod worker;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Bug {
    /// Its effects have no key, and it does an interrupted task again.
    DuplicateExecution,
    /// It takes an error at COMMIT for a lost reply.
    LostWrite,
    /// It claims only pending tasks.
    StuckTask,
    /// Its sessions have no timeout on idle transactions.
    OrphanedLock,
    /// It hardly pauses between attempts.
    RetryStorm,
    /// It puts a connection that timed out aside, still open.
    LeakedTransaction,
    /// Its queries have no deadline.
    HungAgent,
    /// It exits on an error.
    CrashedAgent,
    /// It pauses for seconds after any error.
    SlowRecovery,
    /// A broken connection keeps its slot in the pool.
    PoolExhaustion,
    /// It makes up a correlation id at each claim.
    BrokenCorrelation,
    /// It writes the receipt after the transaction.
    BrokenInvariant,
    /// It lets an error reach the top, and prints its trace.
    LogPattern,
}

#[derive(Parser)]
struct Arguments {
    #[arg(long)]
    bug: Option<Bug>,
}

fn main() -> ! {
    worker::run(Arguments::parse().bug)
}
