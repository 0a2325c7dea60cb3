//! The checks of `pgchaos doctor`. None attaches a program or writes a file.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use socket2::{Domain, Protocol, Socket, Type};

use super::Outcome;
use super::Status::{Fail, Note, Untried};
use crate::kernel::{
    cure_for_age, kernel_release, require_btf, require_safe_return_probes, try_loading,
};
use crate::run::{command_to_retype, require_enabled, stop_file};
use crate::sandbox::{find_postgres, runs_path};
use crate::target::{Hierarchy, Namespace, SocketTable};

type Probe = fn() -> Outcome;

pub const ALL: [(&str, Probe); 15] = [
    ("root", root),
    ("kernel", kernel),
    ("cgroup v2", cgroup_v2),
    ("controllers", controllers),
    ("BTF", btf),
    ("eBPF programs", || as_root(programs)),
    ("raw sockets", || as_root(raw_sockets)),
    ("SOCK_DESTROY", || as_root(sock_destroy)),
    ("uprobes", uprobes),
    ("PID namespace", pid_namespace),
    ("Postgres", postgres),
    ("containers", container_engines),
    ("gate", gate),
    ("stop file", stop),
    ("leftovers", || as_root(leftovers)),
];

fn as_root(probe: Probe) -> Outcome {
    if nix::unistd::geteuid().is_root() {
        return probe();
    }
    Outcome {
        status: Untried,
        detail: "not tried without root".into(),
        cure: None,
    }
}

fn root() -> Outcome {
    match nix::unistd::geteuid() {
        user if user.is_root() => Outcome::ok("running as root"),
        user => Outcome::lack(
            Fail,
            format!("running as user {user}, and only root may load the programs"),
            format!("Run: {}", command_to_retype(false)),
        ),
    }
}

/// Only a note when old: distributions backport, so loading the programs is what decides.
fn kernel() -> Outcome {
    let release = kernel_release();
    match cure_for_age(&release) {
        Some(cure) => Outcome::lack(
            Note,
            format!("Linux {release} is older than any that is tested"),
            cure,
        ),
        None => Outcome::ok(format!("Linux {release}")),
    }
}

fn cgroup_v2() -> Outcome {
    match Hierarchy::find() {
        Ok(hierarchy) => Outcome::ok(format!("mounted at {}", hierarchy.mount().display())),
        Err(error) => Outcome::failure(&error),
    }
}

fn btf() -> Outcome {
    match require_btf() {
        Ok(path) => Outcome::ok(path),
        Err(error) => Outcome::failure(&error),
    }
}

fn programs() -> Outcome {
    match try_loading() {
        Ok(()) => Outcome::ok("the verifier accepts them"),
        Err(error) => Outcome::failure(&error),
    }
}

fn raw_sockets() -> Outcome {
    let open = |domain| {
        Socket::new(domain, Type::RAW, Some(Protocol::from(libc::IPPROTO_RAW)))?
            .set_mark(chaos_ebpf::FORGED_MARK)
    };
    match (open(Domain::IPV4), open(Domain::IPV6)) {
        (Ok(()), Ok(())) => Outcome::ok("IPv4 and IPv6"),
        (Ok(()), Err(_)) => Outcome::ok("IPv4 only"),
        (Err(error), _) => Outcome::lack(
            Fail,
            format!("no reset can be forged: {error}"),
            "Give pgchaos CAP_NET_RAW and CAP_NET_ADMIN; a container needs --privileged.",
        ),
    }
}

