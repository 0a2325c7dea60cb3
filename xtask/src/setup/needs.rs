//! What each task needs of the host. To need more, add an entry.

use super::{Need, Probe, Source, locate};

const C_COMPILER: Need = Need {
    what: "a C compiler",
    why: "to link programs and to compile ring, the TLS library's cryptography",
    probe: Probe::Program("cc"),
    source: Source::System {
        apt: &["gcc", "libc6-dev"],
        dnf: &["gcc"],
        pacman: &["gcc"],
    },
};

pub const BUILD_EBPF: &[Need] = &[
    C_COMPILER,
    Need {
        what: "LLVM 22 with its headers",
        why: "to build bpf-linker and to strip the eBPF object",
        probe: Probe::Custom(|| locate::llvm_bin().is_some()),
        source: Source::System {
            apt: &["llvm-22-dev", "libpolly-22-dev"],
            dnf: &["llvm-devel"],
            pacman: &["llvm"],
        },
    },
];

pub const BUILD: &[Need] = &[C_COMPILER];

pub const CROSS_BUILD: &[Need] = &[Need {
    what: "a C compiler and library for arm64",
    why: "to link arm64 programs and to compile ring for them",
    probe: Probe::Custom(|| {
        let library = std::path::Path::new("/usr/aarch64-linux-gnu/lib/libc.so");
        locate::program("aarch64-linux-gnu-gcc").is_some() && library.exists()
    }),
    source: Source::System {
        apt: &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"],
        dnf: &[],
        pacman: &[],
    },
}];

pub const DEB: &[Need] = &[Need {
    what: "dpkg's tools",
    why: "to build a Debian package, which takes a Debian or Ubuntu host",
    probe: Probe::Program("dpkg-shlibdeps"),
    source: Source::System {
        apt: &["dpkg-dev"],
        dnf: &[],
        pacman: &[],
    },
}];

pub const IMAGE: &[Need] = &[C_COMPILER, BUSYBOX];

pub const DISPOSABLE_SERVER: &[Need] = &[POSTGRES];

pub const TEST: &[Need] = &[
    POSTGRES,
    IPROUTE2,
    NFTABLES,
    BUSYBOX,
    Need {
        what: "Podman",
        why: "to test container targets",
        probe: Probe::Program("podman"),
        source: everywhere(&["podman"]),
    },
    RUNC,
    OPENSSL,
    Need {
        what: "curl",
        why: "to call the daemon as another user",
        probe: Probe::Program("curl"),
        source: everywhere(&["curl"]),
    },
    Need {
        what: "Chromium",
        why: "to test report.html and the live page in a browser",
        probe: Probe::Custom(|| {
            locate::program("chromium")
                .or(locate::program("chromium-browser"))
                .is_some()
        }),
        source: everywhere(&["chromium"]),
    },
    Need {
        what: "groff",
        why: "to test the man pages",
        probe: Probe::Program("preconv"),
        source: Source::System {
            apt: &["groff-base"],
            dnf: &["groff-base"],
            pacman: &["groff"],
        },
    },
    Need {
        what: "zsh and fish",
        why: "to test the completions",
        probe: Probe::Custom(|| {
            locate::program("zsh")
                .and(locate::program("fish"))
                .is_some()
        }),
        source: everywhere(&["zsh", "fish"]),
    },
    Need {
        what: "Redis",
        why: "to be the tests' message bus",
        probe: Probe::Program("redis-server"),
        source: Source::System {
            apt: &["redis-server"],
            dnf: &["redis"],
            pacman: &["redis"],
        },
    },
    Need {
        what: "curl",
        why: "to test that it reads an injected HTTP error",
        probe: Probe::Program("curl"),
        source: everywhere(&["curl"]),
    },
    Need {
        what: "sudo",
        why: "to test that started commands run as the invoking user",
        probe: Probe::Program("sudo"),
        source: everywhere(&["sudo"]),
    },
    Need {
        what: "nsenter",
        why: "to start programs in the tests' network namespaces",
        probe: Probe::Program("nsenter"),
        source: everywhere(&["util-linux"]),
    },
    Need {
        what: "setpriv",
        why: "to test the Python client as an unprivileged user",
        probe: Probe::Program("setpriv"),
        source: everywhere(&["util-linux"]),
    },
];

pub const SOAK: &[Need] = &[POSTGRES, IPROUTE2, NFTABLES, OPENSSL];

pub const BENCH: &[Need] = &[
    POSTGRES,
    IPROUTE2,
    OPENSSL,
    Need {
        what: "pgbench",
        why: "to make the benchmarks' load",
        probe: Probe::Program("pgbench"),
        source: Source::System {
            apt: &["postgresql"],
            dnf: &["postgresql-contrib"],
            pacman: &["postgresql"],
        },
    },
    Need {
        what: "socat",
        why: "to be the relay that pgchaos is compared with",
        probe: Probe::Program("socat"),
        source: everywhere(&["socat"]),
    },
];

pub const PYTHON: &[Need] = &[Need {
    what: "Python with venv",
    why: "to run psycopg, asyncpg, the Python client and its linters",
    probe: Probe::Custom(locate::has_python_venv),
    source: Source::System {
        apt: &["python3-venv"],
        dnf: &["python3"],
        pacman: &["python"],
    },
}];

pub const NODE: &[Need] = &[Need {
    what: "Node.js with npm",
    why: "to run node-postgres and ESLint",
    probe: Probe::Program("npm"),
    source: everywhere(&["nodejs", "npm"]),
}];

