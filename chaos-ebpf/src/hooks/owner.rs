//! Whose a new connection is. Over TCP this runs on its first SYN, inside the owner's call to `connect`.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_skb_ancestor_cgroup_id};
use chaos_ebpf::{Event, MAX_NAME_PATTERNS, Membership, process_key};

use crate::maps::{CGROUPS, PROCESSES, lookup, setting};
use crate::memory::kernel as read;

pub const MAX_CGROUP_DEPTH: i32 = 16;
const NANOSECONDS_A_TICK: u64 = 10_000_000;

/// Fills in the event's `pid`, `ancestor` and `membership`.
#[inline(always)]
pub fn identify(skb: *mut __sk_buff, event: &mut Event) {
    // Linux 6.1 offers neither the PID's nor the name's own helper to a packet program.
    // SAFETY: the helper takes no arguments.
    identify_task(unsafe { bpf_get_current_task() }, || by_cgroup(skb), event);
}

#[inline(always)]
pub fn identify_task(task: u64, by_cgroup: impl FnOnce() -> Membership, event: &mut Event) {
    event.pid = read(task, setting!(task.tgid));
    event.membership = if event.pid == setting!(own_pid) {
        Membership::NOT_TARGET
    } else {
        by_cgroup()
    };
    if event.membership == Membership::UNDECIDED {
        by_ancestry(task, event);
    }
    if event.membership == Membership::UNDECIDED && is_named(task) {
        event.membership = setting!(named);
    }
}

/// The innermost cgroup that is known decides.
#[inline(always)]
fn by_cgroup(skb: *mut __sk_buff) -> Membership {
    let mut innermost = Membership::UNDECIDED;
    for level in 0..MAX_CGROUP_DEPTH {
        // SAFETY: the packet is the program's context.
        let id = unsafe { bpf_skb_ancestor_cgroup_id(skb, level) };
        if id == 0 {
            break;
        }
        if let Some(membership) = lookup(&CGROUPS, &id) {
            innermost = *membership;
        }
    }
    innermost
}

#[inline(always)]
fn by_ancestry(mut task: u64, event: &mut Event) {
    for _ in 0..setting!(generations) {
        let pid: u32 = read(task, setting!(task.tgid));
        if pid == 0 {
            return;
        }
        let leader = read(task, setting!(task.group_leader));
        let started: u64 = read(leader, setting!(task.start_boottime));
        if let Some(membership) =
            lookup(&PROCESSES, &process_key(pid, started / NANOSECONDS_A_TICK))
        {
            event.ancestor = pid;
            event.membership = *membership;
            return;
        }
        task = read(task, setting!(task.real_parent));
    }
}

#[inline(always)]
fn is_named(task: u64) -> bool {
    let name = read(read(task, setting!(task.group_leader)), setting!(task.comm));
    let count = setting!(name_count) as usize;
    (0..MAX_NAME_PATTERNS).any(|index| index < count && setting!(names[index]).matches(name))
}
