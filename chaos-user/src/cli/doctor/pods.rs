//! Whether `--pod` can find this node's pods.

use super::Diagnosis;
use super::Status::Note;
use crate::history::counted;
use crate::target::{Hierarchy, Node, leave_pods_cgroup_namespace};

pub fn check() -> Diagnosis {
    let node = Hierarchy::find().map(|hierarchy| Node::look(&hierarchy));
    match (
        node.unwrap_or_default().count(),
        leave_pods_cgroup_namespace(),
    ) {
        (_, Err(error)) => Diagnosis::lack(
            Note,
            format!(
                "the guardian would die with this pod, as pgchaos cannot join the node's cgroup namespace: {error}"
            ),
            "Give the pod CAP_SYS_ADMIN and CAP_SYS_PTRACE, and no AppArmor profile.",
        ),
        (Ok(count), _) => Diagnosis::ok(format!("{} on this node", counted(count as u64, "pod"))),
        (Err(refusal), _) => Diagnosis {
            status: Note,
            ..Diagnosis::of(Err::<&str, _>(refusal.into()))
        },
    }
}
