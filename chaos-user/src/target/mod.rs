//! From a target's description to its agents, their processes, cgroups and sockets.

mod agents;
mod cgroup;
mod container;
mod encryption;
mod engine;
mod finder;
mod fingerprint;
mod guard;
mod listeners;
mod namespace;
pub mod netlink;
mod parallel;
mod process;
mod protected;
mod resolver;
mod route;
mod scan;
mod servers;
pub mod share;
mod sockets;
pub mod symbols;
mod unit;

pub use agents::{AgentId, Change, TargetAgents};
pub use cgroup::{Cgroup, Hierarchy, subfolders};
pub use container::container_of;
pub use finder::Finder;
pub use fingerprint::Fingerprint;
pub use listeners::listeners_on;
pub use namespace::Namespace;
pub use parallel::{in_parts, joined};
pub use process::Process;
pub use resolver::{AddressChange, Location, Resolver};
pub use route::Route;
pub use servers::{Servers, database_in_title, is_idle_outside_transaction};
pub use sockets::{OpenSocket, SocketTable, sockets_of};
pub use unit::{is_unit, unit_of, units_of};
