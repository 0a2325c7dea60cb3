//! The programs that attach to functions, each verified when it is first needed.
//!
//! Most runs need none, and the verifier can take longer over them than the lease lasts. So it
//! works on other threads, while the run's loop goes on.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use aya::Ebpf;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeScope};
use aya::programs::{Program, RawTracePoint, RawTracePointRunOptions, SockOps, TestRun, UProbe};

use super::maps::descriptor_of;
use super::programs::{log_verified, verify};
use super::requirements::explain;
use super::uprobe_multi;

/// It detaches when it is dropped.
pub type Link = Box<dyn Send>;

/// A program that the verifier has accepted, or why it did not.
type Verified = Result<Loaded, String>;

enum Loaded {
    Multi(uprobe_multi::Program),
    ByAya(Box<Program>),
}

pub struct UprobePrograms {
    links: Vec<(PathBuf, Link)>,
    multi: Option<Arc<uprobe_multi::Loader>>,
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
        let maps = (ebpf.maps()).map(|(name, map)| Ok((name.into(), descriptor_of(map)?)));
        let maps = maps.collect::<Result<_>>()?;
        let btf = (loaded.info()?.btf_id()).filter(|_| uprobe_multi::is_supported());
        let mut taken = Self {
            links: Vec::new(),
            multi: btf.map(|id| Arc::new(uprobe_multi::Loader::new(maps, id))),
            unverified: BTreeMap::new(),
            verifying: BTreeMap::new(),
            verified: BTreeMap::new(),
        };
        let uprobes = ebpf.programs_mut().filter(|it| is_uprobe(it.1));
        for ((name, place), stand_in) in uprobes.zip(stand_ins) {
            let program = std::mem::replace(place, Program::SockOps(stand_in));
            taken.unverified.insert(name.into(), program);
        }
        Ok(taken)
    }

    /// Starts the verifier on the programs whose names start so. True once it has ended.
    pub fn prepare(&mut self, prefix: &str) -> bool {
        let wanted = (self.unverified).extract_if(.., |name, _| name.starts_with(prefix));
        for (name, program) in wanted {
            let (key, multi) = (name.clone(), self.multi.clone());
            let work = move || load(&name, program, multi.as_deref());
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
        let link: Link = match self.program(name)? {
            Loaded::Multi(program) => Box::new(program.attach(file, offset)?),
            Loaded::ByAya(program) => {
                let program: &mut UProbe = program.as_mut().try_into()?;
                let place = UProbeAttachLocation::from(offset);
                let link = program.attach(place, file, UProbeScope::AllProcesses)?;
                Box::new(program.take_link(link)?)
            }
        };
        self.links.push((file.into(), link));
        Ok(())
    }

    /// Runs a program that is attached to nothing, on this thread. It blocks as [`Self::attach`] does.
    pub fn run(&mut self, name: &str, arguments: [u64; 2]) -> Result<()> {
        let Loaded::ByAya(program) = self.program(name)? else {
            anyhow::bail!("{name} runs only when it is attached");
        };
        let program: &mut RawTracePoint = program.as_mut().try_into()?;
        let mut options = RawTracePointRunOptions::new();
        options.args[..arguments.len()].copy_from_slice(&arguments);
        let ran = program.test_run(options).map(drop);
        ran.with_context(|| format!("cannot run {name}"))
    }

    fn program(&mut self, name: &str) -> Result<&mut Loaded> {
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

    /// Those that were attached through this path.
    pub fn take_links(&mut self, file: &Path) -> Vec<Link> {
        let links = self.links.extract_if(.., |(path, _)| path == file);
        links.map(|(_, link)| link).collect()
    }
}

fn load(name: &str, mut program: Program, multi: Option<&uprobe_multi::Loader>) -> Verified {
    let multi = multi.filter(|_| matches!(program, Program::UProbe(_)));
    match multi.map(|it| it.load(name)) {
        Some(Ok(program)) => {
            log_verified(name, program.verified_instruction_count());
            return Ok(Loaded::Multi(program));
        }
        // aya then fails too, and has the verifier's reason.
        Some(Err(error)) => tracing::debug!("cannot load {name} for a multi link: {error:#}"),
        None => {}
    }
    match verify(name, &mut program) {
        Ok(()) => Ok(Loaded::ByAya(Box::new(program))),
        Err(error) => Err(explain(error).to_string()),
    }
}

/// Or one that user space runs beside them.
pub(super) fn is_uprobe(program: &Program) -> bool {
    matches!(program, Program::UProbe(_) | Program::RawTracePoint(_))
}
