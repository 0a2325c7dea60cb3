//! Loads the programs and attaches them to cgroups.
//!
//! Every attachment is a link that a file descriptor owns, and nothing is pinned: so however
//! pgchaos ends, the kernel detaches them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::rc::Rc;

use anyhow::{Context, Result};
use aya::maps::{Map, MapData, MapError, RingBuf};
use aya::programs::{
    CgroupAttachMode, CgroupSkb, CgroupSkbAttachType, CgroupSock, CgroupSockAddr, Program, SockOps,
};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use chaos_ebpf::{MAX_CONNECTIONS, PIECE_RING_BYTES, Settings};

use super::maps::descriptor_of;
use super::requirements::explain;
use super::uprobe_programs::{UprobePrograms, is_uprobe};
use crate::target::{Cgroup, joined};

/// Room for the full windows of a few connections. TCP sends again what does not fit.
const SEGMENT_RING_BYTES: u32 = 1 << 25;

/// For the segments of TLS handshakes, and those that end a message before an `error`.
const HANDSHAKE_RING_BYTES: u32 = 1 << 21;

const TRANSCRIPT_RING_BYTES: u32 = 1 << 23;

/// Large, and of no use without a trigger that reads the protocol.
const FRAMING_MAPS: [&str; 18] = [
    "WIRE_SLOTS",
    "WIRE_SESSIONS",
    "WIRE_STATES",
    "WIRE_NAMES",
    "WIRE_OTHER_NAMES",
    "WIRE_PREPARED",
    "WIRE_SPILLED",
    "WIRE_NAMED_TEXTS",
    "WIRE_OTHER_TEXTS",
    "UPROBE_SITES",
    "ISN_KEYS",
    "PROBED_PIDS",
    "RECORDS",
    "BACKENDS",
    "WRITES",
    "READS",
    "CHANNELS",
    "WIRE_BLANK",
];

/// How the names of the programs start that capture calls.
pub const CAPTURE: &str = "pgchaos_calls_";

/// The sizes of their maps, which are tiny in any other run.
const CAPTURE_MAPS: [(&str, u32); 6] = [
    ("PIECES", PIECE_RING_BYTES),
    ("CALLERS", MAX_CONNECTIONS),
    ("HELLOS", 1 << 12),
    ("SEARCHED_PIDS", 1 << 12),
    ("CALL_WRITERS", 1 << 13),
    ("CALL_WRITES", 1 << 13),
];

/// Links go beside any other programs on the cgroup. They take no flags, which aya calls this.
const AS_LINK: CgroupAttachMode = CgroupAttachMode::Single;

/// Its mapping stays with the programs between two runs, since to make it touches every page.
pub type Ring = Rc<RefCell<RingBuf<MapData>>>;

pub struct Programs {
    links: BTreeMap<Cgroup, Vec<Box<dyn Send>>>,
    pub uprobes: UprobePrograms,
    rings: BTreeMap<&'static str, Ring>,
    log: EbpfLogger<&'static dyn log::Log>,
    /// These two are what it was loaded for.
    settings: Box<Settings>,
    diverts: bool,
    ebpf: Ebpf,
}

impl Programs {
    pub fn load(settings: &Settings, diverts: bool) -> Result<Self> {
        Self::load_unexplained(settings, diverts).map_err(explain)
    }

    fn load_unexplained(settings: &Settings, diverts: bool) -> Result<Self> {
        let mut loader = EbpfLoader::new();
        loader
            .btf(None)
            .override_global("SETTINGS", bytemuck::bytes_of(settings), true);
        if diverts {
            loader.map_max_entries("SEGMENTS", SEGMENT_RING_BYTES);
        } else if settings.framing != 0 || settings.error_rules != 0 {
            loader.map_max_entries("SEGMENTS", HANDSHAKE_RING_BYTES);
        }
        if settings.may_transcribe != 0 {
            loader.map_max_entries("TRANSCRIPT", TRANSCRIPT_RING_BYTES);
        }
        if settings.framing == 0 {
            for name in FRAMING_MAPS {
                loader.map_max_entries(name, 1);
            }
        }
        let captures = settings.capture.is_on != 0;
        for (name, size) in CAPTURE_MAPS.into_iter().filter(|_| captures) {
            loader.map_max_entries(name, size);
        }
        let mut ebpf = loader.load(chaos_ebpf::OBJECT)?;
        // The verifier takes most of the time to arm, and checks programs side by side.
        std::thread::scope(|scope| {
            let wanted = ebpf.programs_mut().filter(|(name, program)| {
                !is_uprobe(program) && (captures || !name.starts_with(CAPTURE))
            });
            let loading = wanted.map(|(name, program)| scope.spawn(move || verify(name, program)));
            Vec::from_iter(loading).into_iter().try_for_each(joined)
        })?;
        Ok(Self {
            links: BTreeMap::new(),
            // Before the logger takes its map.
            uprobes: UprobePrograms::take_from(&mut ebpf, "pgchaos_state")?,
            log: EbpfLogger::init(&mut ebpf)?,
            rings: BTreeMap::new(),
            settings: Box::new(*settings),
            diverts,
            ebpf,
        })
    }

