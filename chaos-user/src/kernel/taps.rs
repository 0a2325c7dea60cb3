//! Decides who reads a TLS connection's plaintext, and attaches the probes for it.
//!
//! The kernel holds a handshake until this is done, so probes cost nothing until TLS shows up,
//! and still miss no statement.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Connection, UprobeSite};

use super::injector::Injector;
use super::leftover::{Leftover, StrikeOff};
use super::maps::Plain;
use super::notice::Notice;
use super::now;
use super::pauses::program_of;
use super::return_probes::require_safe_return_probes;
use super::same_file::is_same_file;
use super::tracked::Tracked;
use crate::experiment::Probes;
use crate::faults::{needs_plaintext, stops_backends};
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
    (
        "SSL_read",
        &["pgchaos_agent_has_read", "pgchaos_agent_reads"],
    ),
    (
        "SSL_read_ex",
        &["pgchaos_agent_has_read", "pgchaos_agent_reads_ex"],
    ),
    (
        "SSL_write",
        &["pgchaos_agent_has_written", "pgchaos_agent_writes"],
    ),
    (
        "SSL_write_ex",
        &["pgchaos_agent_has_written", "pgchaos_agent_writes"],
    ),
];

/// A look at this host's servers is too slow to repeat for each connection to another host. A
/// server that has probes claims its own connections, and needs none.
const LOOK_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Taps {
    pub choice: Probes,
    /// The files that have been looked into, with the functions that got probes.
    probed: HashMap<Probed, Vec<&'static str>>,
    /// Those that have probes, to know them again under another mount.
    files: Vec<(Probed, File)>,
    servers: Option<(Duration, Servers)>,
    has_probed_server: bool,
    pub are_full: bool,
    /// By the postmaster whose backends may be stopped.
    promises: HashMap<u32, StrikeOff>,
}

impl Taps {
    /// A look at this host's servers that was taken at `since` or later.
    fn servers(&mut self, since: Duration) -> &mut Servers {
        self.servers.take_if(|(taken, _)| *taken < since);
        &mut self
            .servers
            .get_or_insert_with(|| (now(), Servers::find()))
            .1
    }

    /// Whether the connection sits outside a transaction; `None` unless its backend is on this host.
    pub fn server_says_idle(&mut self, route: Route, since: Duration) -> Option<bool> {
        is_idle_outside_transaction(
            self.servers(since)
                .backend_despite_nat(route.client, route.server)?,
        )
    }

    /// No backend is stopped any more, and none can be.
    pub fn discharge(&mut self) {
        self.promises
            .drain()
            .for_each(|(_, strike_off)| strike_off());
    }
}

impl Injector {
    /// For a connection whose handshake is held, since `at`.
    pub(super) fn site(&mut self, cookie: u64, at: Duration) {
        let Some(connection) = self.tracked.get(&cookie).cloned() else {
            return;
        };
        let is_remote = self.taps.servers.is_some() && !self.taps.has_probed_server;
        let since = if is_remote {
            at.saturating_sub(LOOK_LASTS)
        } else {
            at
        };
        let site = self.choose_tap(&connection, since);
        if self.maps.taps.insert(cookie, Plain(site), 0).is_err() {
            self.left_alone.insert(cookie);
            // The kernel would wait for that word, and hold the handshake, for the whole run.
            (self.taps.are_full, self.switch.attended_until) = (true, 0);
            let _else_the_promise_runs_out = self.write_switch();
        }
    }

    /// For a connection that was open already, and may stay silent until a fault is due.
    pub(super) fn examine_encryption(
        &mut self,
        connection: &Tracked,
        entry: &mut Connection,
        since: Duration,
    ) {
        let route = connection.route;
        let uses_tls = self
            .taps
            .servers(since)
            .uses_tls(route.client, route.server);
        if uses_tls == Some(true) {
            entry.tls.encrypted = 1;
            self.note_encrypted(connection.service);
        } else if uses_tls.is_none() && self.faults_on(connection.service).any(needs_plaintext) {
            self.notices.push(Notice::Note("some connections were open before the run, and are taken for plaintext until they send something".into()));
        }
        if self.has_framing && uses_tls != Some(false) {
            entry.tls.site = self.choose_tap(connection, since);
        }
    }

