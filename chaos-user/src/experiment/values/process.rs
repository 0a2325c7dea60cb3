//! What a process is sent or held to: a signal, a part of a processor, an amount of memory.

use super::quantity::{decimal, expected, size};
use super::scalar;
use crate::experiment::input::{Node, Problem};
use crate::experiment::{MemoryLimit, Signal};

/// A smaller limit is more likely a number whose unit was left out.
const LEAST_MEMORY: f64 = 65_536.0;

/// `KILL`, `sigterm`, `9`, `-9` or `RTMIN+1`.
pub fn signal(node: &Node) -> Result<Signal, Problem> {
    const WANTED: &str = "a signal's name or number";
    let written = scalar(node, WANTED)?;
    let upper = written.trim_start_matches('-').to_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let named = format!("SIG{name}").parse::<nix::sys::signal::Signal>();
    let named = named.ok().map(|signal| signal as i32);
    let number = named.or_else(|| real_time(name)).or(name.parse().ok());
    if let Some(number) = number.filter(|number| (1..=libc::SIGRTMAX()).contains(number)) {
        return Ok(Signal(number));
    }
    let help = format!(
        "write it like \"KILL\" or \"TERM\", or as a number from 1 to {}",
        libc::SIGRTMAX()
    );
    Err(expected(WANTED, written).help(help))
}

fn real_time(name: &str) -> Option<i32> {
    let (base, offset) = match name.strip_prefix("RTMIN") {
        Some(offset) => (libc::SIGRTMIN(), offset),
        None => (libc::SIGRTMAX(), name.strip_prefix("RTMAX")?),
    };
    let offset: i8 = match offset {
        "" => 0,
        signed => signed.parse().ok()?,
    };
    Some(base + i32::from(offset)).filter(|&number| number >= libc::SIGRTMIN())
}

/// In percent of one processor: `10%`, or `0.1` processors.
pub fn cpu(node: &Node) -> Result<f64, Problem> {
    const WANTED: &str = "a part of one processor, of at least 1%";
    let written = scalar(node, WANTED)?;
    let percent = match (written.strip_suffix('%'), decimal(written)) {
        (Some(percent), _) => decimal(percent),
        (_, Some(many)) if many > 1.0 => {
            let help = format!(
                "write \"{many}%\", or \"{}%\" for {many} processors",
                many * 100.0
            );
            return Err(Problem::new(format!("`cpu` of {many} has no unit")).help(help));
        }
        (_, part) => part.map(|part| (part * 1e8).round() / 1e6),
    };
    percent
        .filter(|percent| (1.0..=100_000.0).contains(percent))
        .ok_or_else(|| expected(WANTED, written).help("write it like \"10%\" or 0.1"))
}

pub fn memory_limit(node: &Node) -> Result<MemoryLimit, Problem> {
    const WANTED: &str = "a size of at least 64KiB, or a percentage from 1% to 1000%";
    let written = scalar(node, WANTED)?;
    let limit = match written.strip_suffix('%') {
        Some(percent) => decimal(percent)
            .filter(|percent| (1.0..=1000.0).contains(percent))
            .map(MemoryLimit::Percent),
        None => size(written)
            .filter(|bytes| (LEAST_MEMORY..=1e15).contains(bytes))
            .map(|bytes| MemoryLimit::Bytes(bytes.round() as u64)),
    };
    limit.ok_or_else(|| {
        expected(WANTED, written).help("write it like \"64MiB\", or \"50%\" of what is in use")
    })
}
