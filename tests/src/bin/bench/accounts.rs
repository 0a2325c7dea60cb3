//! The kernel's own accounts of a process's eBPF programs and maps.

use std::collections::BTreeMap;

use pgchaos_tests::bpf::descriptions;

/// The mean time of a run of its programs of this type. The kernel counts only while someone
/// holds the descriptor of `aya::sys::enable_stats`.
pub fn nanoseconds_a_run(pid: u32, program_type: u64) -> f64 {
    let (mut runs, mut nanoseconds) = (0, 0);
    for [kind, count, time] in held(pid, "prog_id", ["prog_type", "run_cnt", "run_time_ns"]) {
        if kind == program_type {
            (runs, nanoseconds) = (runs + count, nanoseconds + time);
        }
    }
    assert_ne!(runs, 0, "the programs never ran");
    nanoseconds as f64 / runs as f64
}

/// The bytes of the kernel's memory in its maps, rings aside.
pub fn map_bytes(pid: u32) -> u64 {
    const RING: u64 = 27;
    let maps = held(pid, "map_id", ["map_type", "memlock"]);
    maps.filter(|&[kind, _]| kind != RING)
        .map(|[_, bytes]| bytes)
        .sum()
}

/// These fields of each object that has them, once for each `id`.
fn held<const N: usize>(pid: u32, id: &str, fields: [&str; N]) -> impl Iterator<Item = [u64; N]> {
    let read = |text: String| {
        let field = |name: &str| -> Option<u64> {
            let mut lines = text.lines().filter_map(|line| line.split_once(":\t"));
            lines.find(|&(key, _)| key == name)?.1.parse().ok()
        };
        let values: Option<Vec<_>> = fields.into_iter().map(field).collect();
        Some((field(id)?, values?.try_into().ok()?))
    };
    let by_id: BTreeMap<u64, [u64; N]> = descriptions(pid).filter_map(read).collect();
    by_id.into_values()
}
