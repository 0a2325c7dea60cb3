//! From a target's description to its agents, their processes, cgroups and sockets.

mod census;
mod cgroup;
mod container;
mod directory;
mod encryption;
mod engine;
mod finder;
mod guard;
mod likeness;
mod listeners;
mod namespace;
mod parallel;
mod process;
mod roster;
mod route;
mod sanctuary;
mod servers;
pub mod share;
mod sockets;
pub mod symbols;
mod unit;

pub use cgroup::{Cgroup, Hierarchy};
pub use container::container_of;
pub use directory::{Directory, Location, News};
pub use finder::Finder;
pub use likeness::Likeness;
pub use listeners::listeners_on;
pub use namespace::Namespace;
pub use parallel::in_parts;
pub use process::Process;
pub use roster::{AgentId, Change, Roster};
pub use route::Route;
pub use servers::{Servers, database_in_title, is_idle_outside_transaction};
pub use sockets::{OpenSocket, SocketTable, sockets_of};
pub use unit::{is_unit, unit_of, units_of};
