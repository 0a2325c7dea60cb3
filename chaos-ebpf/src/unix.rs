//! Connections over a Unix socket. They have no packets, so probes in their backends stand in for
//! the packet programs: each read and write is put to the rules as if it were a segment.

use bytemuck::{Pod, Zeroable};

/// Set in the cookie of such a connection, whose low half is the inode of the agent's socket. The
/// kernel counts its own cookies up from 1.
pub const UNIX_COOKIE: u64 = 1 << 40;

pub const MAX_UNIX_CONNECTIONS: u32 = 1 << 14;

/// What the probes keep for a backend that serves one, by its PID.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnixBackend {
    pub cookie: u64,
    /// The buffer of the read under way; 0 once its bytes are taken.
    pub read_into: u64,
    /// The bytes of the latest write, in the backend's memory.
    pub write_start: u64,
    pub write_end: u64,
    /// The bytes so far, which serve as sequence numbers.
    pub read: u32,
    pub written: u32,
    /// The rules that land once the latest write has been made.
    pub after_write: u32,
    /// That write has yet to be noted as delivered.
    pub is_writing: u8,
    pub ends_with_ready: u8,
    pub padding: [u8; 2],
}

impl UnixBackend {
    /// Takes note of a write. False if it is the rest of the last one, which a full socket cut short.
    #[inline(always)]
    pub fn begin_write(&mut self, start: u64, len: u32) -> bool {
        let end = start.wrapping_add(len.into());
        let is_rest = end == self.write_end && start > self.write_start;
        (self.write_start, self.write_end) = (start, end);
        !is_rest
    }
}

/// Whether these are the whole of an SSLRequest or a GSSENCRequest. A server declines both on a
/// Unix socket, with a byte that only some versions send through a function that has a probe.
#[inline(always)]
pub fn asks_for_encryption(request: [u8; 8]) -> bool {
    matches!(request, [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f | 0x30])
}

/// How the path of the database's socket ends: `.s.PGSQL.PORT`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PathEnding {
    text: [u64; 2],
    mask: [u64; 2],
}

impl PathEnding {
    /// `None` for more than 16 bytes.
    pub fn new(text: &[u8]) -> Option<Self> {
        let (mut ending, start) = (Self::zeroed(), 16_usize.checked_sub(text.len())?);
        bytemuck::bytes_of_mut(&mut ending.text)[start..].copy_from_slice(text);
        bytemuck::bytes_of_mut(&mut ending.mask)[start..].fill(0xff);
        Some(ending)
    }

    /// `last` are a path's last 16 bytes.
    #[inline(always)]
    pub fn matches(&self, last: [u64; 2]) -> bool {
        last[0] & self.mask[0] == self.text[0] && last[1] & self.mask[1] == self.text[1]
    }
}

/// Offsets into this kernel's structures, each named after its field.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnixLayout {
    pub max_fds: u32,
    pub f_inode: u32,
    pub i_ino: u32,
    pub i_mode: u32,
    pub skc_family: u32,
    /// In `unix_sock`.
    pub addr: u32,
    pub peer: u32,
    /// In `unix_address`.
    pub len: u32,
    pub name: u32,
    /// The pointers that lead from a `sock` to its file.
    pub file: [u32; 2],
    /// What leads from a `sock` to the task that connected.
    pub sk_peer_pid: u32,
    pub tasks: u32,
    pub pid_links: u32,
    /// What leads from a `sock` to its cgroup, and from a cgroup to its parent and its id.
    pub sk_cgrp_data: u32,
    pub parent: u32,
    pub kn: u32,
    pub id: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_matches_by_its_whole_port() {
        let ending = PathEnding::new(b".s.PGSQL.5432").unwrap();
        let matches = |path: &[u8]| {
            ending.matches(bytemuck::pod_read_unaligned(
                path.last_chunk::<16>().unwrap(),
            ))
        };
        assert!(matches(b"/run/postgresql/.s.PGSQL.5432"));
        assert!(!matches(b"/run/postgresql/.s.PGSQL.15432"));
        assert!(!matches(b"/run/postgresql/.s.PGSQL.54321"));
    }

    #[test]
    fn the_rest_of_a_short_write_is_not_new_and_a_refilled_buffer_is() {
        let mut backend = UnixBackend::zeroed();
        let writes = [(100, 50), (100, 50), (120, 30), (140, 10), (100, 50)];
        let are_new = writes.map(|(start, len)| backend.begin_write(start, len));
        assert_eq!(are_new, [true, true, false, false, true]);
    }
}
