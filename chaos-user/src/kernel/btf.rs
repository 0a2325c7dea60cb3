//! Where this kernel keeps the fields that the programs read. Rust emits no CO-RE relocations,
//! so user space looks the offsets up and passes them in.
//!
//! The crates that read BTF build a table of all its types first, which alone would take much
//! of the time allowed for arming. The format is in the kernel's Documentation/bpf/btf.rst.

use anyhow::{Context, Result};
use chaos_ebpf::{ProbeLayout, TaskLayout, UnixLayout};

pub const BTF: &str = "/sys/kernel/btf/vmlinux";

const STRUCT: u32 = 4;
const UNION: u32 = 5;

/// The bytes of a type's own record, and of each member of a structure or a union.
const RECORD: usize = 12;

#[derive(Default)]
pub struct Btf {
    bytes: Vec<u8>,
    /// Where each type's record starts. Type ids count from 1.
    types: Vec<usize>,
    /// Those of the structures and unions, each after its name's place among the strings.
    containers: Vec<(u32, usize)>,
    strings: usize,
}

impl Btf {
    pub fn read() -> Result<Self> {
        let bytes = std::fs::read(BTF).with_context(|| format!("cannot read {BTF}"))?;
        Self::index(bytes).with_context(|| format!("{BTF} is cut short"))
    }

    pub fn task(&self) -> Result<TaskLayout> {
        let offset = |field| self.offset("task_struct", field);
        Ok(TaskLayout {
            tgid: offset("tgid")?,
            real_parent: offset("real_parent")?,
            group_leader: offset("group_leader")?,
            comm: offset("comm")?,
            start_boottime: offset("start_boottime")?,
        })
    }

    pub fn probes(&self) -> Result<ProbeLayout> {
        let is_arm64 = cfg!(target_arch = "aarch64");
        let is_known = is_arm64 || cfg!(target_arch = "x86_64");
        anyhow::ensure!(is_known, "triggers need x86-64 or arm64");
        let tcp = |field| self.offset("tcp_sock", field);
        Ok(ProbeLayout {
            is_arm64: is_arm64.into(),
            descriptors: [
                self.offset("task_struct", "files")?,
                self.offset("files_struct", "fdt")?,
                self.offset("fdtable", "fd")?,
            ],
            socket: [
                self.offset("file", "private_data")?,
                self.offset("socket", "sk")?,
            ],
            rcv_nxt: tcp("rcv_nxt")?,
            bytes_received: tcp("bytes_received")?,
            snd_una: tcp("snd_una")?,
            bytes_acked: tcp("bytes_acked")?,
            write_seq: tcp("write_seq")?,
        })
    }

    pub fn unix_sockets(&self) -> Result<UnixLayout> {
        let of = |structure, field| self.offset(structure, field);
        Ok(UnixLayout {
            max_fds: of("fdtable", "max_fds")?,
            f_inode: of("file", "f_inode")?,
            i_ino: of("inode", "i_ino")?,
            i_mode: of("inode", "i_mode")?,
            skc_family: of("sock_common", "skc_family")?,
            addr: of("unix_sock", "addr")?,
            peer: of("unix_sock", "peer")?,
            len: of("unix_address", "len")?,
            name: of("unix_address", "name")?,
            file: [of("sock", "sk_socket")?, of("socket", "file")?],
            sk_peer_pid: of("sock", "sk_peer_pid")?,
            tasks: of("pid", "tasks")?,
            pid_links: of("task_struct", "pid_links")?,
            sk_cgrp_data: of("sock", "sk_cgrp_data")? + of("sock_cgroup_data", "cgroup")?,
            // A cgroup starts with its own state, and so the parent of that is its parent.
            parent: of("cgroup_subsys_state", "parent")?,
            kn: of("cgroup", "kn")?,
            id: of("kernfs_node", "id")?,
        })
    }

    /// Each string is there once.
    fn offset(&self, structure: &str, field: &str) -> Result<u32> {
        let strings = self.bytes.get(self.strings..).unwrap_or_default();
        let name = memchr::memmem::find(strings, format!("\0{structure}\0").as_bytes());
        let name = name.map_or(u32::MAX, |before| before as u32 + 1);
        let mut named = self.containers.iter().filter(|it| it.0 == name);
        let bits = named.find_map(|&(_, record)| self.bit_offset(record, field));
        Ok(bits.with_context(|| format!("this kernel's {structure} has no field {field}"))? / 8)
    }

    fn index(bytes: Vec<u8>) -> Option<Self> {
        let mut btf = Self {
            bytes,
            ..Self::default()
        };
        let [header, types, length, strings] =
            [4, 8, 12, 16].map(|at| Some(btf.word(at)? as usize));
        btf.strings = header? + strings?;
        let mut record = header? + types?;
        let end = record + length?;
        while record < end {
            let (kind, count) = btf.kind_and_count(record)?;
            btf.types.push(record);
            if kind == STRUCT || kind == UNION {
                btf.containers.push((btf.word(record)?, record));
            }
            record += RECORD
                + match kind {
                    1 | 14 | 17 => 4,
                    3 => 12,
                    STRUCT | UNION | 15 | 19 => 12 * count,
                    6 | 13 => 8 * count,
                    2 | 7..=12 | 16 | 18 => 0,
                    // A later kernel's kind, whose size is unknown. The types wanted here come early.
                    _ => break,
                };
        }
        Some(btf)
    }

    /// Looks inside anonymous members too.
    fn bit_offset(&self, record: usize, field: &str) -> Option<u32> {
        let (STRUCT | UNION, count) = self.kind_and_count(record)? else {
            return None;
        };
        (1..=count).find_map(|index| {
            let member = record + index * RECORD;
            // The top byte may be a bit field's size.
            let bits = self.word(member + 8)? & 0xff_ffff;
            match self.name(member)? {
                b"" => {
                    let inner = (self.word(member + 4)? as usize).checked_sub(1)?;
                    Some(bits + self.bit_offset(*self.types.get(inner)?, field)?)
                }
                name => (name == field.as_bytes()).then_some(bits),
            }
        })
    }

    fn kind_and_count(&self, record: usize) -> Option<(u32, usize)> {
        let info = self.word(record + 4)?;
        Some((info >> 24 & 0x7f, info as usize & 0xff_ffff))
    }

    fn name(&self, record: usize) -> Option<&[u8]> {
        let start = self.strings + self.word(record)? as usize;
        let from = self.bytes.get(start..)?;
        Some(std::ffi::CStr::from_bytes_until_nul(from).ok()?.to_bytes())
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }
}

#[test]
fn this_kernels_offsets_agree_with_a_structure_whose_layout_is_fixed() {
    let btf = Btf::read().unwrap();
    assert_eq!(btf.offset("tcphdr", "window").unwrap(), 14);
    assert_eq!(btf.offset("iphdr", "daddr").unwrap(), 16);
    assert!(btf.offset("tcphdr", "no_such_field").is_err());
}
