//! Whose a new connection is. This runs on its first SYN, inside the owner's call to `connect`.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_skb_ancestor_cgroup_id};
use chaos_ebpf::{Event, MAX_NAME_PATTERNS, Standing, process_key};

use crate::maps::{CGROUPS, PROCESSES, entry, setting};
use crate::memory::kernel as read;

const MAX_CGROUP_DEPTH: i32 = 16;
const NANOSECONDS_A_TICK: u64 = 10_000_000;

/// Fills in the event's `pid`, `ancestor` and `standing`.
#[inline(always)]
pub fn identify(skb: *mut __sk_buff, event: &mut Event) {
    // Linux 6.1 offers neither the PID's nor the name's own helper to a packet program.
    // SAFETY: the helper takes no arguments.
    let task = unsafe { bpf_get_current_task() };
    event.pid = read(task, setting!(task.tgid));
    event.standing = if event.pid == setting!(own_pid) {
        Standing::STRANGER
    } else {
        by_cgroup(skb)
    };
    if event.standing == Standing::UNDECIDED {
        by_ancestry(task, event);
    }
    if event.standing == Standing::UNDECIDED && is_named(task) {
        event.standing = setting!(named);
    }
}

/// The innermost cgroup that is known decides.
#[inline(always)]
fn by_cgroup(skb: *mut __sk_buff) -> Standing {
    let mut innermost = Standing::UNDECIDED;
    for level in 0..MAX_CGROUP_DEPTH {
        // SAFETY: the packet is the program's context.
        let id = unsafe { bpf_skb_ancestor_cgroup_id(skb, level) };
        if id == 0 {
            break;
        }
        if let Some(standing) = entry(&CGROUPS, &id) {
            innermost = *standing;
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
        if let Some(standing) = entry(&PROCESSES, &process_key(pid, started / NANOSECONDS_A_TICK)) {
            event.ancestor = pid;
            event.standing = *standing;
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
