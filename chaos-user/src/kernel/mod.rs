//! Loads the eBPF programs, and carries out what they decide. Only this stage imports aya.

mod adopt;
mod bpf_syscall;
mod btf;
mod busy;
mod calls;
mod clock;
mod connections;
mod cuts;
mod events;
#[cfg(test)]
mod fuzz;
mod half_open;
mod injector;
mod maps;
mod misses;
mod network;
mod notice;
mod notrack;
mod pauses;
mod pending_resets;
mod probed_files;
mod program_cache;
mod programs;
mod query;
mod raw_socket;
mod relay;
mod requirements;
mod resets;
mod rings;
mod rt_priority;
mod rules;
mod same_file;
mod scope;
mod send_queue;
mod sendmmsg;
mod services;
mod settings;
mod silences;
mod stop_lock;
mod stopped_backends;
mod sweeps;
mod tls_libraries;
mod tls_logins;
mod tracked;
mod transcript;
mod undo_entry;
mod unix;
mod uprobe_multi;
mod uprobe_programs;
mod uprobes;
mod uretprobes;
mod visibility;

pub use clock::{Pace, now};
pub use injector::{Injector, Resume};
pub use notice::{Activity, Hit, Notice};
pub use program_cache::ProgramCache;
pub use query::ConnectionSnapshot;
pub use requirements::{
    Readable, cure_for_age, kernel_release, require_btf, require_privileges, try_loading,
};
pub use resets::Resets;
pub use rules::LEASE;
pub use stop_lock::StopLock;
pub use tls_libraries::TlsLibrary;
pub use transcript::{LoggedStatement, LoggedTransaction, StatementLog};
pub use undo_entry::{RemoveEntry, UndoEntry, UndoJournal};
