//! Decides where a TLS connection's plaintext is read, and attaches the uprobes for it.
//!
//! The kernel holds a handshake until this is done, so uprobes cost nothing until TLS shows up,
//! and still miss no statement.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use aya::maps::{self, MapData};
use chaos_ebpf::UprobeSite;

use super::now;
use super::programs::Programs;
use super::same_file::is_same_file;
use super::stopped_backends::{StoppedBackends, program_of};
use super::tracked::Tracked;
use super::uretprobes::require_safe_return_probes;
use crate::experiment::Probes;
use crate::target::symbols::{FileId, file_id, function_offsets, mapped_code};
use crate::target::{Process, Route, Servers, is_idle_outside_transaction};

/// A function, with the programs for it. Those for a return come first, and those that start the
/// reading last, so that no call is half seen.
type Point = (&'static str, &'static [&'static str]);

/// A file, and the first function of those that it was searched for.
type Probed = (FileId, &'static str);

const SERVER: [Point; 3] = [WRITES, ("secure_read", READS), OPENS];
/// A backend that is waiting in `secure_read` would return from it unseen. This function never
/// blocks, but is called twice for most requests, and each call costs two traps.
const SERVER_MIDWAY: [Point; 3] = [WRITES, READS_MIDWAY, OPENS];
const WRITES: Point = ("secure_write", &["pgchaos_server_writes"]);
const READS: &[&str] = &["pgchaos_server_has_read", "pgchaos_server_reads"];
const READS_MIDWAY: Point = ("be_tls_read", READS);
const OPENS: Point = ("be_tls_open_server", &["pgchaos_server_opens"]);
const AGENT: [Point; 5] = [
    ("BIO_write", &["pgchaos_agent_encrypts"]),
    ("SSL_read", &[HAS_READ, "pgchaos_agent_reads"]),
    ("SSL_read_ex", &[HAS_READ, "pgchaos_agent_reads_ex"]),
    ("SSL_write", AGENT_WRITES),
    ("SSL_write_ex", AGENT_WRITES),
];
const HAS_READ: &str = "pgchaos_agent_has_read";
const AGENT_WRITES: &[&str] = &["pgchaos_agent_has_written", "pgchaos_agent_writes"];

/// A scan of this host's servers is too slow to repeat for each connection to another host. A
/// server that has uprobes claims its own connections, and needs no scan.
const SCAN_LASTS: Duration = Duration::from_secs(1);

/// The latest scan of this host's Postgres servers, and its time.
#[derive(Default)]
pub struct LocalServers(Option<(Duration, Servers)>);

impl LocalServers {
    pub fn scanned_since(&mut self, since: Duration) -> &mut Servers {
        self.0.take_if(|(taken, _)| *taken < since);
        &mut self.0.get_or_insert_with(|| (now(), Servers::find())).1
    }

    fn backend(&mut self, route: Route, since: Duration) -> Option<u32> {
        (self.scanned_since(since)).backend_despite_nat(route.client, route.server)
    }

    /// Whether the connection sits outside a transaction; `None` unless its backend is on this host.
    pub fn says_idle(&mut self, route: Route, since: Duration) -> Option<bool> {
        is_idle_outside_transaction(self.backend(route, since)?)
    }
}

pub struct Uprobes {
    pub servers: LocalServers,
    choice: Probes,
    /// The files that have been searched, with the functions that got uprobes.
    probed: HashMap<Probed, Vec<&'static str>>,
    /// Those that have uprobes, to know them again under another mount.
    files: Vec<(Probed, File)>,
    has_probed_server: bool,
    probed_pids: maps::HashMap<MapData, u32, u8>,
}

impl Uprobes {
    pub fn new(choice: Probes, programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            servers: LocalServers::default(),
            choice,
            probed: HashMap::new(),
            files: Vec::new(),
            has_probed_server: false,
            probed_pids: programs.take_map("PROBED_PIDS")?,
        })
    }

    /// For a connection whose handshake the kernel has held since `at`.
    pub fn oldest_usable_scan(&self, at: Duration) -> Duration {
        match self.servers.0.is_some() && !self.has_probed_server {
            true => at.saturating_sub(SCAN_LASTS),
            false => at,
        }
    }

    /// To the connection's server if it can, or else to its agent.
    pub fn attach(
        &mut self,
        connection: &Tracked,
        since: Duration,
        programs: &mut Programs,
        stopped: &mut StoppedBackends,
    ) -> Result<UprobeSite> {
        anyhow::ensure!(
            Process::sees_the_hosts_pids(),
            "pgchaos is in a PID namespace of its own"
        );
        if self.choice == Probes::Auto
            && let Some(backend) = self.servers.backend(connection.route, since)
            && let program = program_of(backend)
            && let Some(file) = file_id(&program)
        {
            stopped.journal_server_of(backend)?;
            let is_midway = !connection.reports_close;
            let points = if is_midway { &SERVER_MIDWAY } else { &SERVER };
            let functions = self.attach_to(programs, file, &program, points)?;
            if functions.len() == points.len() {
                if is_midway && !functions.contains(&READS_MIDWAY.0) {
                    self.attach_to(programs, file, &program, &[READS_MIDWAY])?;
                }
                self.has_probed_server = true;
                return Ok(UprobeSite::SERVER);
            }
        }
        let mut functions = Vec::new();
        for (file, path) in mapped_code(connection.pid) {
            functions.extend(self.attach_to(programs, file, &path, &AGENT)?);
        }
        if !functions.contains(&"BIO_write")
            || !functions.iter().any(|name| name.starts_with("SSL_write"))
        {
            return Ok(UprobeSite::NONE);
        }
        self.probed_pids.insert(connection.pid, 1, 0)?;
        Ok(UprobeSite::AGENT)
    }

    /// Attaches to those of `points` that the file has, once, and gives their names.
    fn attach_to(
        &mut self,
        programs: &mut Programs,
        file: FileId,
        path: &Path,
        points: &[Point],
    ) -> Result<Vec<&'static str>> {
        let key = (file, points[0].0);
        if let Some(functions) = self.probed.get(&key) {
            return Ok(functions.clone());
        }
        require_safe_return_probes()?;
        let names: Vec<_> = points.iter().map(|&(function, _)| function).collect();
        let offsets = function_offsets(path, &names);
        let functions: Vec<_> = offsets.keys().copied().collect();
        if functions.is_empty() {
            self.probed.insert(key, Vec::new());
            return Ok(functions);
        }
        let opened = File::open(path)?;
        for (earlier, other) in self.files.iter().filter(|(it, _)| it.1 == key.1) {
            if is_same_file(&opened, other)? {
                let functions = self.probed[earlier].clone();
                self.probed.insert(key, functions.clone());
                return Ok(functions);
            }
        }
        // Should this fail halfway, a second try must not attach anything twice.
        self.probed.insert(key, Vec::new());
        self.files.push((key, opened));
        for (function, names) in points {
            if let Some(&offset) = offsets.get(function) {
                (names.iter()).try_for_each(|name| programs.attach_uprobe(name, path, offset))?;
            }
        }
        self.probed.insert(key, functions.clone());
        Ok(functions)
    }
}
