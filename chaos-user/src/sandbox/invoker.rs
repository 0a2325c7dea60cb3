//! The user on whose behalf pgchaos runs commands and writes files.

use std::ffi::CString;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{Gid, Uid, User, getgrouplist, setgid, setgroups, setuid};
use serde::{Deserialize, Serialize};

/// Looked up ahead of time, because the user database cannot be read between fork and exec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invoker {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    name: String,
    home: PathBuf,
}

impl Invoker {
    /// The user behind sudo, else ourselves.
    pub fn detect() -> Self {
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let ourselves = (Uid::effective(), Gid::effective());
        let (uid, gid) = match (number("SUDO_UID"), number("SUDO_GID")) {
            (Some(uid), Some(gid)) if ourselves.0.is_root() => (uid.into(), gid.into()),
            _ => ourselves,
        };
        Self::with_ids(uid, gid)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let user = User::from_name(name).ok()??;
        Some(Self::with_ids(user.uid, user.gid))
    }

    fn with_ids(uid: Uid, gid: Gid) -> Self {
        // In a container a user often has a number and nothing else.
        let (name, home) = match User::from_uid(uid) {
            Ok(Some(user)) => (user.name, user.dir),
            _ => (uid.to_string(), PathBuf::from("/")),
        };
        let groups = CString::new(name.as_str()).map_or(None, |name| getgrouplist(&name, gid).ok());
        let groups = groups.unwrap_or_else(|| vec![gid]);
        Self {
            uid: uid.as_raw(),
            gid: gid.as_raw(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
            name,
            home,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder that the user's commands see as `HOME`.
    pub fn home(&self) -> PathBuf {
        match std::env::var_os("HOME") {
            Some(home) if self.is_ourselves() => home.into(),
            _ => self.home.clone(),
        }
    }

    pub(super) fn uid(&self) -> Uid {
        self.uid.into()
    }

    pub(super) fn gid(&self) -> Gid {
        self.gid.into()
    }

    pub(super) fn is_ourselves(&self) -> bool {
        self.uid() == Uid::effective()
    }

    /// Takes back what sudo did to the variables that say who is running.
    pub(super) fn set_variables(&self, command: &mut Command) {
        if !self.is_ourselves() {
            command.env("USER", &self.name).env("LOGNAME", &self.name);
            command.env("HOME", &self.home);
        }
    }

    /// A step for between fork and exec that gives up root for good. It does not allocate.
    pub(super) fn switch(&self) -> impl Fn() -> nix::Result<()> + Send + Sync + use<> {
        let (uid, gid, already) = (self.uid(), self.gid(), self.is_ourselves());
        let groups: Vec<Gid> = self.groups.iter().copied().map(Gid::from).collect();
        move || {
            if already {
                return Ok(());
            }
            setgroups(&groups)?;
            setgid(gid)?;
            setuid(uid)
        }
    }
}
