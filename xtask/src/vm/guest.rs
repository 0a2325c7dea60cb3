//! One boot of a guest, from power-on to the job's exit status.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::job::Job;
use super::kernel::Kernel;
use super::qemu::Qemu;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CONSOLE_LINES_SHOWN: usize = 60;

pub struct Outcome {
    pub status: u8,
    pub stdout: String,
}

/// Passes the job's output on as it comes. A guest that reports no exit status is an error.
pub fn run(qemu: &Qemu, kernel: &Kernel, job: &Job, time_limit: Duration) -> Result<Outcome> {
    let exchange = tempfile::Builder::new()
        .prefix("pgchaos-guest-")
        // The job's script may hold PGPASSWORD.
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let exchange = exchange.path();
    kernel.write_initramfs(&exchange.join("initramfs"))?;
    job.write(kernel, exchange)?;
    let mut stdout = File::create_new(exchange.join("stdout"))?;
    let mut stderr = File::create_new(exchange.join("stderr"))?;
    let relay = || {
        io::copy(&mut stdout, &mut io::stdout())?;
        io::stdout().flush()?;
        io::copy(&mut stderr, &mut io::stderr()).map(drop)
    };

    let machine = qemu
        .machine(kernel, job.memory_gib, exchange)
        .args(["-smp", &job.processors.to_string()])
        .stderr(File::create(exchange.join("qemu"))?)
        .spawn()
        .context("could not start QEMU")?;
    let status = Machine(machine)
        .wait(time_limit, relay)
        .and_then(|()| exit_status(exchange))
        .map_err(|error| {
            anyhow!(
                "Linux {}: {error:#}\n{}",
                kernel.release,
                last_words(exchange)
            )
        })?;
    Ok(Outcome {
        status,
        stdout: read_text(&exchange.join("stdout")),
    })
}

/// A running QEMU, which ends when this is dropped.
struct Machine(Child);

impl Machine {
    fn wait(mut self, limit: Duration, mut relay: impl FnMut() -> io::Result<()>) -> Result<()> {
        let started = Instant::now();
        loop {
            let ended = self.0.try_wait()?;
            relay()?;
            if let Some(status) = ended {
                ensure!(status.success(), "QEMU failed ({status})");
                return Ok(());
            }
            ensure!(
                started.elapsed() < limit,
                "the guest was still running after {limit:?}; --timeout allows more"
            );
            sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

fn exit_status(exchange: &Path) -> Result<u8> {
    let status = read_text(&exchange.join("status")).trim().parse().ok();
    status.context("the guest stopped before its command ended")
}

fn last_words(exchange: &Path) -> String {
    let text = read_text(&exchange.join("qemu")) + &read_text(&exchange.join("console"));
    let lines: Vec<_> = text.lines().collect();
    // The first line of an oops names its cause, and a long trace would push it out.
    let oops = lines.iter().position(|line| line.contains(" [#1]"));
    let tail = lines.len().saturating_sub(CONSOLE_LINES_SHOWN);
    lines[oops.map_or(tail, |oops| oops.min(tail))..].join("\n")
}

/// A file that the guest never got to write reads as empty.
fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