    fn choose_tap(&mut self, connection: &Tracked, since: Duration) -> UprobeSite {
        self.attach_probes(connection, since)
            .unwrap_or_else(|error| {
                self.notices.push(Notice::Note(format!(
                    "cannot attach probes to read TLS: {error:#}"
                )));
                UprobeSite::NONE
            })
    }

    fn attach_probes(&mut self, connection: &Tracked, since: Duration) -> Result<UprobeSite> {
        anyhow::ensure!(
            Process::sees_the_hosts_pids(),
            "pgchaos is in a PID namespace of its own"
        );
        let route = connection.route;
        if self.taps.choice == Probes::Auto
            && let Some(backend) = self
                .taps
                .servers(since)
                .backend_despite_nat(route.client, route.server)
            && self.probe_server(backend, !connection.reports_close)?
        {
            return Ok(UprobeSite::SERVER);
        }
        let mut functions = Vec::new();
        for (file, path) in mapped_code(connection.pid) {
            functions.extend(self.probe(file, &path, &AGENT)?);
        }
        if !functions.contains(&"BIO_write")
            || !functions.iter().any(|name| name.starts_with("SSL_write"))
        {
            return Ok(UprobeSite::NONE);
        }
        self.maps.tapped.insert(connection.pid, 1, 0)?;
        self.note_agent_tap();
        Ok(UprobeSite::AGENT)
    }

    /// Journals that this backend, or any other of its server, may have to be resumed.
    pub(super) fn promise_to_resume(&mut self, backend: u32) -> Result<()> {
        if self.faults.iter().any(stops_backends)
            && let Some(postmaster) = Process::try_get(backend)?.map(|backend| backend.parent)
            && let Entry::Vacant(promise) = self.taps.promises.entry(postmaster)
            && let Some(program) = file_id(&program_of(backend))
        {
            promise.insert(self.ledger.record(&Leftover::StoppedBackends {
                program,
                postmaster: Some(postmaster),
                owner: Some(std::process::id()),
            })?);
        }
        Ok(())
    }

    fn probe_server(&mut self, backend: u32, is_midway: bool) -> Result<bool> {
        let program = &program_of(backend);
        let Some(file) = file_id(program) else {
            return Ok(false);
        };
        self.promise_to_resume(backend)?;
        let points = if is_midway { &SERVER_MIDWAY } else { &SERVER };
        let functions = self.probe(file, program, points)?;
        let is_complete = functions.len() == points.len();
        if is_complete && is_midway && !functions.contains(&READS_MIDWAY.0) {
            self.probe(file, program, &[READS_MIDWAY])?;
        }
        self.taps.has_probed_server |= is_complete;
        Ok(is_complete)
    }

    /// Attaches to those of `points` that the file has, once, and gives their names.
    fn probe(&mut self, file: FileId, path: &Path, points: &[Point]) -> Result<Vec<&'static str>> {
        let key = (file, points[0].0);
        if let Some(functions) = self.taps.probed.get(&key) {
            return Ok(functions.clone());
        }
        require_safe_return_probes()?;
        let names: Vec<_> = points.iter().map(|&(function, _)| function).collect();
        let offsets = function_offsets(path, &names);
        let functions: Vec<_> = offsets.keys().copied().collect();
        if functions.is_empty() {
            self.taps.probed.insert(key, Vec::new());
            return Ok(functions);
        }
        let opened = File::open(path)?;
        for (earlier, other) in self.taps.files.iter().filter(|(it, _)| it.1 == key.1) {
            if is_same_file(&opened, other)? {
                let functions = self.taps.probed[earlier].clone();
                self.taps.probed.insert(key, functions.clone());
                return Ok(functions);
            }
        }
        // Should this fail halfway, a second try must not attach anything twice.
        self.taps.probed.insert(key, Vec::new());
        self.taps.files.push((key, opened));
        for (function, programs) in points {
            for (&offset, program) in offsets
                .get(function)
                .into_iter()
                .flat_map(|offset| programs.iter().map(move |program| (offset, program)))
            {
                self.programs.probe(program, path, offset)?;
            }
        }
        self.taps.probed.insert(key, functions.clone());
        Ok(functions)
    }
}
