//! Run on each supported kernel, in a guest whose root cgroup and clock are the test's to break.

mod limits;
mod matrix;
mod root_cgroup;
mod server;
mod tls;
mod unix_sockets;
mod upheavals;
#[path = "../trust/uprobes.rs"]
mod uprobes;
mod verifier;
