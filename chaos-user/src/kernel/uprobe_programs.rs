//! The programs that attach to functions, each verified when it is first needed.
//!
//! Most runs need none, and the verifier can take longer over them than the lease lasts. So it
//! works on other threads, while the run's loop goes on.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use aya::Ebpf;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeLink, UProbeScope};
use aya::programs::{Program, RawTracePoint, RawTracePointRunOptions, SockOps, TestRun, UProbe};

use super::programs::verify;
use super::requirements::explain;

/// A program that the verifier has accepted, or why it did not.
type Verified = Result<Program, String>;

pub struct UprobePrograms {
    links: Vec<(PathBuf, UProbeLink)>,
    unverified: BTreeMap<String, Program>,
    verifying: BTreeMap<String, JoinHandle<Verified>>,
    verified: BTreeMap<String, Verified>,
}

impl UprobePrograms {
    /// aya does not give up a program, so each is swapped for a handle on one that is loaded.
    pub fn take_from(ebpf: &mut Ebpf, loaded: &str) -> Result<Self> {
        let loaded = ebpf.program(loaded).context("the object lacks a program")?;
        let stand_ins = (ebpf.programs().filter(|it| is_uprobe(it.1)))
            .map(|_| Ok(SockOps::from_program_info(loaded.info()?, "".into())?))
            .collect::<Result<Vec<_>>>()?;
        let mut taken = Self {
            links: Vec::new(),
            unverified: BTreeMap::new(),
            verifying: BTreeMap::new(),
            verified: BTreeMap::new(),
        };
        let uprobes = ebpf.programs_mut().filter(|it| is_uprobe(it.1));
        for ((name, place), stand_in) in uprobes.zip(stand_ins) {
            let program = std::mem::replace(place, Program::SockOps(stand_in));
            if program.fd().is_ok() {
                taken.verified.insert(name.into(), Ok(program));
            } else {
                taken.unverified.insert(name.into(), program);
            }
        }
        Ok(taken)
    }

    /// Starts the verifier on the programs whose names start so. True once it has ended.
    pub fn prepare(&mut self, prefix: &str) -> bool {
        let wanted = (self.unverified).extract_if(.., |name, _| name.starts_with(prefix));
        for (name, mut program) in wanted {
            let key = name.clone();
            let work = move || match verify(&name, &mut program) {
                Ok(()) => Ok(program),
                Err(error) => Err(explain(error).to_string()),
            };
            self.verifying.insert(key, thread::spawn(work));
        }
        (self.verifying.iter()).all(|(name, it)| !name.starts_with(prefix) || it.is_finished())
    }

    pub fn is_verifying(&self) -> bool {
        self.verifying.values().any(|it| !it.is_finished())
    }

    /// Blocks until the verifier has judged the programs whose names start so.
    pub fn require(&mut self, prefix: &str) -> Result<()> {
        self.prepare(prefix);
        self.wait_for(prefix);
        let mut named = (self.verified.iter()).filter(|(name, _)| name.starts_with(prefix));
        let refusal = named.find_map(|(_, it)| it.as_ref().err());
        refusal.map_or(Ok(()), |it| Err(anyhow!("{it}")))
    }

    /// Blocks until the verifier has judged those of them on which it has been started.
    pub fn wait_for(&mut self, prefix: &str) {
        for (name, thread) in (self.verifying).extract_if(.., |name, _| name.starts_with(prefix)) {
            let verified = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
            self.verified.insert(name, verified);
        }
    }

    /// Has the program run in every process that reaches `offset` of the file. It blocks unless
    /// [`Self::prepare`] has said true.
    pub fn attach(&mut self, name: &str, file: &Path, offset: u64) -> Result<()> {
        let program: &mut UProbe = self.program(name)?.try_into()?;
        let place = UProbeAttachLocation::from(offset);
        let link = program.attach(place, file, UProbeScope::AllProcesses)?;
        let link = program.take_link(link)?;
        self.links.push((file.into(), link));
        Ok(())
    }

    /// Runs a program that is attached to nothing, on this thread. It blocks as [`Self::attach`] does.
    pub fn run(&mut self, name: &str, arguments: [u64; 2]) -> Result<()> {
        let program: &mut RawTracePoint = self.program(name)?.try_into()?;
        let mut options = RawTracePointRunOptions::new();
        options.args[..arguments.len()].copy_from_slice(&arguments);
        let ran = program.test_run(options).map(drop);
        ran.with_context(|| format!("cannot run {name}"))
    }

    fn program(&mut self, name: &str) -> Result<&mut Program> {
        self.require(name)?;
        let program = self.verified.get_mut(name).and_then(|it| it.as_mut().ok());
        program.with_context(|| format!("the object has no program {name}"))
    }

    /// The kernel waits out a grace period for each link, and one wait can serve them all.
    pub fn detach(&mut self) {
        thread::scope(|scope| {
            for link in self.links.drain(..) {
                // With no thread to be had, the link is dropped here.
                let _either_way = thread::Builder::new().spawn_scoped(scope, move || drop(link));
            }
        });
    }

    /// Those that were attached through this path. Each detaches when it is dropped.
    pub fn take_links(&mut self, file: &Path) -> Vec<UProbeLink> {
        let links = self.links.extract_if(.., |(path, _)| path == file);
        links.map(|(_, link)| link).collect()
    }
}

/// Or one that user space runs beside them.
fn is_uprobe(program: &Program) -> bool {
    matches!(program, Program::UProbe(_) | Program::RawTracePoint(_))
}
