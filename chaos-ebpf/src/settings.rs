//! What is fixed when the programs load, and how they tell whose a new connection is.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;
use crate::{CaptureSettings, MAX_SERVICES, PathEnding, Ports, UnixLayout};

/// `SO_MARK` of the packets that any pgchaos forges. It leaves clear the bits that kube-proxy,
/// Cilium and Tailscale route on.
pub const FORGED_MARK: u32 = 0x2000_0035;

pub const MAX_CONNECTIONS: u32 = 1 << 17;
/// In each of the two tables of prepared statements and portals, which forget their oldest.
pub const MAX_NAMES: u32 = 1 << 16;
/// The threads or backends that the probes can follow through a TLS function at one time.
pub const MAX_TLS_READERS: u32 = 1 << 14;
pub const MAX_NAME_PATTERNS: usize = 8;

/// The verifier takes these as constants, and skips the code that they rule out.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    pub names: [NamePattern; MAX_NAME_PATTERNS],
    pub socket_name: PathEnding,
    pub ports: Ports,
    pub capture: CaptureSettings,
    pub task: TaskLayout,
    pub probes: ProbeLayout,
    pub unix: UnixLayout,
    /// The rules that send the agent a message of the server's.
    pub error_rules: u32,
    /// The rules that land on each [`crate::LoginStep`].
    pub startup_rules: u32,
    pub authentication_rules: u32,
    /// The rules that have a [`crate::RequestPattern`].
    pub pattern_rules: u32,
    /// The rules that count a request's bytes, and those that wait for silence.
    pub upload_rules: u32,
    pub silence_rules: u32,
    pub name_count: u32,
    /// pgchaos's own process, whose connections are never hit.
    pub own_pid: u32,
    /// Tells this run's probes from those of another pgchaos.
    pub token: u32,
    /// How many generations, from the connecting process up, to look for among the known ones.
    pub generations: u32,
    /// At least as many as there are.
    pub rule_count: u32,
    /// The membership of a process whose name matches.
    pub named: Membership,
    /// Whether any rule needs the Postgres framing. If not, the verifier skips its code.
    pub framing: u8,
    /// Whether any rule must know which connections are TLS.
    pub minds_tls: u16,
    /// Whether [`RunSettings::transcribes`] counts.
    pub may_transcribe: u16,
    /// Whether there is any service but the database.
    pub has_services: u16,
}

/// What differs between the cells of an exploration, which all use the same loaded programs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RunSettings {
    /// The cgroup that holds every agent, in a run that captures.
    pub agents_cgroup: u64,
    /// The rules of each service.
    pub rules_of: [u32; MAX_SERVICES],
    /// The rules that have a meaning on a Unix socket.
    pub unix_rules: u32,
    /// The rules that land after a reply, and those that let the reply that trips them pass.
    pub after_rules: u32,
    pub sparing_rules: u32,
    /// The rules that a reply trips.
    pub reply_rules: u32,
    /// The rules that let some of their matches pass, and so must count each in a packet.
    pub counted_rules: u32,
    /// Whether what the framing reads is also copied to user space.
    pub transcribes: u32,
}

/// Offsets into this kernel's `task_struct`, from its BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TaskLayout {
    pub tgid: u32,
    pub real_parent: u32,
    pub group_leader: u32,
    pub comm: u32,
    pub start_boottime: u32,
}

/// Tells a process from any other that has had its PID. `start_time` is as `/proc` gives it, in
/// hundredths of a second since boot.
#[inline(always)]
pub fn process_key(pid: u32, start_time: u64) -> u64 {
    start_time << 32 | u64::from(pid)
}

/// What the probes read, as offsets: with these, one object serves every architecture.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ProbeLayout {
    /// Or else x86-64.
    pub is_arm64: u32,
    /// The pointers that lead from a task to its table of descriptors.
    pub descriptors: [u32; 3],
    /// Those that lead from a file to its `tcp_sock`.
    pub socket: [u32; 2],
    pub rcv_nxt: u32,
    pub bytes_received: u32,
    pub snd_una: u32,
    pub bytes_acked: u32,
    pub write_seq: u32,
}

/// A whole process name or its start, as the kernel keeps it: 16 bytes, padded with zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NamePattern {
    text: [u64; 2],
    mask: [u64; 2],
}

impl NamePattern {
    /// `None` for a name so long that the kernel's copy may have been cut.
    pub fn new(text: &[u8], is_prefix: bool) -> Option<Self> {
        if text.len() >= 15 {
            return None;
        }
        let mut pattern = Self::zeroed();
        bytemuck::bytes_of_mut(&mut pattern.text)[..text.len()].copy_from_slice(text);
        let compared = text.len() + usize::from(!is_prefix);
        bytemuck::bytes_of_mut(&mut pattern.mask)[..compared].fill(0xff);
        Some(pattern)
    }

    #[inline(always)]
    pub fn matches(&self, name: [u64; 2]) -> bool {
        name[0] & self.mask[0] == self.text[0] && name[1] & self.mask[1] == self.text[1]
    }
}

codes! {
    /// What a process, a cgroup or a connection is to the experiment.
    Membership {
        /// Left alone until user space has looked.
        UNDECIDED = 0,
        /// An agent's, in the target's share.
        CHOSEN = 1,
        /// An agent's, outside the share: watched, never hit.
        SPARED = 2,
        NOT_TARGET = 3,
    }
}
