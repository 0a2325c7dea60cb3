//! Whether a return probe is safe on this kernel.
//!
//! From Linux 6.11 on x86-64, a probed function returns through the system call `uretprobe`. Until
//! commit cf6cb56ef244 a seccomp filter saw that call, and one that does not know it, as those of
//! containers and of systemd's services did not, kills the process. A probe is attached to a file,
//! so that would be any process that runs the file, now or later.

use std::sync::OnceLock;

use anyhow::{Result, bail};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};
use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use super::requirements::{kernel_release, version_of};

const SYS_URETPROBE: c_long = 335;
const FIRST_WITH_THE_CALL: (u32, u32) = (6, 11);

/// The exit statuses of the process that tries the call.
const REACHED_THE_KERNEL: i32 = 0;
const NO_SUCH_CALL: i32 = 1;
const FILTERED: i32 = 2;
/// The kernel has no seccomp filters.
const NO_FILTER: i32 = 3;

/// It is tried and not read off the version, since distributions backport both the call and the fix.
pub fn require_safe_return_probes() -> Result<()> {
    static ARE_DANGEROUS: OnceLock<bool> = OnceLock::new();
    let are_dangerous = match ARE_DANGEROUS.get() {
        Some(known) => *known,
        None if !cfg!(target_arch = "x86_64") => false,
        None => {
            // A filter on pgchaos itself may hide the call, so the version counts too.
            let is_expected = version_of(&kernel_release()) >= FIRST_WITH_THE_CALL;
            let found = is_filtered(SYS_URETPROBE, is_expected)?;
            *ARE_DANGEROUS.get_or_init(|| found)
        }
    };
    if are_dangerous {
        bail!(
            "on this kernel a return probe kills any process that runs the probed file under a seccomp filter, as in a container. \
             Boot a kernel with the fix, such as 6.14 or a current 6.12"
        );
    }
    Ok(())
}

/// Whether the kernel has this system call, and lets a seccomp filter refuse it.
fn is_filtered(call: c_long, is_expected: bool) -> Result<bool> {
    let exists = is_expected || try_in_child(call, false)? == REACHED_THE_KERNEL;
    Ok(exists && try_in_child(call, true)? == FILTERED)
}

fn try_in_child(call: c_long, under_filter: bool) -> Result<i32> {
    // SAFETY: the child makes only async-signal-safe calls, and ends in `_exit`.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        leave(try_call(call, under_filter));
    };
    loop {
        match waitpid(child, None) {
            Err(Errno::EINTR) => {}
            Ok(WaitStatus::Exited(_, status)) => return Ok(status),
            // A filter that pgchaos itself is under has killed it.
            Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)) => return Ok(FILTERED),
            other => bail!("cannot tell whether return probes are safe on this kernel: {other:?}"),
        }
    }
}

fn try_call(call: c_long, under_filter: bool) -> i32 {
    /// The kernel's answer to an `uretprobe` that no probe has made.
    extern "C" fn on_illegal_instruction(_: i32) {
        leave(REACHED_THE_KERNEL);
    }
    // SAFETY: the handler only calls `_exit`.
    let _cannot_fail =
        unsafe { signal(Signal::SIGILL, SigHandler::Handler(on_illegal_instruction)) };
    let _cannot_fail = SigSet::from(Signal::SIGILL).thread_unblock();
    match under_filter.then(|| refuse(call)) {
        None | Some(Ok(())) => {}
        Some(Err(Errno::EINVAL)) => return NO_FILTER,
        // It is not known to be safe.
        Some(Err(_)) => return FILTERED,
    }
    // SAFETY: the calls that are tried take no arguments.
    match Errno::result(unsafe { libc::syscall(call) }) {
        Err(Errno::ENOSYS) => NO_SUCH_CALL,
        Err(Errno::EPERM) => FILTERED,
        _ => REACHED_THE_KERNEL,
    }
}

/// Installs a seccomp filter that answers `call` with EPERM.
fn refuse(call: c_long) -> nix::Result<()> {
    let step = |code: u32, k, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 1),
        step(
            BPF_RET | BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            0,
        ),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    nix::sys::prctl::set_no_new_privs()?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies the program, which points to all of its steps.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) }).map(drop)
}

fn leave(status: i32) -> ! {
    // SAFETY: it runs nothing of the parent's, such as its exit handlers.
    unsafe { libc::_exit(status) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `getpid` stands in for the `uretprobe` of a kernel without the fix.
    #[test]
    fn a_call_is_dangerous_if_the_kernel_has_it_and_a_filter_sees_it() {
        const UNASSIGNED: c_long = 400;
        assert!(is_filtered(libc::SYS_getpid, false).unwrap());
        assert!(!is_filtered(UNASSIGNED, false).unwrap());
        assert!(is_filtered(UNASSIGNED, true).unwrap());
    }
}
