//! The capabilities that root may lack in a container or a pod.

use itertools::Itertools;

use super::Diagnosis;
use super::Status::Note;
use crate::target::Process;

/// Each with its number in the kernel, and what it is for.
#[rustfmt::skip]
const USED: [(&str, u8, &str); 8] = [
    ("SYS_ADMIN", 21, "to load the programs and enter namespaces"),
    ("SYS_PTRACE", 19, "to find other users' connections"),
    ("DAC_OVERRIDE", 1, "to make its cgroups and list other users' sockets"),
    ("NET_RAW", 13, "to forge segments"),
    ("NET_ADMIN", 12, "for SOCK_DESTROY, and to delay replies under NAT"),
    ("KILL", 5, "to signal other users' processes"),
    ("SYS_NICE", 23, "to answer a trigger at once on a busy host"),
    ("SYS_RESOURCE", 24, "to keep the out-of-memory killer from the guardian"),
];

pub fn check() -> Diagnosis {
    let own = Process::status(std::process::id());
    diagnose(own.map_or(0, |status| status.capeff))
}

fn diagnose(effective: u64) -> Diagnosis {
    let missing = || USED.iter().filter(|(_, bit, _)| effective >> bit & 1 == 0);
    let names = missing().map(|(name, ..)| name).join(", ");
    if names.is_empty() {
        return Diagnosis::ok("all that pgchaos uses");
    }
    let mut cures = missing().map(|(name, _, why)| format!("Grant CAP_{name}, {why}."));
    Diagnosis::lack(Note, format!("root lacks {names}"), cures.join("\n"))
}

#[test]
fn a_missing_capability_is_named() {
    assert!(diagnose(u64::MAX).cure.is_none());
    assert_eq!(
        diagnose(!(1 << 19 | 1 << 5)).detail,
        "root lacks SYS_PTRACE, KILL"
    );
}
