//! The line of `pgchaos doctor` that names the processor's architecture.

use super::Diagnosis;
use super::Status::Note;

pub fn check() -> Diagnosis {
    diagnose(std::env::consts::ARCH, procfs::page_size() / 1024)
}

/// Never a failure: whether the programs load is what decides, and a later line tells that.
fn diagnose(architecture: &str, page_kib: u64) -> Diagnosis {
    match (architecture, page_kib) {
        ("x86_64", _) => Diagnosis::ok("x86-64"),
        ("aarch64", 4 | 16) => Diagnosis::ok(format!(
            "arm64 with {page_kib} KiB pages, which is tested in an emulator only"
        )),
        ("aarch64", _) => Diagnosis::lack(
            Note,
            format!("arm64 with {page_kib} KiB pages, which is not tested"),
            "Pages of 4 and 16 KiB are. `pgchaos demo` tries this host.",
        ),
        _ => Diagnosis::lack(
            Note,
            format!(
                "{architecture} is not supported: nothing is tested on it, and triggers are refused"
            ),
            "Use an x86-64 or arm64 host.",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_tested_is_a_note_that_names_it() {
        for (architecture, page_kib, is_note, words) in [
            ("x86_64", 4, false, "x86-64"),
            ("aarch64", 16, false, "in an emulator only"),
            ("aarch64", 64, true, "64 KiB pages, which is not tested"),
            ("riscv64", 4, true, "riscv64 is not supported"),
        ] {
            let found = diagnose(architecture, page_kib);
            assert_eq!(found.status == Note, is_note, "{}", found.detail);
            assert!(found.detail.contains(words), "{}", found.detail);
        }
    }
}
