//! What a started agent writes its output to: a pipe, or a terminal.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

/// pgchaos's end, and the agent's.
pub type Ends = (Box<dyn Read + Send>, File);

pub fn pipe() -> Result<Ends> {
    let (reader, writer) = io::pipe().context("cannot make a pipe; raise `ulimit -n`")?;
    Ok((Box::new(reader), OwnedFd::from(writer).into()))
}

/// It passes bytes as they are, and is nobody's controlling terminal.
pub fn terminal() -> Result<Ends> {
    let open = || {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&master).and(unlockpt(&master))?;
        let mut options = File::options();
        let writer =
            (options.write(true).custom_flags(libc::O_NOCTTY)).open(ptsname_r(&master)?)?;
        let mut settings = tcgetattr(&writer)?;
        cfmakeraw(&mut settings);
        tcsetattr(&writer, SetArg::TCSANOW, &settings)?;
        anyhow::Ok((Box::new(Terminal(master)) as _, writer))
    };
    open().context("cannot open a terminal for an agent's output, which `no_logs` needs")
}

struct Terminal(PtyMaster);

impl Read for Terminal {
    /// Once the last writer has gone, a terminal gives EIO where a pipe gives its end.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(0),
            read => read,
        }
    }
}