pub const GO: &[Need] = &[
    C_COMPILER,
    Need {
        what: "Go",
        why: "to build and lint the test of its TLS",
        probe: Probe::Program("go"),
        source: Source::System {
            apt: &["golang-go"],
            dnf: &["golang"],
            pacman: &["go"],
        },
    },
    Need {
        what: "lib/pq",
        why: "to be that test's driver",
        probe: Probe::Custom(|| {
            std::path::Path::new(crate::go::GOPATH)
                .join("src/github.com/lib/pq")
                .exists()
        }),
        source: Source::System {
            apt: &["golang-github-lib-pq-dev"],
            dnf: &["golang-github-lib-pq-devel"],
            pacman: &[],
        },
    },
];

pub const DRIVERS: &[Need] = &[
    Need {
        what: "a Java compiler",
        why: "to run the test of pgjdbc from its source",
        probe: Probe::Program("javac"),
        source: Source::System {
            apt: &["default-jdk-headless"],
            dnf: &["java-devel"],
            pacman: &["jdk-openjdk"],
        },
    },
    Need {
        what: "pgjdbc",
        why: "to test the triggers on it",
        probe: Probe::Custom(|| std::path::Path::new("/usr/share/java/postgresql.jar").exists()),
        source: Source::System {
            apt: &["libpostgresql-jdbc-java"],
            dnf: &[],
            pacman: &[],
        },
    },
    Need {
        what: "PgBouncer",
        why: "to test faults on both sides of a pooler",
        probe: Probe::Program("pgbouncer"),
        source: everywhere(&["pgbouncer"]),
    },
];

/// A guest runs the host's programs, so what it needs is installed on the host.
pub const GUEST: &[Need] = &[
    BUSYBOX,
    IPROUTE2,
    Need {
        what: "apt",
        why: "to download Debian's kernels, which takes a Debian 12 host or container",
        probe: Probe::Program("apt-get"),
        source: Source::System {
            apt: &[],
            dnf: &[],
            pacman: &[],
        },
    },
    Need {
        what: "kmod",
        why: "to index and load the guests' kernel modules",
        probe: Probe::Program("depmod"),
        source: everywhere(&["kmod"]),
    },
];

pub const GUEST_WITH_SYSTEMD: &[Need] = &[
    SYSTEMD,
    D_BUS,
    Need {
        what: "Podman and runc",
        why: "to test container targets in a guest",
        probe: Probe::Custom(|| {
            locate::program("podman")
                .and(locate::program("runc"))
                .is_some()
        }),
        source: everywhere(&["podman", "runc"]),
    },
];

pub const GUEST_WITH_DOCKER: &[Need] = &[
    SYSTEMD,
    D_BUS,
    POSTGRES,
    OPENSSL,
    RUNC,
    Need {
        what: "iptables",
        why: "for Docker to set up its networks in a guest",
        probe: Probe::Program("iptables"),
        source: everywhere(&["iptables"]),
    },
    Need {
        what: "the distribution's Python",
        why: "to run Compose v1, and to fill an image",
        probe: Probe::Program("/usr/bin/python3"),
        source: everywhere(&["python3"]),
    },
];

const SYSTEMD: Need = Need {
    what: "systemd",
    why: "to be a guest's PID 1",
    probe: Probe::Program("systemctl"),
    source: everywhere(&["systemd"]),
};

const D_BUS: Need = Need {
    what: "D-Bus",
    why: "for systemd-run to reach a guest's systemd",
    probe: Probe::Program("dbus-daemon"),
    source: everywhere(&["dbus"]),
};

const RUNC: Need = Need {
    what: "runc",
    why: "to start the tests' containers",
    probe: Probe::Program("runc"),
    source: everywhere(&["runc"]),
};

pub const KUBERNETES: &[Need] = &[
    OPENSSL,
    Need {
        what: "runc, iptables and curl",
        why: "to start pods, route their Services and call the API server in a guest",
        probe: Probe::Custom(|| {
            (["runc", "iptables", "curl"].iter()).all(|name| locate::program(name).is_some())
        }),
        source: everywhere(&["runc", "iptables", "curl"]),
    },
];

pub const GUEST_TESTS: &[Need] = &[POSTGRES, NFTABLES];

const POSTGRES: Need = Need {
    what: "the Postgres server",
    why: "to start a disposable database",
    probe: Probe::Custom(locate::has_postgres_server),
    source: Source::System {
        apt: &["postgresql"],
        dnf: &["postgresql-server"],
        pacman: &["postgresql"],
    },
};

const IPROUTE2: Need = Need {
    what: "iproute2",
    why: "to set up network namespaces and their interfaces",
    probe: Probe::Program("ip"),
    source: Source::System {
        apt: &["iproute2"],
        dnf: &["iproute"],
        pacman: &["iproute2"],
    },
};

const OPENSSL: Need = Need {
    what: "OpenSSL's command",
    why: "to make the certificates of the tests' servers",
    probe: Probe::Program("openssl"),
    source: everywhere(&["openssl"]),
};

const NFTABLES: Need = Need {
    what: "nftables",
    why: "to put NAT between a test's agent and its server",
    probe: Probe::Program("nft"),
    source: everywhere(&["nftables"]),
};

const BUSYBOX: Need = Need {
    what: "a static busybox",
    why: "to fill a container's image or a guest's initramfs",
    probe: Probe::Custom(|| locate::static_busybox().is_some()),
    source: Source::System {
        apt: &["busybox-static"],
        dnf: &["busybox"],
        pacman: &["busybox"],
    },
};

const fn everywhere(packages: &'static [&'static str]) -> Source {
    Source::System {
        apt: packages,
        dnf: packages,
        pacman: packages,
    }
}
