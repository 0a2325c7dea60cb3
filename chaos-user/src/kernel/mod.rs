//! The programs in the kernel, and the follow-up to what they decide. Only this stage knows aya.

mod adopt;
mod burst;
mod busy;
mod capacity;
mod clock;
mod connections;
mod cuts;
mod events;
mod forge;
#[cfg(test)]
mod fuzz;
mod half_cut;
mod injector;
mod latest_cuts;
mod layout;
mod leftover;
mod maps;
mod misses;
mod network;
mod notice;
mod notrack;
mod outbox;
mod pauses;
mod programs;
mod query;
mod relay;
mod requirements;
mod resets;
mod return_probes;
mod rings;
mod rt_priority;
mod rules;
mod same_file;
mod scope;
mod services;
mod settings;
mod stop_lock;
mod sweeps;
mod tracked;
mod transcript;
mod uprobes;
mod visibility;

pub use clock::{Pace, now};
pub use injector::Injector;
pub use leftover::{Ledger, Leftover, StrikeOff};
pub use notice::{Activity, Hit, Notice};
pub use query::Glimpse;
pub use requirements::{
    cure_for_age, kernel_release, require_btf, require_privileges, try_loading,
};
pub use resets::Resets;
pub use return_probes::require_safe_return_probes;
pub use rules::LEASE;
pub use stop_lock::StopLock;
