//! Network namespaces. Nothing here touches the host's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::process::{self, Command};
use std::thread;

use nix::sched::{CloneFlags, unshare};
use procfs::net::TcpState;

use crate::{Place, host, output_of};

/// It has no name, so the kernel removes it with its last process, however the test ends.
pub struct Namespace {
    handle: File,
}

impl Namespace {
    pub fn create() -> Self {
        host::require_root();
        let unshared = thread::spawn(|| {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            File::open("/proc/thread-self/ns/net").unwrap()
        });
        let handle = unshared.join().unwrap();
        let namespace = Self { handle };
        namespace.run("ip link set lo up");
        namespace
    }

    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.handle.as_raw_fd())
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(host::program(&words[0]));
        output_of(command.args(&words[1..]).in_namespace(self))
    }

    fn set_address(&self, device: &str, subnet: u8, host: u8) {
        self.run(&format!("ip addr add 10.0.{subnet}.{host}/24 dev {device}"));
        self.run(&format!(
            "ip addr add fd00:{subnet}::{host}/64 dev {device} nodad"
        ));
        self.run(&format!("ip link set {device} up"));
    }

    /// This end is 10.0.SUBNET.2, and the router's is 10.0.SUBNET.1.
    pub fn plug_into(&self, router: &Self, subnet: u8) {
        let (port, here) = (format!("port{subnet}"), self.path());
        router.run(&format!(
            "ip link add {port} type veth peer name eth0 netns {here}"
        ));
        router.set_address(&port, subnet, 1);
        self.set_address("eth0", subnet, 2);
    }

    pub fn add_nat_rule(&self, hook: &str, rule: &str) {
        self.run(&format!(
            "nft 'table inet nat {{ chain {hook} {{ type nat hook {hook} priority 0; {rule}; }}; }}'"
        ));
    }
}

/// An agent and a server, joined by veth pairs to a router that masquerades the agent.
pub struct Nat {
    pub agent: Namespace,
    pub server: Namespace,
    _router: Namespace,
}

impl Nat {
    pub const SERVER_V4: &str = "10.0.2.2";
    pub const SERVER_V6: &str = "fd00:2::2";
    /// The agent's own namespace translates this to `SERVER_V4`, as for a published port.
    pub const PUBLISHED: &str = "10.0.9.9";
    /// Where the server sees the agent's IPv4 connections come from.
    pub const ROUTER_V4: &str = "10.0.2.1";

    pub fn create() -> Self {
        let [agent, router, server] = [(); 3].map(|()| Namespace::create());
        router.run(
            "sh -c 'cd /proc/sys/net && echo 1 >ipv4/ip_forward \
             && echo 1 >ipv6/conf/all/forwarding && echo 0 >ipv6/conf/default/accept_dad'",
        );
        agent.plug_into(&router, 1);
        server.plug_into(&router, 2);
        // The server gets no route to the agent, so only translated packets can be answered.
        agent.run("ip route add default via 10.0.1.1");
        agent.run("ip -6 route add default via fd00:1::1");
        router.add_nat_rule("postrouting", "oifname port2 masquerade");
        let publish = format!(
            "ip daddr {} dnat ip to {}",
            Self::PUBLISHED,
            Self::SERVER_V4
        );
        agent.add_nat_rule("output", &publish);
        Self {
            agent,
            server,
            _router: router,
        }
    }
}

/// The IPv4 sockets of a process's namespace that are open though their other end there is not.
/// They are paired by their ports, which a NAT keeps.
pub fn half_cut_connections(resident: u32) -> Vec<[SocketAddr; 2]> {
    let resident = procfs::process::Process::new(resident.cast_signed()).unwrap();
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    for socket in resident.tcp().unwrap() {
        let ends = [socket.local_address, socket.remote_address];
        if socket.state == TcpState::Established {
            let ports = BTreeSet::from(ends.map(|end| end.port()));
            pairs.entry(ports).or_default().push(ends);
        }
    }
    let single = pairs.into_values().filter(|sockets| sockets.len() == 1);
    single.flatten().collect()
}
