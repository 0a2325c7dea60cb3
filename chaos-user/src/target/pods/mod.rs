//! Kubernetes pods, found from the node alone. A pod is one agent, with all its containers.

mod cgroup;
mod names;
mod node;
mod own;

use std::collections::HashMap;

use itertools::Itertools;

pub(super) use cgroup::{container_pids, pod_folder};
pub use node::Node;
pub use own::leave_pods_cgroup_namespace;

use super::Hierarchy;
use super::scan::Agent;
use crate::experiment::{Refusal, TwoPartName};
use cgroup::PodCgroup;
use names::Names;

/// `--pod NAMESPACE/NAME`.
pub struct Pods {
    wanted: Vec<TwoPartName>,
    names: Names,
    /// The agent's name of each pod that matched at the last scan, by UID.
    agents: HashMap<String, String>,
}

impl Pods {
    /// Fails with the first name that no pod on this node has.
    pub fn find(hierarchy: &Hierarchy, names: &[String]) -> Result<Self, Refusal> {
        let wanted = names.iter().map(|name| TwoPartName::parse(name));
        let wanted: Vec<_> = wanted.try_collect().map_err(Refusal)?;
        let node = Node::look(hierarchy);
        wanted.iter().try_for_each(|name| node.require(name))?;
        Ok(Self {
            wanted,
            names: Names::default(),
            agents: HashMap::new(),
        })
    }

    /// An agent has no PIDs while none of its containers runs.
    pub fn scan(&mut self, hierarchy: &Hierarchy) -> Vec<Agent> {
        let running = PodCgroup::all(hierarchy);
        (self.agents).retain(|uid, _| running.iter().any(|pod| pod.uid == *uid));
        let agent = |pod: PodCgroup| {
            let name = self.names.of(&pod, hierarchy)?;
            let matches = |it: &TwoPartName| it.matches(&name.namespace, &name.name);
            self.wanted.iter().find(|it| matches(it))?;
            let name = agent_name(&mut self.agents, &pod.uid, name.to_string());
            Some(Agent::of_pod(name, pod.cgroup))
        };
        running.into_iter().filter_map(agent).collect()
    }
}

/// A pod that is made again under its name is the same agent. But after a forced deletion both may
/// run for a while, and then the newer is told apart by its UID.
fn agent_name(agents: &mut HashMap<String, String>, uid: &str, name: String) -> String {
    let name = match agents.values().contains(&name) {
        true => format!("{name}@{}", &uid[..8]),
        false => name,
    };
    agents.entry(uid.into()).or_insert(name).clone()
}

#[test]
fn two_pods_of_one_name_are_two_agents_only_while_both_run() {
    let mut agents = HashMap::new();
    let name = |agents: &mut _, uid| agent_name(agents, uid, "shop/db-0".into());
    assert_eq!(name(&mut agents, "aaaaaaaa-1"), "shop/db-0");
    assert_eq!(name(&mut agents, "bbbbbbbb-2"), "shop/db-0@bbbbbbbb");
    assert_eq!(name(&mut agents, "aaaaaaaa-1"), "shop/db-0");
    agents.remove("aaaaaaaa-1");
    assert_eq!(name(&mut agents, "bbbbbbbb-2"), "shop/db-0@bbbbbbbb");
    assert_eq!(name(&mut agents, "cccccccc-3"), "shop/db-0");
}
