//! `throttle`: `cpu.max`.

use anyhow::Result;

use super::limit::{CPU, limit};
use super::victims::Victim;
use crate::sandbox::{Holds, Setting};

/// The kernel's default. At 1% it gives the shortest quota that the kernel takes.
const PERIOD_MICROSECONDS: f64 = 100_000.0;

pub fn throttle(victim: &Victim, percent: f64, holds: &mut Holds) -> Result<bool> {
    let quota = (PERIOD_MICROSECONDS * percent / 100.0).round();
    limit(victim, CPU, Setting::CpuMax, holds, |_| {
        format!("{quota} {PERIOD_MICROSECONDS}")
    })
}
