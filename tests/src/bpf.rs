//! The eBPF programs, links and maps that a process holds, as the kernel lists them.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io};

use aya::maps::MapInfo;
use aya::programs::ProgramInfo;
use nix::errno::Errno;
use nix::libc;

use crate::Cgroup;

/// Each kind's field in `fdinfo`, and the command that gives the next id of that kind.
const KINDS: [(&str, i32); 3] = [("prog_id", 11), ("map_id", 12), ("link_id", 31)];
const UPDATE_ELEMENT: i32 = 2;
const NEXT_KEY: i32 = 4;
const LOAD_PROGRAM: i32 = 5;
const CREATE_LINK: i32 = 28;

/// The kernel's numbers for two types of program.
pub const PROBE_PROGRAM: u64 = 2;
pub const PACKET_PROGRAM: u64 = 8;

#[derive(Debug, Default)]
pub struct BpfObjects(BTreeSet<(&'static str, u32)>);

impl BpfObjects {
    pub fn held_by(pid: u32) -> Self {
        let texts = descriptions(pid);
        let object = |line: &str| {
            let (field, id) = line.split_once(':')?;
            let (kind, _) = KINDS.into_iter().find(|&(kind, _)| kind == field)?;
            Some((kind, id.trim().parse().ok()?))
        };
        let objects = texts.flat_map(|text| text.lines().filter_map(object).collect::<Vec<_>>());
        Self(objects.collect())
    }

    /// Those that the kernel still has. Asking takes no reference that would keep one alive.
    pub fn remaining(&self) -> Vec<(&'static str, u32)> {
        let exists = |&(kind, id): &(&str, u32)| {
            let (_, command) = KINDS.into_iter().find(|&(name, _)| name == kind).unwrap();
            let mut after_and_next = [u64::from(id - 1)];
            bpf(command, &mut after_and_next).is_ok() && after_and_next[0] >> 32 == u64::from(id)
        };
        self.0.iter().copied().filter(exists).collect()
    }

    pub fn programs(&self) -> Vec<ProgramInfo> {
        let loaded = aya::programs::loaded_programs().flatten();
        loaded
            .filter(|program| self.0.contains(&("prog_id", program.id())))
            .collect()
    }

    /// The kernel keeps the first 15 bytes of a name.
    pub fn has_program(&self, name: &str) -> bool {
        (self.programs().iter()).any(|it| it.name() == name.as_bytes())
    }

    /// Fills a hash map with entries that belong to nothing, until it takes no more.
    #[track_caller]
    pub fn fill(&self, name: &str) {
        let map = self.map(name);
        let (descriptor, zeros) = (map.fd().unwrap(), vec![0_u8; map.value_size() as usize]);
        let insert = |key: u64| {
            let map = descriptor.as_fd().as_raw_fd() as u64;
            let (key, value) = (&raw const key as u64, zeros.as_ptr() as u64);
            bpf(UPDATE_ELEMENT, &mut [map, key, value, 0])
        };
        // Far above any socket's cookie, cgroup's id or PID.
        let mut keys = (0..=map.max_entries()).map(|serial| u64::MAX - u64::from(serial));
        let refusal = keys.find_map(|key| insert(key).err()).expect("a full map");
        assert_eq!(refusal.raw_os_error(), Some(Errno::E2BIG as i32));
    }

    /// Gives every slot for a session to a connection that does not exist.
    pub fn occupy_slots(&self) {
        let map = self.map("WIRE_SLOTS");
        let (descriptor, taken) = (map.fd().unwrap(), vec![0xff_u8; map.value_size() as usize]);
        for index in 0..map.max_entries() {
            let map = descriptor.as_fd().as_raw_fd() as u64;
            let (key, value) = (&raw const index as u64, taken.as_ptr() as u64);
            bpf(UPDATE_ELEMENT, &mut [map, key, value, 0]).unwrap();
        }
    }

    #[track_caller]
    pub fn entries_in(&self, name: &str) -> usize {
        let descriptor = self.map(name).fd().unwrap();
        let after = |key: &u64| {
            let (map, mut next) = (descriptor.as_fd().as_raw_fd() as u64, 0_u64);
            let mut attributes = [map, std::ptr::from_ref(key) as u64, &raw mut next as u64];
            bpf(NEXT_KEY, &mut attributes).ok().map(|_| next)
        };
        // The key after one that is absent is the first.
        std::iter::successors(after(&0), after).count()
    }

    #[track_caller]
    fn map(&self, name: &str) -> MapInfo {
        let ids = self.0.iter().filter(|(kind, _)| *kind == "map_id");
        let mut maps = ids.filter_map(|&(_, id)| MapInfo::from_id(id).ok());
        let map = maps.find(|map| map.name() == name.as_bytes()).expect(name);
        assert!(map.key_size() as usize <= size_of::<u64>());
        map
    }
}

/// The kernel's description of each of a process's descriptors.
pub fn descriptions(pid: u32) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo"))
        .into_iter()
        .flatten();
    entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
}

/// A program that passes every packet of a cgroup unread, both ways, for as long as the
/// descriptors are open.
pub fn attach_empty_program(cgroup: &Cgroup) -> [OwnedFd; 3] {
    /// `r0 = 1; exit`
    static CODE: [u64; 2] = [0x1_0000_00b7, 0x95];
    let pair = |first: u64, second: u64| first | second << 32;
    // SAFETY: both commands return a new descriptor.
    let create = |command, attributes: &mut [u64]| unsafe {
        OwnedFd::from_raw_fd(bpf(command, attributes).unwrap())
    };
    let (code, license) = (CODE.as_ptr() as u64, c"MIT".as_ptr() as u64);
    let program = create(
        LOAD_PROGRAM,
        &mut [pair(PACKET_PROGRAM, CODE.len() as u64), code, license],
    );
    let folder = File::open(cgroup.path()).unwrap();
    let ends = pair(program.as_raw_fd() as u64, folder.as_raw_fd() as u64);
    let [ingress, egress] = [0, 1].map(|hook| create(CREATE_LINK, &mut [ends, hook]));
    [program, ingress, egress]
}

/// aya's maps need their types, and its programs an object. `attributes` is the start of a
/// little-endian `union bpf_attr`.
fn bpf(command: i32, attributes: &mut [u64]) -> io::Result<i32> {
    let (start, length) = (attributes.as_mut_ptr(), size_of_val(attributes));
    // SAFETY: the commands used here write only within `attributes` and to a key that it points to,
    // which has room; and they check what they read.
    Ok(Errno::result(unsafe { libc::syscall(libc::SYS_bpf, command, start, length) })? as i32)
}
