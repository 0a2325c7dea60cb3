//! The programs in the kernel, and the follow-up to what they decide. Only this stage knows aya.

mod adopt;
mod blindness;
mod burst;
mod busy;
mod capacity;
mod clock;
mod cuts;
mod events;
mod forge;
#[cfg(test)]
mod fuzz;
mod half_cut;
mod haste;
mod injector;
mod inquiry;
mod latest_cuts;
mod layout;
mod leftover;
mod maps;
mod misses;
mod network;
mod notice;
mod notrack;
mod outbox;
mod overflow;
mod pauses;
mod programs;
mod relay;
mod requirements;
mod resets;
mod return_probes;
mod same_file;
mod services;
mod settings;
mod stop_lock;
mod sweeps;
mod taps;
mod tracked;
mod transcript;
mod wakers;

pub use clock::{Pace, now};
pub use injector::{Injector, LEASE};
pub use inquiry::Glimpse;
pub use leftover::{Ledger, Leftover, StrikeOff};
pub use notice::{Activity, Hit, Notice};
pub use requirements::{
    cure_for_age, kernel_release, require_btf, require_privileges, try_loading,
};
pub use resets::Resets;
pub use return_probes::require_safe_return_probes;
pub use stop_lock::StopLock;
