//! The checks of `pgchaos doctor`. None attaches a program or writes a file.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use itertools::Itertools;
use socket2::{Domain, Protocol, Socket, Type};

use super::Status::{Fail, Note, Untried};
use super::{Diagnosis, containers, loading};
use crate::kernel::{cure_for_age, kernel_release, require_btf};
use crate::run::{command_to_retype, require_enabled, stop_file};
use crate::sandbox::{find_postgres, runs_path};
use crate::target::{Hierarchy, Namespace, OpenSocket, SocketTable};

type Test = fn() -> Diagnosis;

pub const ALL: [(&str, Test); 21] = [
    ("root", root),
    ("capabilities", || as_root(super::capabilities::check)),
    ("kernel", kernel),
    ("architecture", super::architecture::check),
    ("cgroup v2", cgroup_v2),
    ("controllers", controllers),
    ("BTF", || Diagnosis::of(require_btf())),
    ("eBPF programs", || as_root(loading::programs)),
    ("raw sockets", || as_root(raw_sockets)),
    ("SOCK_DESTROY", || as_root(sock_destroy)),
    ("uprobes", uprobes),
    ("TLS", || as_root(loading::tls)),
    ("Unix sockets", || as_root(loading::unix_sockets)),
    ("PID namespace", pid_namespace),
    ("Postgres", postgres),
    ("containers", containers::engines),
    ("Compose", containers::compose),
    ("pods", || as_root(super::pods::check)),
    ("gate", gate),
    ("stop file", stop),
    ("leftovers", || as_root(leftovers)),
];

fn as_root(test: Test) -> Diagnosis {
    if nix::unistd::geteuid().is_root() {
        return test();
    }
    Diagnosis {
        status: Untried,
        detail: "not tried without root".into(),
        cure: None,
    }
}

fn root() -> Diagnosis {
    match nix::unistd::geteuid() {
        user if user.is_root() => Diagnosis::ok("running as root"),
        user => Diagnosis::lack(
            Fail,
            format!("running as user {user}, and only root may load the programs"),
            format!("Run: {}", command_to_retype(false)),
        ),
    }
}

/// Only a note when old: distributions backport, so loading the programs is what decides.
fn kernel() -> Diagnosis {
    let release = kernel_release();
    match cure_for_age(&release) {
        Some(cure) => Diagnosis::lack(
            Note,
            format!("Linux {release} is older than any that is tested"),
            cure,
        ),
        None => Diagnosis::ok(format!("Linux {release}")),
    }
}

fn cgroup_v2() -> Diagnosis {
    Diagnosis::of(Hierarchy::find().map(|it| format!("mounted at {}", it.mount().display())))
}

fn raw_sockets() -> Diagnosis {
    let open = |domain| {
        Socket::new(domain, Type::RAW, Some(Protocol::from(libc::IPPROTO_RAW)))?
            .set_mark(chaos_ebpf::FORGED_MARK)
    };
    match (open(Domain::IPV4), open(Domain::IPV6)) {
        (Ok(()), Ok(())) => Diagnosis::ok("IPv4 and IPv6"),
        (Ok(()), Err(_)) => Diagnosis::ok("IPv4 only"),
        (Err(error), _) => Diagnosis::lack(
            Fail,
            format!("no reset can be forged: {error}"),
            "Give pgchaos CAP_NET_RAW and CAP_NET_ADMIN; a container needs --privileged.",
        ),
    }
}

fn sock_destroy() -> Diagnosis {
    match destroy_own_connection() {
        Ok(()) => Diagnosis::ok("ended a loopback connection of pgchaos's own"),
        Err(error) => Diagnosis::lack(
            Note,
            format!("no fallback for a forged reset that is ignored: {error}"),
            "It takes CONFIG_INET_DIAG_DESTROY=y and CAP_NET_ADMIN, and this check takes lo up.",
        ),
    }
}

