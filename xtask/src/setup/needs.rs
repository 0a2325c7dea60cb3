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
