//! What a host must offer, and what to tell the user when it does not.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use bytemuck::Zeroable;
use chaos_ebpf::{CaptureSettings, MAX_RULES, Settings};

use super::btf::{BTF, Btf};
use super::programs::{CAPTURE, Programs};
use super::tls_libraries::TlsLibrary;
use super::unix;
use super::uretprobes::require_safe_return_probes;

const OLDEST_KERNEL: (u32, u32) = (6, 1);

pub fn kernel_release() -> String {
    let names = nix::sys::utsname::uname();
    names.map_or("unknown".into(), |it| it.release().display().to_string())
}

/// `again` is the command to type instead.
pub fn require_privileges(again: &str) -> Result<()> {
    if !nix::unistd::geteuid().is_root() {
        bail!("pgchaos needs root, to load its programs into the kernel. Run:\n\n    {again}");
    }
    Ok(())
}

/// What can be read on this host, or why not.
pub struct Readable {
    pub tls: Vec<(TlsLibrary, Result<()>)>,
    pub unix_sockets: Result<()>,
}

/// Loads the programs as a run would, and attaches them to nothing.
pub fn try_loading() -> Result<Readable> {
    let settings = Settings {
        rule_count: MAX_RULES as u32,
        framing: 1,
        capture: CaptureSettings {
            reports_answers: 1,
            is_on: 1,
            database_port: 1,
        },
        may_transcribe: 1,
        minds_tls: 1,
        has_services: 1,
        error_rules: !0,
        startup_rules: !0,
        authentication_rules: !0,
        pattern_rules: !0,
        upload_rules: !0,
        silence_rules: !0,
        ..Settings::zeroed()
    };
    let mut programs = Programs::load(&settings, false)?;
    for library in TlsLibrary::ALL {
        programs.uprobes.prepare(library.prefix());
    }
    let verdicts = TlsLibrary::ALL.map(|library| {
        let mut accepted = programs.uprobes.require(library.prefix());
        if library == TlsLibrary::OpenSsl {
            accepted = accepted.and(programs.uprobes.require(CAPTURE));
        }
        (library, accepted.and(library.require_safe_probes()))
    });
    let unix_sockets = (programs.uprobes.require(unix::PROGRAMS))
        .and_then(|()| require_safe_return_probes())
        .and_then(|()| btf()?.unix_sockets().map(drop));
    Ok(Readable {
        tls: verdicts.into(),
        unix_sockets,
    })
}

/// Gives its path.
pub fn require_btf() -> Result<&'static str> {
    if !Path::new(BTF).exists() {
        bail!(
            "this kernel has no BTF ({BTF}), which pgchaos needs to follow processes.\n\
             Boot one built with CONFIG_DEBUG_INFO_BTF=y, as the distributions' own kernels are."
        );
    }
    Ok(BTF)
}

pub(super) fn btf() -> Result<Btf> {
    require_btf()?;
    Btf::read()
}

pub(super) fn version_of(release: &str) -> (u32, u32) {
    let mut parts = release.split(['.', '-']);
    let mut number = || parts.next().and_then(|it| it.parse().ok()).unwrap_or(0);
    (number(), number())
}

/// `None` unless this release of Linux is older than any that is supported.
pub fn cure_for_age(release: &str) -> Option<String> {
    let (major, minor) = OLDEST_KERNEL;
    (version_of(release) < OLDEST_KERNEL).then(|| format!("Boot Linux {major}.{minor} or later."))
}

/// Puts the cause and the cure in place of the verifier's dump, which goes to the debug log.
pub(super) fn explain(error: anyhow::Error) -> anyhow::Error {
    tracing::debug!("{error:#}");
    let mut causes = error.chain();
    let errno = causes.find_map(|it| it.downcast_ref::<std::io::Error>()?.raw_os_error());
    let dump = format!("{error:#}");
    let first_line = dump.lines().next().unwrap_or_default();
    anyhow!(explanation(&kernel_release(), errno, first_line))
}

fn explanation(release: &str, errno: Option<i32>, first_line: &str) -> String {
    match (errno, cure_for_age(release)) {
        (Some(libc::EPERM), _) => "the kernel does not let this process load eBPF programs.\n\
             Run pgchaos as root on the host itself. A container needs --privileged, and the \
             host's PID and cgroup namespaces."
            .into(),
        (_, Some(cure)) => format!("Linux {release} is too old for pgchaos's programs.\n{cure}"),
        _ => {
            let cause = (first_line.split_once(". Verifier output")).map_or(first_line, |it| it.0);
            format!(
                "Linux {release} refused pgchaos's programs: {cause}.\n\
                 It must be built with CONFIG_BPF_SYSCALL, CONFIG_BPF_JIT and CONFIG_CGROUP_BPF, and \
                 not be in confidentiality lockdown. PGCHAOS_LOG=debug shows the verifier's log."
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = "the BPF_PROG_LOAD syscall failed. Verifier output: 0: R1=ctx";

    #[test]
    fn an_old_kernel_is_named_as_the_cause() {
        let text = explanation("5.4.0-150-generic", Some(libc::EINVAL), DUMP);
        assert!(text.contains("5.4.0-150-generic is too old"), "{text}");
        assert!(text.contains("6.1 or later"), "{text}");
    }

    #[test]
    fn no_explanation_holds_the_verifiers_dump() {
        for (release, errno) in [
            ("5.4.0", libc::EINVAL),
            ("6.8.0", libc::EACCES),
            ("6.8.0", libc::EPERM),
        ] {
            assert!(!explanation(release, Some(errno), DUMP).contains("R1=ctx"));
        }
    }
}
