//! Starting a process in a chosen cgroup, network namespace and account.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setgid, setgroups, setuid};

use crate::wait::comes_true;
use crate::{Cgroup, Namespace, host};

/// Each step happens before `exec`, so the program is never seen anywhere else. They run in the
/// order of the calls, so `unprivileged` goes last.
pub trait Place {
    fn in_cgroup(&mut self, cgroup: &Cgroup) -> &mut Self;
    /// In a new cgroup namespace with this root, and with the host's mount.
    fn in_cgroup_namespace(&mut self, root: &Cgroup) -> &mut Self;
    fn in_namespace(&mut self, namespace: &Namespace) -> &mut Self;
    /// In a mount namespace of its own, where cgroup v2 is not mounted.
    fn without_cgroup_v2(&mut self) -> &mut Self;
    /// In a mount namespace of its own, with the `hosts` and `nsswitch.conf` of this folder.
    fn with_resolver_of(&mut self, folder: &Path) -> &mut Self;
    fn unprivileged(&mut self) -> &mut Self;
}

impl Place for Command {
    fn in_cgroup(&mut self, cgroup: &Cgroup) -> &mut Self {
        let path = cgroup.path().join("cgroup.procs");
        let mut members = File::options().write(true).open(path).unwrap();
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { self.pre_exec(move || members.write_all(b"0")) }
    }

    fn in_cgroup_namespace(&mut self, root: &Cgroup) -> &mut Self {
        let enter = || Ok(unshare(CloneFlags::CLONE_NEWCGROUP)?);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { self.in_cgroup(root).pre_exec(enter) }
    }

    fn in_namespace(&mut self, namespace: &Namespace) -> &mut Self {
        let namespace = File::open(namespace.path()).unwrap();
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { self.pre_exec(move || Ok(setns(&namespace, CloneFlags::CLONE_NEWNET)?)) }
    }

    fn without_cgroup_v2(&mut self) -> &mut Self {
        let cgroups = Cgroup::mount();
        let unmount = move || {
            enter_private_mounts()?;
            Ok(umount2(&cgroups, MntFlags::MNT_DETACH)?)
        };
        // SAFETY: the closure makes system calls only, and nix copies short paths to the stack.
        unsafe { self.pre_exec(unmount) }
    }

    fn with_resolver_of(&mut self, folder: &Path) -> &mut Self {
        let files = ["hosts", "nsswitch.conf"]
            .map(|name| (folder.join(name), Path::new("/etc").join(name)));
        // The C library would ask this daemon first, which goes by the host's own files.
        let cache = Path::new("/run/nscd");
        let hidden = cache
            .exists()
            .then(|| (folder.to_owned(), cache.to_owned()));
        let cover = move || {
            enter_private_mounts()?;
            for (own, hosts) in files.iter().chain(&hidden) {
                mount(
                    Some(own),
                    hosts,
                    None::<&str>,
                    MsFlags::MS_BIND,
                    None::<&str>,
                )?;
            }
            Ok(())
        };
        // SAFETY: the closure makes system calls only, and nix copies short paths to the stack.
        unsafe { self.pre_exec(cover) }
    }

    fn unprivileged(&mut self) -> &mut Self {
        let user = host::unprivileged_user();
        let drop_privileges = move || {
            setgroups(&[])?;
            setgid(user.gid)?;
            Ok(setuid(user.uid)?)
        };
        // SAFETY: these are the calls that `Command::uid` makes at the same point, too early for
        // the other steps. The forked child has one thread, so they wait on no other.
        unsafe { self.pre_exec(drop_privileges) }
    }
}

/// From now on, what this thread mounts or unmounts does not spread to the host.
pub fn enter_private_mounts() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    mount(None::<&str>, "/", None::<&str>, private, None::<&str>)
}

/// Runs a command that has to succeed, and returns its stdout, trimmed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}:\n{stdout}{stderr}");
    stdout.trim().to_owned()
}

/// A child that is ended on drop.
pub struct Process {
    pub child: Child,
    farewell: Signal,
}

impl Process {
    /// `farewell` is the signal that ends it, also when the test itself is killed.
    #[track_caller]
    pub fn spawn(command: &mut Command, farewell: Signal) -> Self {
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(prctl::set_pdeathsig(farewell)?)) };
        let child = command.spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, farewell }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Does nothing once the child is reaped, when its PID may be another's.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        crate::eventually("the process ends", || self.has_ended());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(self.farewell);
        self.signal(Signal::SIGCONT);
        if !comes_true(|| self.has_ended()) {
            self.signal(Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
