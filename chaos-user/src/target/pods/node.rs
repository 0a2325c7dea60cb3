//! The pods that run on this node, or why none can be found.

use std::path::Path;

use itertools::Itertools;

use super::cgroup::PodCgroup;
use super::names::{LOGS_VARIABLE, Names, PodName, logs_folder};
use crate::experiment::{Refusal, TwoPartName};
use crate::history::counted;
use crate::target::{Cgroup, Hierarchy, Process};

const MOST_LISTED: usize = 20;

/// One look at the node.
#[derive(Default)]
pub struct Node {
    named: Vec<(PodName, Cgroup)>,
    unnamed: usize,
}

impl Node {
    pub fn look(hierarchy: &Hierarchy) -> Self {
        let (mut node, mut names) = (Self::default(), Names::default());
        for pod in PodCgroup::all(hierarchy) {
            match names.of(&pod, hierarchy) {
                Some(name) => node.named.push((name, pod.cgroup)),
                None => node.unnamed += 1,
            }
        }
        node
    }

    /// `NAMESPACE/NAME` of the pod that holds this cgroup.
    pub fn pod_of(&self, cgroup: &Cgroup) -> Option<String> {
        let (name, _) = self.named.iter().find(|(_, pod)| pod.contains(cgroup))?;
        Some(name.to_string())
    }

    /// How many pods run. The error has the cause on its first line, and the cure below it.
    pub fn count(&self) -> Result<usize, Refusal> {
        match (self.named.len(), self.unnamed) {
            _ if !Process::sees_the_hosts_pids() => Err(Refusal::new(
                "no pod can be found from a PID namespace other than the host's.\n\
                 Give pgchaos's pod hostPID. If the node is itself a container, run pgchaos outside it.",
            )),
            (0, 0) => Err(why_no_pods()),
            (named, 0) => Ok(named),
            _ => Err(Refusal(self.why_unnamed())),
        }
    }

    pub(super) fn require(&self, wanted: &TwoPartName) -> Result<(), Refusal> {
        let names = || self.named.iter().map(|(name, _)| name);
        if names().any(|it| wanted.matches(&it.namespace, &it.name)) {
            return Ok(());
        }
        if self.named.is_empty() {
            self.count()?;
        }
        // Those of the namespace that was asked for are the likeliest to be meant.
        let sorted = names().sorted_by_key(|&it| (!wanted.first.matches(&it.namespace), it));
        let mut listed = sorted.take(MOST_LISTED).join(", ");
        if self.named.len() > MOST_LISTED {
            listed += &format!(" and {} more", self.named.len() - MOST_LISTED);
        }
        let hint = match self.unnamed {
            0 => "`kubectl get pods --all-namespaces -o wide` shows each pod's node.".into(),
            _ => format!("Also, {}", self.why_unnamed()),
        };
        Err(Refusal(format!(
            "no pod {:?} runs on this node.\nThese do: {}.\n{hint}",
            wanted.to_string(),
            listed.escape_debug()
        )))
    }

    fn why_unnamed(&self) -> String {
        format!(
            "{} has no folder for {} on this node, and pgchaos reads names there.\n\
             If the kubelet has another podLogsDir, set {LOGS_VARIABLE} to it. In a pod, pgchaos \
             needs CAP_SYS_PTRACE and no AppArmor profile to reach it.",
            logs_folder().display(),
            counted(self.unnamed as u64, "pod")
        )
    }
}

fn why_no_pods() -> Refusal {
    let in_v1 = ["kubepods", "kubepods.slice"].map(|it| Path::new("/sys/fs/cgroup/pids").join(it));
    let is_kubelet = |it: &Process| ["kubelet", "kubelite"].contains(&it.comm.as_str());
    Refusal::new(if in_v1.iter().any(|folder| folder.exists()) {
        "this node keeps its pods in cgroup v1, and pgchaos attaches to cgroup v2.\n\
         Boot it with systemd.unified_cgroup_hierarchy=1."
    } else if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        "pgchaos runs in a pod that sees only its own cgroup.\n\
         Mount the node's /sys/fs/cgroup at that path, as a hostPath volume."
    } else if Process::all().iter().any(is_kubelet) {
        "a kubelet runs here, but no pod does.\n\
         `kubectl get pods --all-namespaces -o wide` shows each pod's node."
    } else {
        "no Kubernetes pod runs on this host.\n\
         --pod works on the pod's node: run pgchaos there, or in its DaemonSet."
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(names: impl IntoIterator<Item = (&'static str, String)>) -> Node {
        let pod = |(namespace, name): (&str, String)| {
            let (folder, namespace) = (std::path::PathBuf::new(), namespace.into());
            let cgroup = Cgroup {
                name: folder.clone(),
                folder,
                id: 0,
            };
            (PodName { namespace, name }, cgroup)
        };
        let named = names.into_iter().map(pod).collect();
        Node { named, unnamed: 0 }
    }

    fn refusal(node: &Node, wanted: &str) -> Option<String> {
        let outcome = node.require(&TwoPartName::parse(wanted).unwrap());
        outcome.err().map(|it| it.0)
    }

    #[test]
    fn a_refusal_lists_the_namespaces_own_pods_first() {
        let others = (10..40).map(|number| ("blog", format!("web-{number}")));
        let node = node(others.chain([("shop", "worker-1".into())]));
        assert_eq!(refusal(&node, "shop/worker-*"), None);
        let text = refusal(&node, "shop/worker").unwrap();
        assert!(text.contains("do: shop/worker-1, blog/web-10, "), "{text}");
        assert!(text.contains("blog/web-28 and 11 more."), "{text}");
    }

    #[test]
    fn pods_without_a_name_are_not_passed_over_in_silence() {
        for mut node in [node([]), node([("shop", "db".into())])] {
            node.unnamed = 2;
            let text = refusal(&node, "shop/worker").unwrap();
            assert!(text.contains("no folder for 2 pods"), "{text}");
            assert!(node.count().is_err());
        }
    }
}
