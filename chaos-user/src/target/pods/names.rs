//! A pod's name, from the folder `NAMESPACE_NAME_UID` that the kubelet makes for its logs. That
//! takes no credentials and is the same under every runtime.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use super::cgroup::PodCgroup;
use crate::target::{Hierarchy, Process, subfolders};

pub const LOGS_VARIABLE: &str = "PGCHAOS_POD_LOGS";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
}

impl Display for PodName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The kubelet's `podLogsDir`.
pub fn logs_folder() -> PathBuf {
    let given = std::env::var_os(LOGS_VARIABLE).filter(|it| !it.is_empty());
    given.map_or_else(|| "/var/log/pods".into(), PathBuf::from)
}

/// The names that have been read so far, by UID.
#[derive(Default)]
pub struct Names(HashMap<String, PodName>);

impl Names {
    pub fn of(&mut self, pod: &PodCgroup, hierarchy: &Hierarchy) -> Option<PodName> {
        if !self.0.contains_key(&pod.uid) {
            self.read(&logs_folder());
        }
        if !self.0.contains_key(&pod.uid) {
            self.read(&logs_folder_of_runtime(pod, hierarchy)?);
        }
        self.0.get(&pod.uid).cloned()
    }

    fn read(&mut self, logs: &Path) {
        let entry = |folder: PathBuf| parse(folder.file_name()?.to_str()?);
        self.0.extend(subfolders(logs).filter_map(entry));
    }
}

/// The runtime writes the logs, so it has their folder even where pgchaos has other mounts: in a
/// pod, or outside a node that is a container.
fn logs_folder_of_runtime(pod: &PodCgroup, hierarchy: &Hierarchy) -> Option<PathBuf> {
    let member = pod.cgroup.pids().into_iter().find_map(Process::get)?;
    let is_outside = |process: &Process| {
        (hierarchy.of_process(process.pid)).is_some_and(|home| !pod.cgroup.contains(&home))
    };
    let runtime = member.ancestors().find(is_outside)?;
    let root = PathBuf::from(format!("/proc/{}/root", runtime.pid));
    Some(root.join(logs_folder().strip_prefix("/").ok()?))
}

/// Kubernetes allows no underscore in any of the three.
fn parse(folder: &str) -> Option<(String, PodName)> {
    let [namespace, name, uid] = Vec::from_iter(folder.split('_'))[..] else {
        return None;
    };
    let (namespace, name) = (namespace.into(), name.into());
    Some((uid.into(), PodName { namespace, name }))
}

#[test]
fn a_log_folder_gives_the_uid_and_the_name() {
    let (uid, name) = parse("kube-system_etcd-node.example_0b1c").unwrap();
    assert_eq!(uid, "0b1c");
    assert_eq!(name.to_string(), "kube-system/etcd-node.example");
    assert_eq!(parse("lost+found"), None);
    assert_eq!(parse("a_b_c_d"), None);
}
