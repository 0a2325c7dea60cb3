//! Decides where a TLS connection's plaintext is read, and attaches the uprobes for it.
//!
//! The kernel holds a handshake until this is done, so uprobes cost nothing until TLS shows up,
//! and still miss no statement.

use std::collections::HashMap;
use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use aya::maps::{self, MapData};
use chaos_ebpf::{Event, MAX_TLS_READERS, UprobeSite};
use itertools::Itertools;

use super::notice::Notice;
use super::now;
use super::probed_files::{ATTACHING_A_CALL, ProbedFiles};
use super::programs::Programs;
use super::stopped_backends::{StoppedBackends, program_of};
use super::tls_libraries::{Contents, Point, TlsLibrary};
use super::tracked::Tracked;
use crate::experiment::Probes;
use crate::target::symbols::mapped_code;
use crate::target::{Process, Route, Servers, is_idle_outside_transaction};

const SERVER: [Point; 3] = [WRITES, ("secure_read", READS), OPENS];
/// A backend that is waiting in `secure_read` would return from it unseen. This function never
/// blocks, but is called twice for most requests, and each call costs two traps.
const SERVER_MIDWAY: [Point; 3] = [WRITES, READS_MIDWAY, OPENS];
const WRITES: Point = ("secure_write", &["pgchaos_server_writes"]);
const READS: &[&str] = &["pgchaos_server_has_read", "pgchaos_server_reads"];
const READS_MIDWAY: Point = ("be_tls_read", READS);
const OPENS: Point = ("be_tls_open_server", &["pgchaos_server_opens"]);

/// Between two looks at whether the search and the verifier have ended.
const WAITING_POLL: Duration = Duration::from_millis(2);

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
    pub files: ProbedFiles,
    /// The segments of handshakes whose uprobes are not ready.
    pub waiting: Vec<(Event, Vec<u8>)>,
    pub choice: Probes,
    has_probed_server: bool,
    probed_pids: maps::HashMap<MapData, u32, u8>,
    /// What to say if a process's connection goes unread. By then the process may have gone.
    reasons: HashMap<u32, String>,
}

impl Uprobes {
    pub fn new(choice: Probes, programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            servers: LocalServers::default(),
            files: ProbedFiles::default(),
            waiting: Vec::new(),
            choice,
            has_probed_server: false,
            probed_pids: programs.take_map("PROBED_PIDS")?,
            reasons: HashMap::new(),
        })
    }

    pub fn next_due(&self) -> Option<Duration> {
        (!self.waiting.is_empty()).then(|| now() + WAITING_POLL)
    }

    /// A program cannot be written while it runs, but a library can.
    pub fn release_overwritten(&mut self, programs: &mut Programs) -> Option<Notice> {
        let released = self.files.release_overwritten(&mut programs.uprobes);
        let pids = self.reasons.keys().take_while(|_| !released.is_empty());
        let mut mapped = pids.flat_map(|&pid| mapped_code(pid));
        let (_, path) = mapped.find(|((_, inode), _)| released.contains(inode))?;
        Some(Notice::Doubt(format!(
            "{} was opened for writing while an agent used it, so its probes came off, and triggers may have missed a match. Run it again",
            path.read_link().unwrap_or(path).display()
        )))
    }

    pub fn why_unread(&self, pid: u32) -> Option<&str> {
        self.reasons.get(&pid).map(String::as_str)
    }

    /// For a connection whose handshake the kernel has held since `at`.
    pub fn oldest_usable_scan(&self, at: Duration) -> Duration {
        match self.servers.0.is_some() && !self.has_probed_server {
            true => at.saturating_sub(SCAN_LASTS),
            false => at,
        }
    }

    /// To the connection's server if it can, or else to its agent. [`UprobeSite::UNDECIDED`] means
    /// that there is more to do, and that this must be called again.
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
            && let Ok(file) = File::open(program_of(backend))
        {
            stopped.journal_server_of(backend)?;
            let site = self.attach_to_server(file, !connection.reports_close, programs)?;
            if site != UprobeSite::NONE {
                return Ok(site);
            }
        }
        self.attach_to_agent(connection.pid, programs)
    }

    fn attach_to_server(
        &mut self,
        file: File,
        is_midway: bool,
        programs: &mut Programs,
    ) -> Result<UprobeSite> {
        let mut attach = |points: &'static [Point]| {
            let search = move |file: &File| Contents::of_server(file, points);
            (self.files).attach(
                file.try_clone()?,
                points[0].0,
                search,
                &mut programs.uprobes,
            )
        };
        let Some(contents) = attach(if is_midway { &SERVER_MIDWAY } else { &SERVER })? else {
            return Ok(UprobeSite::UNDECIDED);
        };
        if contents.uprobes.iter().unique_by(|it| it.function).count() != SERVER.len() {
            return Ok(UprobeSite::NONE);
        }
        if is_midway && !contents.has(READS_MIDWAY.0) && attach(&[READS_MIDWAY])?.is_none() {
            return Ok(UprobeSite::UNDECIDED);
        }
        self.has_probed_server = true;
        Ok(UprobeSite::SERVER)
    }

    fn attach_to_agent(&mut self, pid: u32, programs: &mut Programs) -> Result<UprobeSite> {
        let (mut all, mut is_waiting) = (Contents::default(), false);
        let (until, done) = (now() + ATTACHING_A_CALL, self.files.files_done());
        for path in mapped_code(pid).into_values() {
            // Only once a file is done, or a slow host would never get further.
            if now() >= until && self.files.files_done() > done {
                return Ok(UprobeSite::UNDECIDED);
            }
            // The process may have ended.
            let (Ok(file), Ok(target)) = (File::open(&path), path.read_link()) else {
                continue;
            };
            let name = target.file_name().unwrap_or_default().to_string_lossy();
            if name == "libjvm.so" {
                all.obstacles.push("it runs on Java, whose TLS is compiled as it runs, and so has no file to probe".into());
            }
            let attached =
                (self.files).attach(file, "agent", Contents::of_agent, &mut programs.uprobes);
            let Some(contents) = attached? else {
                is_waiting = true;
                continue;
            };
            all.uprobes.extend(contents.uprobes);
            (all.obstacles).extend(contents.obstacles.iter().map(|it| format!("`{name}` {it}")));
        }
        if is_waiting {
            return Ok(UprobeSite::UNDECIDED);
        }
        if self.reasons.len() >= MAX_TLS_READERS as usize {
            self.reasons.clear();
        }
        self.reasons.insert(pid, reason(&all));
        if all.readable().is_empty() {
            return Ok(UprobeSite::NONE);
        }
        self.probed_pids.insert(pid, 1, 0)?;
        Ok(UprobeSite::AGENT)
    }
}

/// Why a connection would go unread, of a process whose files hold this.
fn reason(contents: &Contents) -> String {
    let mut probed = contents.readable().into_iter().map(TlsLibrary::name);
    match (contents.obstacles.first(), probed.join(" and ")) {
        (Some(obstacle), _) => obstacle.clone(),
        (None, probed) if probed.is_empty() => {
            "pgchaos found no OpenSSL, Go's crypto/tls or rustls among its symbols".into()
        }
        (None, probed) => format!(
            "the probes on {probed} read none of its records, so it uses another library, or a version or a cipher that they do not know"
        ),
    }
}
