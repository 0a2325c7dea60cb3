//! The checks of `pgchaos doctor` that load the programs, which is done once for both.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::Diagnosis;
use super::Status::Note;
use crate::kernel::{TlsLibrary, try_loading};

type Verdicts = Vec<(TlsLibrary, Result<()>)>;

static LOADED: LazyLock<Result<Verdicts>> = LazyLock::new(try_loading);

pub fn programs() -> Diagnosis {
    let loaded = LOADED.as_ref().map_err(|error| anyhow!("{error:#}"));
    Diagnosis::of(loaded.map(|_| "the verifier accepts them"))
}

pub fn has_uprobes() -> bool {
    Path::new("/sys/bus/event_source/devices/uprobe").exists()
}

pub fn tls() -> Diagnosis {
    let lack = match &*LOADED {
        Ok(verdicts) if has_uprobes() => return of_libraries(verdicts),
        Ok(_) => "uprobes",
        Err(_) => "the eBPF programs",
    };
    Diagnosis::lack(
        Note,
        format!("triggers cannot read it without {lack}"),
        "Connect with sslmode=disable.",
    )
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
