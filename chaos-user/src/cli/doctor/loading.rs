//! The checks of `pgchaos doctor` that load the programs, which is done once for all of them.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::Diagnosis;
use super::Status::Note;
use crate::kernel::{Readable, TlsLibrary, try_loading};
use crate::target::{Namespace, Process, UnixSocket};

type Verdicts = Vec<(TlsLibrary, Result<()>)>;

static LOADED: LazyLock<Result<Readable>> = LazyLock::new(try_loading);

pub fn programs() -> Diagnosis {
    let loaded = LOADED.as_ref().map_err(|error| anyhow!("{error:#}"));
    Diagnosis::of(loaded.map(|_| "the verifier accepts them"))
}

pub fn has_uprobes() -> bool {
    Path::new("/sys/bus/event_source/devices/uprobe").exists()
}

pub fn tls() -> Diagnosis {
    let lack = match &*LOADED {
        Ok(readable) if has_uprobes() => return of_libraries(&readable.tls),
        Ok(_) => "uprobes",
        Err(_) => "the eBPF programs",
    };
    Diagnosis::lack(
        Note,
        format!("triggers cannot read it without {lack}"),
        "Connect with sslmode=disable.",
    )
}

pub fn unix_sockets() -> Diagnosis {
    const CAP_SYS_PTRACE: u32 = 19;
    let may_trace =
        Process::status(std::process::id()).is_some_and(|it| it.capeff >> CAP_SYS_PTRACE & 1 != 0);
    let listed =
        Namespace::of_process(std::process::id()).and_then(|it| UnixSocket::listening_in(&it));
    let lack = match LOADED.as_ref().map(|it| &it.unix_sockets) {
        Err(_) => "it takes the eBPF programs".into(),
        _ if !has_uprobes() => "it takes uprobes (CONFIG_UPROBE_EVENTS)".into(),
        Ok(Err(error)) => format!("{error:#}"),
        _ if listed.is_err() => "it takes CONFIG_UNIX_DIAG; try `modprobe unix_diag`".into(),
        _ if !Process::sees_the_hosts_pids() => "it takes the host's PID namespace".into(),
        _ if !may_trace => "it takes CAP_SYS_PTRACE".into(),
        Ok(Ok(())) => return Diagnosis::ok("followed in a Postgres on this host; not in a pooler"),
    };
    let detail = format!("connections over one cannot be hit: {lack}");
    Diagnosis::lack(Note, detail, "Connect to 127.0.0.1.")
}

fn of_libraries(verdicts: &Verdicts) -> Diagnosis {
    let names = |is_read: bool| {
        let chosen = verdicts.iter().filter(|it| it.1.is_ok() == is_read);
        let mut names = chosen.map(|(library, _)| match library {
            TlsLibrary::Go => "Go 1.18 or later",
            TlsLibrary::Rustls => "rustls 0.23 with symbols",
            _ => library.name(),
        });
        names.join(", ")
    };
    let (read, unread) = (names(true), names(false));
    let Some(error) = verdicts.iter().find_map(|it| it.1.as_ref().err()) else {
        return Diagnosis::ok(format!("read in {read}; not in Java"));
    };
    Diagnosis::lack(
        Note,
        match read.is_empty() {
            true => "triggers cannot read it".into(),
            false => format!("read in {read}; not in {unread} or Java"),
        },
        format!("Connect with sslmode=disable, since {error:#}"),
    )
}

#[test]
fn a_kernel_whose_return_probes_are_unsafe_still_reads_go() {
    let verdict = |library| match library {
        TlsLibrary::Go => (library, Ok(())),
        _ => (library, Err(anyhow!("a return probe kills"))),
    };
    let line = of_libraries(&TlsLibrary::ALL.map(verdict).into());
    assert!(line.status == Note && line.cure.unwrap().contains("a return probe kills"));
    assert!(
        line.detail
            .starts_with("read in Go 1.18 or later; not in a Postgres")
    );
}
