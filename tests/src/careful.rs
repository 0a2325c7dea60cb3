//! The built-in careful swarm under a mix of faults that the seed places. It must always hold.

use crate::{Ended, Pgchaos, host};

/// A link to the swarm's own, since `cargo package` takes nothing from outside a crate.
const SCHEMA: &str = include_str!("careful.sql");
const EXPERIMENT: &str = include_str!("careful.toml");

pub fn run(seed: u32) -> Ended {
    let pgchaos = Pgchaos::create();
    pgchaos.write("schema.sql", SCHEMA);
    pgchaos.write("careful.toml", EXPERIMENT);
    let mut call = pgchaos.call(&format!("run careful.toml --seed {seed} --"));
    call.command
        .arg(host::pgchaos_binary().canonicalize().unwrap());
    call.command.args(["builtin-agent", "careful"]);
    call.finish()
}
