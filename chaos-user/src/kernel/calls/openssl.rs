//! Attaches the probes that read calls to each copy of OpenSSL that an agent turns out to use.

use std::collections::HashSet;

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use chaos_ebpf::{ACK, Piece};

use crate::faults::{ForgedSegment, Side};
use crate::kernel::network::Network;
use crate::kernel::programs::Programs;
use crate::target::symbols::{FileId, function_offsets, mapped_code};
use crate::target::{Namespace, Route};

const RECORDS: &str = "BIO_write";
const FUNCTIONS: [&str; 4] = ["SSL_write", "SSL_write_ex", "SSL_write_ex2", RECORDS];

pub struct Probes {
    searched_files: HashSet<FileId>,
    searched_pids: HashMap<MapData, u32, u8>,
}

impl Probes {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            searched_files: HashSet::new(),
            searched_pids: programs.take_map("SEARCHED_PIDS")?,
        })
    }

    pub fn attach(&mut self, pids: &[u32], programs: &mut Programs) -> Result<()> {
        let mut points = Vec::new();
        for (file, path) in pids.iter().flat_map(|&pid| mapped_code(pid)) {
            if !self.searched_files.contains(&file) {
                let offsets = function_offsets(&path, &FUNCTIONS).into_iter();
                points.extend(offsets.map(|(function, at)| (function, file, path.clone(), at)));
                // The path goes with its process, and then the search has found nothing.
                self.searched_files.extend(path.exists().then_some(file));
            }
        }
        // Once this probe has seen a handshake, the kernel no longer holds it for the others.
        points.sort_by_key(|&(function, ..)| function == RECORDS);
        for (index, (function, _, path, offset)) in points.iter().enumerate() {
            let program = match *function {
                RECORDS => "pgchaos_calls_encrypts",
                _ => "pgchaos_calls_writes",
            };
            let attached = programs.uprobes.attach(program, path, *offset);
            if attached.is_err() && !path.exists() {
                // The next process brings the rest. A probe that is attached twice does no harm.
                let rest = &points[index..];
                (self.searched_files).retain(|file| rest.iter().all(|it| it.1 != *file));
                break;
            }
            attached.context("cannot attach a probe to OpenSSL, so calls under TLS are unseen")?;
        }
        Ok(())
    }

    /// Lets this process's handshakes pass from now on.
    pub fn release(&mut self, pid: u32) -> Result<()> {
        let inserted = self.searched_pids.insert(pid, 1, 0);
        inserted.context("cannot release a TLS handshake")
    }
}

/// TCP sends a dropped segment again after 200 ms, or as soon as any acknowledgment arrives.
pub fn prompt(held: &Piece, pid: u32) -> std::io::Result<()> {
    let acknowledgment = ForgedSegment {
        // Room for the rest of a ClientHello, until the server gives its own figure.
        window: 2048,
        ..ForgedSegment::bare(Side::Agent, ACK, held.ack, held.seq)
    };
    let network = Network::open(Namespace::of_process(pid)?)?;
    network.send(&Route::of(&held.ends), &[acknowledgment])
}
