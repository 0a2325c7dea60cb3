//! Each limit in docs/requirements.md: what is at it passes, and what is over it is refused.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use pgchaos_tests::*;
use socket2::{Domain, Socket, Type};

const HEAD: &str = "name = 'x'\nduration = '1s'\n";
const RESET: &str = "[[fault]]\nkind = 'reset'\n";
const MIB: usize = 1 << 20;

/// `write` makes `x.toml` with so much of the thing.
#[track_caller]
fn assert_limit(limit: usize, words: &str, write: impl Fn(&Pgchaos, usize)) {
    let pgchaos = Pgchaos::create();
    write(&pgchaos, limit);
    pgchaos.call("check x.toml").finish().exits(0);
    write(&pgchaos, limit + 1);
    pgchaos
        .call("run x.toml -- touch touched")
        .finish()
        .exits(2)
        .says(words);
    assert!(!pgchaos.path("touched").exists() && !pgchaos.path("runtime").exists());
}

fn with(keys: impl Fn(usize) -> String) -> impl Fn(&Pgchaos, usize) {
    move |pgchaos, count| pgchaos.write("x.toml", &format!("{HEAD}{}", keys(count)))
}

#[test]
fn the_size_of_a_file_and_of_its_setup() {
    let filler = |size| "#".repeat(size - HEAD.len() - RESET.len());
    assert_limit(
        MIB,
        "1 MiB",
        with(|size| format!("{RESET}{}", filler(size))),
    );
    assert_limit(16 * MIB, "16 MiB", |pgchaos, size| {
        pgchaos.write(
            "x.toml",
            &format!("{HEAD}postgres.setup = 'x.sql'\n{RESET}"),
        );
        pgchaos.write("x.sql", &";".repeat(size));
    });
    let endless = Pgchaos::create().call("check /dev/zero").finish();
    endless.exits(2).says("1 MiB");
}

#[test]
fn faults_and_what_they_hold() {
    assert_limit(32, "limit is 32", with(|count| RESET.repeat(count)));
    let sql = |size| format!("{RESET}when = 'in-flight'\nsql = '{}'", "a".repeat(size));
    assert_limit(2047, "2047 bytes", with(sql));
    let message = |size| {
        format!(
            "[[fault]]\nkind = 'error'\nmessage = '{}'",
            "a".repeat(size)
        )
    };
    assert_limit(512, "512 bytes", with(message));
    let after = |size| format!("{RESET}after_bytes = {size}");
    assert_limit(4096 * MIB - 1, "4GiB", with(after));
    assert_limit(
        365,
        "365 days",
        with(|days| format!("settle = '{days}d'\n{RESET}")),
    );
}

#[test]
fn services() {
    let service = |index| format!("services.s{index} = {}\n", 1000 + index);
    let services = |count| String::from_iter((0..count).map(service)) + RESET;
    assert_limit(31, "limit is 31", with(services));
}

#[test]
fn cgroups_that_the_kernels_table_cannot_hold() {
    let (pgchaos, parent) = (Pgchaos::create(), Cgroup::create());
    for index in 0..8193 {
        std::fs::create_dir(parent.path().join(index.to_string())).unwrap();
    }
    let line = format!("inject reset --for 1s --cgroup '{parent}/*'");
    pgchaos
        .call(&line)
        .finish()
        .exits(2)
        .says("cgroups, and the limit is 8192");
}

#[test]
fn started_agents() {
    let agents = |count| format!("target = {{ command = 'true', count = {count} }}\n{RESET}");
    assert_limit(1000, "1 to 1000", with(agents));
}

/// A process with so many connections to port 5432 under way. They count as open ones do, and
/// need no server.
fn connecting(count: u16, batch: u8, cgroup: &Cgroup, namespace: &Namespace) -> Process {
    let connect = move || {
        setrlimit(Resource::RLIMIT_NOFILE, 4096, 4096)?;
        for index in 0..count {
            // An address for each, or the search for a free port would take most of the time.
            let [high, low] = index.to_be_bytes();
            let server = SocketAddr::from((Ipv4Addr::new(127, batch, high, low), 5432));
            let socket = Socket::new_raw(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
            match socket.connect(&server.into()) {
                Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {}
                other => other?,
            }
            std::mem::forget(socket);
        }
        io::Result::Ok(())
    };
    let mut command = Command::new("sleep");
    command.arg("600").in_cgroup(cgroup).in_namespace(namespace);
    // SAFETY: the closure makes system calls only, and neither allocates nor locks.
    unsafe { command.pre_exec(connect) };
    Process::spawn(&mut command, Signal::SIGKILL)
}

#[test]
fn connections_that_the_kernels_table_cannot_hold() {
    let (pgchaos, cgroup, namespace) = (Pgchaos::create(), Cgroup::create(), Namespace::create());
    namespace.run("nft 'add table ip t; add chain ip t in { type filter hook input priority 0; policy drop; }'");
    let _agents: Vec<_> = (1..=33)
        .map(|batch| connecting(4000, batch, &cgroup, &namespace))
        .collect();
    let line = format!("inject reset --for 1s --cgroup {cgroup} --json");
    let ended = pgchaos.call(&line).finish().exits(2);
    let ended = ended.says("132000 connections, and the limit is 131072");
    assert!(ended.all(Event::Armed).is_empty());
}
