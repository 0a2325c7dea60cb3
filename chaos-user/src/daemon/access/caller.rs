//! Who has asked.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    /// `None` over TCP.
    pub uid: Option<u32>,
    /// It is in a container of some kind, so its PIDs name other processes than ours do.
    pub has_other_pids: bool,
}

impl Caller {
    pub fn on_socket(uid: u32, pid: Option<i32>) -> Self {
        let user = nix::unistd::User::from_uid(uid.into()).ok().flatten();
        let namespace = |of: &str| Path::new("/proc").join(of).join("ns/pid").metadata().ok();
        let theirs = pid.and_then(|pid| namespace(&pid.to_string()));
        Self {
            name: user.map_or_else(|| uid.to_string(), |user| user.name),
            uid: Some(uid),
            has_other_pids: theirs
                .zip(namespace("self"))
                .is_some_and(|(theirs, ours)| theirs.ino() != ours.ino()),
        }
    }

    pub fn over_tcp(address: std::net::IpAddr) -> Self {
        Self {
            name: format!("token from {address}"),
            uid: None,
            has_other_pids: false,
        }
    }

    pub fn is_root(&self) -> bool {
        self.uid == Some(0)
    }
}
