//! A running process, from `/proc`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use procfs::FromRead;
use procfs::process::{Stat, Status};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use socket2::Socket;

#[derive(Clone, Debug, Default)]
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
    /// `None` once it has exited, even if nobody has reaped it yet, and if it cannot be read.
    pub fn get(pid: u32) -> Option<Self> {
        Self::try_get(pid).ok().flatten()
    }

    /// `None` only once it has exited. Whatever undoes a fault must use this.
    pub fn try_get(pid: u32) -> io::Result<Option<Self>> {
        let Some(text) = Self::read(pid, "stat")? else {
            return Ok(None);
        };
        let stat = Stat::from_read(&text[..]).map_err(io::Error::other)?;
        // A process whose first thread has ended shows as a zombie while the others work on.
        let is_alive = !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1;
        Ok(is_alive.then_some(Self {
            pid,
            parent: stat.ppid as u32,
            start_time: stat.starttime,
            comm: stat.comm,
            is_stopped: stat.state == 'T',
        }))
    }

    /// A file in its folder of `/proc`, or `None` if the process is gone.
    pub fn read(pid: u32, name: &str) -> io::Result<Option<Vec<u8>>> {
        Self::unless_gone(fs::read(format!("/proc/{pid}/{name}")))
    }

    pub fn status(pid: u32) -> Option<Status> {
        Status::from_file(format!("/proc/{pid}/status")).ok()
    }

    /// Turns the errors by which `/proc` says that a process is gone into `None`, and no others.
    pub fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub fn all() -> Vec<Self> {
        let pids = Self::all_pids().unwrap_or_default();
        pids.into_iter().filter_map(Self::get).collect()
    }

    pub fn all_pids() -> io::Result<Vec<u32>> {
        let mut pids = Vec::new();
        for entry in fs::read_dir("/proc")? {
            pids.extend(entry?.file_name().to_string_lossy().parse::<u32>());
        }
        Ok(pids)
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

    /// This very process as it is now, or `None` once it has exited.
    pub fn refreshed(&self) -> io::Result<Option<Self>> {
        Ok(Self::try_get(self.pid)?.filter(|found| found.start_time == self.start_time))
    }

    /// False only if this very process is known to have exited.
    pub fn is_running(&self) -> bool {
        !matches!(self.refreshed(), Ok(None))
    }

    /// Sorts the oldest first.
    pub fn start_order(&self) -> (u64, u32) {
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
        sockets(pid).map(|(_, inode)| inode)
    }

    /// Those that go meanwhile are left out. While a copy is open, the process's own close does not
    /// end its connection.
    pub fn copy_sockets(pid: u32) -> impl Iterator<Item = io::Result<Socket>> {
        let process = Pid::from_raw(pid.cast_signed()).ok_or(Errno::SRCH);
        let process = process.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()));
        sockets(pid).filter_map(move |(entry, _)| {
            let number = entry.file_name().to_str()?.parse().ok()?;
            let process = process.as_ref().map_err(|&errno| errno);
            match process.and_then(|it| pidfd_getfd(it, number, PidfdGetfdFlags::empty())) {
                Err(Errno::SRCH | Errno::BADF) => None,
                copy => Some(copy.map(Socket::from).map_err(Into::into)),
            }
        })
    }

    /// The PID by which it knows itself, which is another in a container.
    pub fn innermost_pid(pid: u32) -> u32 {
        let own = Self::status(pid).and_then(|status| status.nspid?.pop());
        own.map_or(pid, i32::cast_unsigned)
    }
}

/// Each descriptor of a socket, with its inode.
fn sockets(pid: u32) -> impl Iterator<Item = (fs::DirEntry, u64)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter();
    entries.flatten().flatten().filter_map(|entry| {
        let target = fs::read_link(entry.path()).ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?;
        Some((entry, inode.strip_suffix(']')?.parse().ok()?))
    })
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
    // What follows these options is code, which only mentions names.
    let mut arguments = arguments.take_while(|argument| !matches!(*argument, b"-c" | b"-e"));
    let script = arguments.find(|argument| !argument.starts_with(b"-"));
    let script = script.filter(|_| INTERPRETERS.contains(&unversioned));
    let script = script.and_then(base_name);
    std::iter::once(program).chain(script).collect()
}

#[test]
fn an_interpreter_also_goes_by_its_script_and_other_arguments_name_nothing() {
    for (line, names) in [
        (
            "/usr/bin/python3.11 -u app/worker.py x",
            "python3.11 worker.py",
        ),
        ("java -jar /opt/worker.jar", "java worker.jar"),
        ("vim worker.py", "vim"),
        ("sh -c worker.py", "sh"),
        ("", ""),
    ] {
        let found = names_in_command_line(line.replace(' ', "\0").as_bytes());
        assert_eq!(found, Vec::from_iter(names.split_whitespace()));
    }
}
