//! The processes that no fault may signal, freeze or limit, whatever the target and the flags say.

use std::fs;
use std::path::Path;

use super::Process;
use super::symbols::file_id;

/// The parent of every kernel thread.
const KTHREADD: u32 = 2;

impl Process {
    /// PID 1, the kernel's threads, and every pgchaos: this one, guardians, daemons and their runs.
    pub fn is_protected(&self) -> bool {
        let is_kernels = [self.pid, self.parent].contains(&KTHREADD) && Self::sees_the_hosts_pids();
        self.pid == 1 || is_kernels || self.runs_pgchaos() && !self.is_builtin_agent()
    }

    /// This very file, or another version by its name.
    fn runs_pgchaos(&self) -> bool {
        let link = format!("/proc/{}/exe", self.pid);
        let program = fs::read_link(&link).unwrap_or_default();
        let name = program.file_name().unwrap_or_default();
        name == "pgchaos"
            || name == "pgchaos (deleted)"
            || file_id(Path::new(&link)) == file_id(Path::new("/proc/self/exe"))
    }

    fn is_builtin_agent(&self) -> bool {
        self.command_line().split(|&byte| byte == 0).nth(1) == Some(b"builtin-agent")
    }
}
