//! Who undoes the journal when pgchaos cannot: the `guardian`, once pgchaos dies or its `heartbeat`
//! stops, and if the guardian dies too, the next start of pgchaos, which looks for `dead_runs`.

pub mod dead_runs;
pub mod guardian;
pub mod heartbeat;
