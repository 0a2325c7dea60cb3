//! Pods as the target, on a real kubelet, containerd and kube-proxy in a guest.

mod cluster;
mod connections;
mod daemon_set;
mod finding;
mod pod;
mod restarts;