fn destroy_own_connection() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let server = listener.local_addr()?;
    let stream = TcpStream::connect_timeout(&server, Duration::from_secs(1))?;
    let client = stream.local_addr()?;
    let mut table = SocketTable::open(&Namespace::open("/proc/self/ns/net".as_ref())?)?;
    let sockets = table.connected_to(server.port())?;
    let is_own = |it: &&OpenSocket| (it.client, it.server) == (client, server);
    let own = sockets.iter().find(is_own).ok_or(io::ErrorKind::NotFound)?;
    table.destroy(own.cookie, own.route())?;
    let error = stream.take_error()?.map(drop);
    error.ok_or_else(|| io::Error::other("the connection lived on"))
}

fn controllers() -> Diagnosis {
    let hierarchy = Hierarchy::find().ok();
    let has = |name| hierarchy.as_ref().is_some_and(|it| it.has_controller(name));
    let lack = match (has("cpu"), has("memory")) {
        (true, true) => return Diagnosis::ok("cgroup v2 has cpu and memory"),
        (false, true) => "no cpu controller, so `throttle` is refused",
        (true, false) => "no memory controller, so `memory` is refused",
        (false, false) => "no cpu or memory controller, so `throttle` and `memory` are refused",
    };
    Diagnosis::lack(
        Note,
        format!("cgroup v2 has {lack}"),
        "If cgroup v1 holds them, boot with systemd.unified_cgroup_hierarchy=1.",
    )
}

fn uprobes() -> Diagnosis {
    if loading::has_uprobes() {
        return Diagnosis::ok("the kernel has them");
    }
    Diagnosis::lack(
        Note,
        "missing, so triggers cannot read TLS connections",
        "Boot a kernel built with CONFIG_UPROBE_EVENTS=y, or connect with sslmode=disable.",
    )
}

fn pid_namespace() -> Diagnosis {
    /// The kernel's `PROC_PID_INIT_INO`.
    const INITIAL: u64 = 0xEFFF_FFFC;
    // A kernel without PID namespaces has no such file.
    match fs::metadata("/proc/self/ns/pid") {
        Ok(namespace) if namespace.ino() != INITIAL => Diagnosis::lack(
            Note,
            "not the host's, so the kernel's PIDs differ and only a command can be the target",
            "Run pgchaos on the host, or give its container --pid=host or its pod hostPID.",
        ),
        _ => Diagnosis::ok("the host's"),
    }
}

fn postgres() -> Diagnosis {
    match find_postgres() {
        Ok((folder, version)) => Diagnosis::ok(format!("{version} in {}", folder.display())),
        Err(error) => Diagnosis::lack(
            Note,
            "no disposable server, which `demo` and commands without --dsn need",
            format!("{error:#}"),
        ),
    }
}

fn gate() -> Diagnosis {
    match require_enabled() {
        Ok(()) => Diagnosis::ok("PGCHAOS_ENABLED is true"),
        Err(_) => Diagnosis::lack(
            Note,
            "PGCHAOS_ENABLED is not true, so only `demo` injects",
            "Set it for each run: sudo PGCHAOS_ENABLED=true pgchaos …",
        ),
    }
}

fn stop() -> Diagnosis {
    match stop_file() {
        None => Diagnosis::ok("none"),
        Some(file) => Diagnosis::lack(
            Fail,
            format!("{} forbids every fault", file.display()),
            "Remove it, if whoever put it there agrees.",
        ),
    }
}

/// A run and its guardian lock the run's folder for as long as either lives.
fn leftovers() -> Diagnosis {
    let runs = runs_path();
    let entries = fs::read_dir(&runs).into_iter().flatten().flatten();
    let is_unlocked = |path| File::open(path).is_ok_and(|folder| folder.try_lock().is_ok());
    let dead = entries
        .filter(|run| run.path().is_dir() && is_unlocked(run.path()))
        .map(|run| run.file_name().to_string_lossy().into_owned())
        .join(", ");
    if dead.is_empty() {
        return Diagnosis::ok("none");
    }
    Diagnosis::lack(
        Note,
        format!("dead runs in {}: {dead}", runs.display()),
        "The next run sweeps them up; `pgchaos demo` will do.",
    )
}
