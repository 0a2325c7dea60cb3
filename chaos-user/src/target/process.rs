//! A running process, from `/proc`.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use procfs::FromRead;
use procfs::process::Stat;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Tells it from a later process with the same PID.
    pub start_time: u64,
    /// The kernel's name for it, of at most 15 bytes.
    pub comm: String,
    pub is_stopped: bool,
}

/// Their first argument that is no option says more about a process than their own name.
const INTERPRETERS: [&str; 12] = [
    "python", "pypy", "node", "nodejs", "bun", "deno", "ruby", "perl", "php", "java", "sh", "bash",
];

impl Process {
    /// `None` once it has exited, even if nobody has reaped it yet.
    pub fn get(pid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        // A process whose first thread has ended shows as a zombie while the others work on.
        let is_alive = !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1;
        is_alive.then_some(Self {
            pid,
            parent: stat.ppid as u32,
            start_time: stat.starttime,
            comm: stat.comm,
            is_stopped: stat.state == 'T',
        })
    }

    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Self::get(entry.file_name().to_str()?.parse().ok()?))
            .collect()
    }

    /// Whether our PIDs are those that the programs in the kernel report.
    pub fn sees_the_hosts_pids() -> bool {
        use std::os::unix::fs::MetadataExt;
        const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
        fs::metadata("/proc/self/ns/pid").map_or(true, |own| own.ino() == FIRST_PID_NAMESPACE)
    }

    /// Its parent, that one's parent, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Self::get(self.parent), |process| Self::get(process.parent))
    }

    /// Whether this very process has not exited.
    pub fn is_running(&self) -> bool {
        Self::get(self.pid).is_some_and(|found| found.start_time == self.start_time)
    }

    /// Sorts the oldest first.
    pub fn seniority(&self) -> (u64, u32) {
        (self.start_time, self.pid)
    }

    /// Its arguments, each ended by a zero.
    pub fn command_line(&self) -> Vec<u8> {
        fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default()
    }

    /// What people would call it: by its kernel name, its program, or the script that it runs.
    pub fn names(&self) -> Vec<String> {
        let mut names = names_in_command_line(&self.command_line());
        names.push(self.comm.clone());
        names
    }

    /// The inodes of the sockets that it has open, in the order of their descriptors.
    pub fn socket_inodes(pid: u32) -> impl Iterator<Item = u64> {
        let entries = fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        entries.filter_map(|entry| {
            let target = fs::read_link(entry.path()).ok()?;
            target
                .to_str()?
                .strip_prefix("socket:[")?
                .strip_suffix(']')?
                .parse()
                .ok()
        })
    }
}

fn names_in_command_line(line: &[u8]) -> Vec<String> {
    let base_name = |argument: &[u8]| {
        let name = Path::new(std::ffi::OsStr::from_bytes(argument)).file_name()?;
        Some(name.to_string_lossy().into_owned())
    };
    let mut arguments = line.split(|&byte| byte == 0);
    let Some(program) = arguments.next().and_then(base_name) else {
        return Vec::new();
    };
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let script = INTERPRETERS.contains(&unversioned).then(|| {
        // What follows these is code, which only mentions names.
        let mut options = arguments.take_while(|argument| !matches!(*argument, b"-c" | b"-e"));
        options
            .find(|argument| !argument.starts_with(b"-"))
            .and_then(base_name)
    });
    std::iter::once(program).chain(script.flatten()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(line: &str) -> Vec<String> {
        names_in_command_line(line.replace(' ', "\0").as_bytes())
    }

    #[test]
    fn an_interpreter_also_goes_by_its_script() {
        assert_eq!(
            names("/usr/bin/python3.11 -u app/worker.py x"),
            ["python3.11", "worker.py"]
        );
        assert_eq!(names("java -jar /opt/worker.jar"), ["java", "worker.jar"]);
    }

    #[test]
    fn other_arguments_name_nothing() {
        assert_eq!(names("vim worker.py"), ["vim"]);
        assert_eq!(names("sh -c worker.py"), ["sh"]);
        assert_eq!(names(""), [""; 0]);
    }
}
