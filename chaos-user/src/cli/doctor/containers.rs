//! Whether `--container` and `--compose` can find their targets.
//!
//! Podman is only looked for: it has no daemon to be down, and asking it would create its store.

use std::sync::LazyLock;

use super::Diagnosis;
use super::Status::Note;
use crate::kernel::kernel_release;
use crate::target::{compose_services, docker_server};

enum Docker {
    Absent,
    /// With the client's error.
    Silent(String),
    /// With the release of the kernel that it runs on.
    Elsewhere(String),
    /// With what to call it.
    Usable(String),
}

/// Asked once, since an engine that hangs takes long to give up on.
static DOCKER: LazyLock<Docker> = LazyLock::new(|| {
    if which::which("docker").is_err() {
        return Docker::Absent;
    }
    match docker_server() {
        Err(error) => Docker::Silent(error),
        Ok(None) => Docker::Usable("docker".into()),
        Ok(Some(server)) => match server.kernel_version {
            Some(kernel) if kernel != kernel_release() => Docker::Elsewhere(kernel),
            _ => Docker::Usable(format!("Docker {}", server.version)),
        },
    }
});

fn has_podman() -> bool {
    which::which("podman").is_ok()
}

pub fn engines() -> Diagnosis {
    let lack = |detail: String, cure| {
        let but = if has_podman() { "podman, but " } else { "" };
        Diagnosis::lack(Note, format!("{but}{detail}"), cure)
    };
    match &*DOCKER {
        Docker::Usable(name) if has_podman() => Diagnosis::ok(format!("{name} and podman")),
        Docker::Usable(name) => Diagnosis::ok(name),
        Docker::Absent if has_podman() => Diagnosis::ok("podman; docker is not on PATH"),
        Docker::Absent => lack(
            "neither docker nor podman is on PATH".into(),
            "Put one there to name containers, or give --container an id.",
        ),
        Docker::Silent(error) if error.contains("permission denied") => lack(
            "this user may not ask Docker's engine".into(),
            "Run doctor with sudo, as faults are run.",
        ),
        Docker::Silent(error) => lack(
            format!("Docker's engine does not answer: {error}"),
            "Start it, as with `systemctl start docker`. Mind that sudo drops your DOCKER_HOST and\n\
             your context, and that Docker Desktop's containers are out of pgchaos's reach.",
        ),
        Docker::Elsewhere(kernel) => lack(
            format!("Docker's engine is on another machine, which has Linux {kernel}"),
            "Run pgchaos where the containers are, or unset DOCKER_HOST and `docker context use default`.",
        ),
    }
}

/// Compose itself need not be installed, since its containers' labels tell all.
pub fn compose() -> Diagnosis {
    let lack = |detail| Diagnosis::lack(Note, detail, "See the line for containers.");
    match &*DOCKER {
        Docker::Usable(_) => match compose_services("docker") {
            Ok(names) if names.is_empty() => Diagnosis::ok("no service runs now"),
            Ok(names) => Diagnosis::ok(names),
            Err(error) => Diagnosis::lack(Note, error, "Try `docker ps` as root."),
        },
        _ if has_podman() => lack("--compose can ask only Podman for its services"),
        _ => lack("--compose has no engine on this host to ask for its services"),
    }
}