fn sock_destroy() -> Outcome {
    match destroy_own_connection() {
        Ok(()) => Outcome::ok("ended a loopback connection of pgchaos's own"),
        Err(error) => Outcome::lack(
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
    let own = sockets
        .iter()
        .find(|it| (it.client, it.server) == (client, server));
    let own = own.ok_or(io::ErrorKind::NotFound)?;
    table.destroy(own.cookie, own.route())?;
    let error = stream.take_error()?;
    error
        .map(drop)
        .ok_or_else(|| io::Error::other("the connection lived on"))
}

fn controllers() -> Outcome {
    let hierarchy = Hierarchy::find().ok();
    let has = |name| hierarchy.as_ref().is_some_and(|it| it.has_controller(name));
    let lack = match (has("cpu"), has("memory")) {
        (true, true) => return Outcome::ok("cgroup v2 has cpu and memory"),
        (false, true) => "no cpu controller, so `throttle` is refused",
        (true, false) => "no memory controller, so `memory` is refused",
        (false, false) => "no cpu or memory controller, so `throttle` and `memory` are refused",
    };
    Outcome::lack(
        Note,
        format!("cgroup v2 has {lack}"),
        "If cgroup v1 holds them, boot with systemd.unified_cgroup_hierarchy=1.",
    )
}

fn uprobes() -> Outcome {
    if Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        return match require_safe_return_probes() {
            Ok(()) => Outcome::ok("the kernel has them"),
            Err(error) => Outcome::lack(
                Note,
                "not used, so triggers cannot read TLS connections",
                format!("Connect with sslmode=disable, since {error:#}."),
            ),
        };
    }
    Outcome::lack(
        Note,
        "missing, so triggers cannot read TLS connections",
        "Boot a kernel built with CONFIG_UPROBE_EVENTS=y, or connect with sslmode=disable.",
    )
}

fn pid_namespace() -> Outcome {
    /// The kernel's `PROC_PID_INIT_INO`.
    const INITIAL: u64 = 0xEFFF_FFFC;
    // A kernel without PID namespaces has no such file.
    match fs::metadata("/proc/self/ns/pid") {
        Ok(namespace) if namespace.ino() != INITIAL => Outcome::lack(
            Note,
            "not the host's, so the kernel's PIDs differ and only a command can be the target",
            "Run pgchaos on the host, or give its container --pid=host.",
        ),
        _ => Outcome::ok("the host's"),
    }
}

fn postgres() -> Outcome {
    match find_postgres() {
        Ok((folder, version)) => Outcome::ok(format!("{version} in {}", folder.display())),
        Err(error) => Outcome::lack(
            Note,
            "no disposable server, which `demo` and commands without --dsn need",
            format!("{error:#}"),
        ),
    }
}

fn container_engines() -> Outcome {
    let mut engines = vec!["docker", "podman"];
    engines.retain(|engine| which::which(engine).is_ok());
    if engines.is_empty() {
        return Outcome::lack(
            Note,
            "neither docker nor podman is on PATH",
            "Put one there to name containers, or give --container an id.",
        );
    }
    Outcome::ok(engines.join(" and "))
}

fn gate() -> Outcome {
    match require_enabled() {
        Ok(()) => Outcome::ok("PGCHAOS_ENABLED is true"),
        Err(_) => Outcome::lack(
            Note,
            "PGCHAOS_ENABLED is not true, so only `demo` injects",
            "Set it for each run: sudo PGCHAOS_ENABLED=true pgchaos …",
        ),
    }
}

fn stop() -> Outcome {
    match stop_file() {
        None => Outcome::ok("none"),
        Some(file) => Outcome::lack(
            Fail,
            format!("{} forbids every fault", file.display()),
            "Remove it, if whoever put it there agrees.",
        ),
    }
}

/// A run and its guardian lock the run's folder for as long as either lives.
fn leftovers() -> Outcome {
    let runs = runs_path();
    let entries = fs::read_dir(&runs).into_iter().flatten().flatten();
    let dead: Vec<_> = entries
        .filter(|run| {
            run.path().is_dir()
                && File::open(run.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        })
        .map(|run| run.file_name().to_string_lossy().into_owned())
        .collect();
    if dead.is_empty() {
        return Outcome::ok("none");
    }
    Outcome::lack(
        Note,
        format!("dead runs in {}: {}", runs.display(), dead.join(", ")),
        "The next run sweeps them up; `pgchaos demo` will do.",
    )
}
