//! Whether a backend's connection uses TLS, read from its memory without stopping it.
//!
//! `MyBEEntry`, exported since Postgres 14, points to the record behind `pg_stat_ssl`. Unlike
//! `Port`, that record says "no" as plainly as "yes", and begins alike in every version so far. It
//! is believed only if the fields around the flag hold what they must.

use bytemuck::{Pod, Zeroable};
use procfs::process::Process;

use super::variables::{Variables, read_memory as read};

/// The start of `PgBackendStatus`, from `utils/backend_status.h`, on a 64-bit host.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BackendStatus {
    _change_count: u32,
    pid: i32,
    _type_and_timestamps: [u64; 5],
    _database: u32,
    /// Zero until the session has begun, and the flags may be unset until then.
    user: u32,
    client_family: u16,
    client_port: [u8; 2],
    _rest_of_client: [u32; 31],
    client_length: u32,
    _padding: u32,
    _client_hostname: u64,
    uses_tls: Flag,
    /// Points to the cipher's strength in bits; null in a server built without TLS.
    tls_details: u64,
    uses_gss: Flag,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Flag {
    value: u8,
    _padding: [u8; 7],
}

#[derive(Default)]
pub struct StatusReader(Variables);

impl StatusReader {
    pub fn uses_tls(&mut self, backend: u32, client_port: u16) -> Option<bool> {
        let process = Process::new(backend.try_into().ok()?).ok()?;
        let memory = process.mem().ok()?;
        let status: BackendStatus = read(&memory, self.0.read(backend, "MyBEEntry")?)?;
        // In a container, a backend knows itself by another number.
        let own_pid = *process.status().ok()?.nspid?.last()?;
        let cipher_bits = match status.tls_details {
            0 => 0,
            details => read(&memory, details)?,
        };
        status.verdict(own_pid, client_port, cipher_bits)
    }
}

impl BackendStatus {
    fn verdict(&self, pid: i32, client_port: u16, cipher_bits: u32) -> Option<bool> {
        let address_length = match self.client_family.into() {
            libc::AF_INET => size_of::<libc::sockaddr_in>(),
            libc::AF_INET6 => size_of::<libc::sockaddr_in6>(),
            _ => return None,
        };
        let is_this_session = self.pid == pid
            && self.user != 0
            && self.client_port == client_port.to_be_bytes()
            && self.client_length as usize == address_length;
        match (self.uses_tls.value, cipher_bits) {
            _ if !is_this_session => None,
            (1, 1..=1024) => Some(true),
            // GSSAPI may encrypt too, and callers take "no TLS" for plaintext.
            (0, 0) if self.uses_gss.value == 0 => Some(false),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(uses_tls: u8) -> BackendStatus {
        let mut status = BackendStatus {
            pid: 7,
            user: 10,
            client_family: libc::AF_INET as u16,
            client_port: 40_000_u16.to_be_bytes(),
            client_length: 16,
            ..Zeroable::zeroed()
        };
        status.uses_tls.value = uses_tls;
        status
    }

    #[test]
    fn the_flag_is_believed_only_when_the_cipher_agrees() {
        assert_eq!(session(1).verdict(7, 40_000, 256), Some(true));
        assert_eq!(session(0).verdict(7, 40_000, 0), Some(false));
        for (flag, bits) in [(1, 0), (0, 256), (2, 256), (1, 1 << 20)] {
            assert_eq!(session(flag).verdict(7, 40_000, bits), None);
        }
    }

    #[test]
    fn another_session_or_layout_gives_no_answer() {
        let changes: [fn(&mut BackendStatus); 5] = [
            |status| status.pid = 8,
            |status| status.user = 0,
            |status| status.client_port = [0, 1],
            |status| status.client_length = 28,
            |status| status.uses_gss.value = 1,
        ];
        for change in changes {
            let mut status = session(0);
            change(&mut status);
            assert_eq!(status.verdict(7, 40_000, 0), None);
        }
    }

    #[test]
    fn a_process_that_is_no_backend_gives_no_answer() {
        let answer = StatusReader::default().uses_tls(std::process::id(), 40_000);
        assert_eq!(answer, None);
    }
}