    /// Makes sure that the programs see the sockets born in `cgroup`; true if they did not yet.
    pub fn cover(&mut self, cgroup: &Cgroup) -> Result<bool> {
        self.links
            .retain(|attached, _| !attached.contains(cgroup) || attached.exists());
        if self.links.keys().any(|attached| attached.contains(cgroup)) {
            return Ok(false);
        }
        let links = match self.attach(cgroup) {
            Ok(links) => links,
            Err(_) if !cgroup.exists() => return Ok(false),
            Err(error) => {
                return Err(error.context(format!("cannot attach to the cgroup {cgroup}")));
            }
        };
        // Attached at two levels, they would judge each packet twice.
        self.links.retain(|attached, _| !cgroup.contains(attached));
        self.links.insert(cgroup.clone(), links);
        Ok(true)
    }

    /// Gives a descriptor of its own, since the programs that are verified later name the first.
    pub fn take_map<T: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<T> {
        let map = self.ebpf.map(name);
        let own = descriptor_of(map.with_context(|| format!("the object has no map {name}"))?)?;
        Ok(Map::from_map_data(MapData::from_fd(own)?)?.try_into()?)
    }

    /// Without what an earlier run has left in it.
    pub fn take_ring(&mut self, name: &'static str) -> Result<Ring> {
        let ring = match self.rings.get(name) {
            Some(ring) => ring.clone(),
            None => Rc::new(RefCell::new(self.take_map(name)?)),
        };
        while ring.borrow_mut().next().is_some() {}
        self.rings.insert(name, ring.clone());
        Ok(ring)
    }

    pub fn suits(&self, settings: &Settings, diverts: bool) -> bool {
        bytemuck::bytes_of(&*self.settings) == bytemuck::bytes_of(settings)
            && self.diverts >= diverts
    }

    pub fn maps(&self) -> impl Iterator<Item = (&str, &Map)> {
        self.ebpf.maps()
    }

    pub fn detach(&mut self) {
        self.links.clear();
        self.uprobes.detach();
    }

    pub fn attached(&self) -> impl Iterator<Item = &Cgroup> {
        self.links.keys()
    }

    /// Hands the programs' own log lines to `tracing`.
    pub fn flush_log(&mut self) {
        self.log.flush();
    }

    /// The program that makes a connection's entry comes last, so that the others never meet
    /// one whose first SYN they missed.
    fn attach(&mut self, cgroup: &Cgroup) -> Result<Vec<Box<dyn Send>>> {
        let folder = File::open(&cgroup.folder)?;
        let mut links: Vec<Box<dyn Send>> = Vec::new();
        for (name, direction) in [
            ("pgchaos_ingress", CgroupSkbAttachType::Ingress),
            ("pgchaos_egress", CgroupSkbAttachType::Egress),
        ] {
            let program: &mut CgroupSkb = self.program(name)?.try_into()?;
            let link = program.attach(&folder, direction, AS_LINK)?;
            links.push(Box::new(program.take_link(link)?));
        }
        let release: &mut CgroupSock = self.program("pgchaos_release")?.try_into()?;
        let link = release.attach(&folder, AS_LINK)?;
        links.push(Box::new(release.take_link(link)?));
        let state: &mut SockOps = self.program("pgchaos_state")?.try_into()?;
        let link = state.attach(&folder, AS_LINK)?;
        links.push(Box::new(state.take_link(link)?));
        if self.settings.capture.is_on != 0 {
            links.extend(self.attach_capture(&folder)?);
        }
        Ok(links)
    }

    /// After the others, since programs run in the order of their links, and the capture leaves
    /// out what a fault has just withheld.
    fn attach_capture(&mut self, folder: &File) -> Result<Vec<Box<dyn Send>>> {
        let mut links: Vec<Box<dyn Send>> = Vec::new();
        let egress: &mut CgroupSkb = self.program("pgchaos_calls_egress")?.try_into()?;
        let link = egress.attach(folder, CgroupSkbAttachType::Egress, AS_LINK)?;
        links.push(Box::new(egress.take_link(link)?));
        let release: &mut CgroupSock = self.program("pgchaos_calls_release")?.try_into()?;
        let link = release.attach(folder, AS_LINK)?;
        links.push(Box::new(release.take_link(link)?));
        for name in ["pgchaos_calls_connect4", "pgchaos_calls_connect6"] {
            let connect: &mut CgroupSockAddr = self.program(name)?.try_into()?;
            let link = connect.attach(folder, AS_LINK)?;
            links.push(Box::new(connect.take_link(link)?));
        }
        Ok(links)
    }

    fn program(&mut self, name: &str) -> Result<&mut Program> {
        self.ebpf
            .program_mut(name)
            .with_context(|| format!("the object has no program {name}"))
    }
}

pub(super) fn verify(name: &str, program: &mut Program) -> Result<()> {
    match program {
        Program::CgroupSkb(program) => program.load()?,
        Program::SockOps(program) => program.load()?,
        Program::CgroupSock(program) => program.load()?,
        Program::CgroupSockAddr(program) => program.load()?,
        Program::UProbe(program) => program.load()?,
        Program::RawTracePoint(program) => program.load()?,
        _ => anyhow::bail!("{name} is of an unexpected type"),
    }
    let instructions = program
        .info()
        .ok()
        .and_then(|info| info.verified_instruction_count());
    log_verified(name, instructions);
    Ok(())
}

pub(super) fn log_verified(name: &str, instructions: Option<u32>) {
    tracing::debug!(name, instructions, "verified");
}
