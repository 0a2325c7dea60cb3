//! Targets that need systemd or the resource controllers, in a guest that has both to itself.

mod containers;
mod package;
mod units;
