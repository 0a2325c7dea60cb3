//! Attaches the probes for Unix sockets to a server's program.
//!
//! One runs as each backend starts. The others would cost every statement of every client a trap, so
//! they wait until the target is seen on the socket.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use chaos_ebpf::Control;

use crate::kernel::probed_files::path_of;
use crate::kernel::programs::Programs;
use crate::kernel::same_file::is_same_file;
use crate::kernel::stopped_backends::program_of;
use crate::kernel::uretprobes::require_safe_return_probes;
use crate::target::Process;
use crate::target::symbols::function_offsets;

/// How the names of the programs start.
pub const PROGRAMS: &str = "pgchaos_unix_";

/// A function and a program for it. That for a return comes first, so that no call is half seen.
type Point = (&'static str, &'static str);

const OPENING: &[Point] = &[("pq_init", "pgchaos_unix_opens")];
const TRAFFIC: &[Point] = &[
    ("proc_exit", "pgchaos_unix_exits"),
    ("secure_write", "pgchaos_unix_writes"),
    ("secure_read", "pgchaos_unix_has_read"),
    ("secure_read", "pgchaos_unix_reads"),
];
/// A backend that is waiting in `secure_read` would return from it unseen. This function never
/// blocks, but is called twice for most requests.
const MIDWAY: &[Point] = &[
    ("secure_raw_read", "pgchaos_unix_has_read"),
    ("secure_raw_read", "pgchaos_unix_reads"),
];
const LEVELS: [&[Point]; 3] = [OPENING, TRAFFIC, MIDWAY];

#[derive(Default)]
pub struct Probes {
    servers: Vec<ServerProgram>,
    /// How many of [`LEVELS`] beyond the first each is to have.
    extra_levels: usize,
}

struct ServerProgram {
    file: File,
    /// By level: each program with its offset.
    points: Vec<Vec<(&'static str, u64)>>,
    attached: usize,
}

impl Probes {
    /// `pid` is any process of the server.
    pub fn watch(&mut self, pid: u32, programs: &mut Programs) -> Result<()> {
        ensure!(
            Process::sees_the_hosts_pids(),
            "pgchaos is in a PID namespace of its own"
        );
        let file = File::open(program_of(pid)).context("cannot read the server's program")?;
        for known in &self.servers {
            if is_same_file(&file, &known.file)? {
                return Ok(());
            }
        }
        let mut server = ServerProgram::search(file)?;
        let attached = server.attach(1 + self.extra_levels, programs);
        self.servers
            .extend((server.attached != 0).then_some(server));
        attached
    }

    /// `is_midway` for the sake of backends that have started already.
    pub fn read_all(&mut self, is_midway: bool, programs: &mut Programs) -> Result<()> {
        require_safe_return_probes()?;
        programs.uprobes.require(PROGRAMS)?;
        self.extra_levels = self.extra_levels.max(1 + usize::from(is_midway));
        (self.servers.iter_mut()).try_for_each(|it| it.attach(1 + self.extra_levels, programs))
    }
}

impl ServerProgram {
    fn search(file: File) -> Result<Self> {
        let names = Vec::from_iter(LEVELS.concat().into_iter().map(|(function, _)| function));
        let offsets = function_offsets(&path_of(&file), &names);
        let locate = |&(function, program): &Point| {
            let lacking = || format!("the server's program does not export {function}");
            Ok((program, *offsets.get(function).with_context(lacking)?))
        };
        let points = LEVELS.iter().map(|it| it.iter().map(locate).collect());
        Ok(Self {
            points: points.collect::<Result<_>>()?,
            file,
            attached: 0,
        })
    }

    fn attach(&mut self, levels: usize, programs: &mut Programs) -> Result<()> {
        let path = path_of(&self.file);
        for level in self.attached..levels {
            // Should this fail halfway, a second try must not attach anything twice.
            self.attached = level + 1;
            (self.points[level].iter())
                .try_for_each(|&(name, offset)| programs.uprobes.attach(name, &path, offset))?;
        }
        Ok(())
    }
}

/// Does what a control segment does for a connection over TCP. Its events are in the ring on return.
pub fn send_control(programs: &mut Programs, cookie: u64, control: Control) -> Result<()> {
    (programs.uprobes).run("pgchaos_unix_control", [cookie, control.encode().into()])
}
