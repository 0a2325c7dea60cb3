//! The cgroup that the kubelet makes for each pod, which holds one for each of its containers.

use std::path::Path;

use crate::target::{Cgroup, Hierarchy, Process, subfolders};

#[derive(Clone, Debug)]
pub struct PodCgroup {
    pub uid: String,
    pub cgroup: Cgroup,
}

impl PodCgroup {
    /// Those that hold a process, the oldest first. They are looked for at any depth, since the
    /// kubelet's root is a setting, and a node may itself be a container.
    pub fn all(hierarchy: &Hierarchy) -> Vec<Self> {
        let (mut found, mut folders) = (Vec::new(), vec![hierarchy.mount().to_owned()]);
        while let Some(folder) = folders.pop() {
            match uid_of(&folder) {
                Some(uid) if is_populated(&folder) => {
                    found.extend(hierarchy.get(&folder).map(|cgroup| Self { uid, cgroup }));
                }
                Some(_) => {}
                None => folders.extend(subfolders(&folder)),
            }
        }
        found.sort_by_key(|pod| pod.cgroup.id);
        found
    }
}

fn is_populated(folder: &Path) -> bool {
    let events = std::fs::read_to_string(folder.join("cgroup.events"));
    events.is_ok_and(|events| events.contains("populated 1"))
}

/// The folder of the pod's cgroup that is this one, or holds it.
pub fn pod_folder(cgroup: &Path) -> Option<&Path> {
    let pods = cgroup.ancestors().filter(|it| uid_of(it).is_some());
    pods.last()
}

/// The cgroupfs driver writes `kubepods/QOS/podUID`. The systemd driver writes
/// `kubepods-QOS-podUID.slice`, with `_` for the UID's `-`. A guaranteed pod has no `QOS`, and a
/// static pod's UID is a hash without dashes.
fn uid_of(folder: &Path) -> Option<String> {
    let name = folder.file_name()?.to_str()?;
    let uid = match name.strip_suffix(".slice") {
        Some(slice) => {
            let (above, uid) = slice.rsplit_once("-pod")?;
            above.contains("kubepods").then(|| uid.replace('_', "-"))?
        }
        None => {
            let uid = name.strip_prefix("pod")?;
            let mut above = folder.iter().rev().skip(1).take(2);
            above.any(|it| it == "kubepods").then(|| uid.to_owned())?
        }
    };
    let is_uid = uid.len() >= 32 && uid.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
    is_uid.then_some(uid)
}

/// The processes of a pod's own containers. Those of its runtime are left out: they outlive a
/// crash, which they would hide, and a `kill` of the sandbox's `pause` would take the pod's network.
pub fn container_pids(pod: &Cgroup) -> Vec<u32> {
    let is_runtimes = |pid| {
        Process::get(pid).is_none_or(|Process { comm, .. }| {
            ["pause", "conmon", "conmonrs"].contains(&comm.as_str()) || comm.starts_with("runc:[")
        })
    };
    let mut pids = pod.pids();
    pids.retain(|&pid| !is_runtimes(pid));
    pids
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0b1c2d3e-0000-4000-8000-123456789abc";

    #[test]
    fn a_uid_is_read_from_either_drivers_names() {
        let escaped = UID.replace('-', "_");
        for folder in [
            format!("/kubepods/pod{UID}"),
            format!("/docker/1f/kubelet/kubepods/burstable/pod{UID}"),
            format!("/kubepods.slice/kubepods-pod{escaped}.slice"),
            format!("/kubelet.slice/kubelet-kubepods-besteffort-pod{escaped}.slice"),
        ] {
            assert_eq!(uid_of(folder.as_ref()).as_deref(), Some(UID), "{folder}");
        }
        let hash = "5f".repeat(16);
        assert_eq!(uid_of(format!("/kubepods/pod{hash}").as_ref()), Some(hash));
    }

    #[test]
    fn other_cgroups_are_no_pods() {
        for folder in [
            format!("/jobs/pod{UID}"),
            format!(
                "/machine.slice/machine-libpod_pod_{}.slice",
                "5f".repeat(32)
            ),
            format!("/kubepods/pod{UID}/{}", "5f".repeat(32)),
            "/kubepods/podman".into(),
            "/kubepods.slice/kubepods-burstable.slice".into(),
        ] {
            assert_eq!(uid_of(folder.as_ref()), None, "{folder}");
        }
    }

    #[test]
    fn a_container_belongs_to_the_nodes_pod_and_not_to_one_nested_in_it() {
        let pod = format!("/kubepods/pod{UID}");
        let nested = format!("{pod}/1f/kubepods/pod{UID}/2e");
        assert_eq!(pod_folder(nested.as_ref()), Some(pod.as_ref()));
        assert_eq!(pod_folder("/kubepods/burstable".as_ref()), None);
    }
}
