//! The kernel's own accounts of a process's eBPF programs and maps, and a program to compare with.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::libc;
use pgchaos_tests::Cgroup;

/// The programs that a process holds, each with its runs and their nanoseconds so far. The kernel
/// counts them only while someone holds the descriptor of `aya::sys::enable_stats`.
pub fn run_times(pid: u32) -> Vec<(ProgramType, u64, u64)> {
    let programs = held(pid, "prog_id", ["prog_type", "run_cnt", "run_time_ns"]);
    programs.map(Into::into).collect()
}

pub type ProgramType = u64;
pub const PROBE: ProgramType = 2;
pub const PACKET: ProgramType = 8;

/// The bytes of the kernel's memory in a process's maps, rings aside.
pub fn map_bytes(pid: u32) -> u64 {
    const RING: u64 = 27;
    let maps = held(pid, "map_id", ["map_type", "memlock"]);
    maps.filter(|&[kind, _]| kind != RING)
        .map(|[_, bytes]| bytes)
        .sum()
}

/// These fields of each object that has them, once for each `id`.
fn held<const N: usize>(pid: u32, id: &str, fields: [&str; N]) -> impl Iterator<Item = [u64; N]> {
    let read = |entry: io::Result<fs::DirEntry>| {
        let text = fs::read_to_string(entry.ok()?.path()).ok()?;
        let field = |name: &str| -> Option<u64> {
            let mut lines = text.lines().filter_map(|line| line.split_once(":\t"));
            lines.find(|&(key, _)| key == name)?.1.parse().ok()
        };
        let values: Option<Vec<_>> = fields.into_iter().map(field).collect();
        Some((field(id)?, values?.try_into().ok()?))
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let by_id: BTreeMap<u64, [u64; N]> = descriptors.filter_map(read).collect();
    by_id.into_values()
}

/// A program that passes every packet of a cgroup unread, both ways, for as long as the
/// descriptors are open.
pub fn attach_empty_program(cgroup: &Cgroup) -> [OwnedFd; 3] {
    const PROG_LOAD: i32 = 5;
    const LINK_CREATE: i32 = 28;
    /// `r0 = 1; exit`
    static CODE: [u64; 2] = [0x1_0000_00b7, 0x95];
    let pair = |first: u64, second: u64| first | second << 32;
    let (code, license) = (CODE.as_ptr() as u64, c"MIT".as_ptr() as u64);
    let program = bpf(PROG_LOAD, &[pair(PACKET, CODE.len() as u64), code, license]);
    let folder = File::open(cgroup.path()).unwrap();
    let ends = pair(program.as_raw_fd() as u64, folder.as_raw_fd() as u64);
    let [ingress, egress] = [0, 1].map(|hook| bpf(LINK_CREATE, &[ends, hook]));
    [program, ingress, egress]
}

/// aya loads only whole objects. `attributes` is the start of a little-endian `union bpf_attr`.
fn bpf(command: i32, attributes: &[u64]) -> OwnedFd {
    let (start, len) = (attributes.as_ptr(), size_of_val(attributes));
    // SAFETY: these two commands only read memory, and the kernel checks each address.
    let descriptor = unsafe { libc::syscall(libc::SYS_bpf, command, start, len) };
    assert!(descriptor >= 0, "bpf: {}", io::Error::last_os_error());
    // SAFETY: both return a new descriptor.
    unsafe { OwnedFd::from_raw_fd(descriptor as i32) }
}
