//! The faults on processes and on the server. Those that need a controller are in `guest`.

mod built_in;
mod commands;
mod connection_limits;
mod echo;
mod freeze;
mod kill;
mod refusals;
mod server;
mod triggered;
