//! How many cells run side by side. Those of a queue mostly wait, and those of a script do not.

use std::num::NonZero;
use std::time::{Duration, Instant};

use anyhow::Result;
use procfs::{Current, CurrentSI, KernelStats, Meminfo};

/// Each cell beyond these takes another process, which must load the programs for itself.
const LEAST_A_CORE: usize = 1;
const MOST_A_CORE: usize = 8;
const MOST_BY_DEFAULT: usize = 16;
/// Long enough for a cell that has just begun to show in the processors' use.
const SAMPLE: Duration = Duration::from_millis(150);
/// What is left is for the moments at which waiting cells wake together.
const BUSIEST: f64 = 0.85;
/// Of the host's memory.
const LEAST_AVAILABLE: f64 = 0.25;

/// `least` cells always run, and up to `most` while the host has room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jobs {
    pub least: usize,
    pub most: usize,
}

impl Jobs {
    pub fn exactly(jobs: usize) -> Self {
        Self {
            least: jobs,
            most: jobs,
        }
    }

    pub fn by_default() -> Self {
        let of = |a_core: usize| (cores() * a_core).min(MOST_BY_DEFAULT);
        Self {
            least: of(LEAST_A_CORE),
            most: of(MOST_A_CORE),
        }
    }

    pub fn describe(self) -> String {
        match self.least == self.most {
            true => format!("{} at a time", self.least),
            false => format!("{} to {} at a time", self.least, self.most),
        }
    }
}

/// Ends once the host has had room for another cell. If /proc does not tell, it never does.
pub async fn room_for_another() {
    loop {
        match Usage::sample().await {
            Ok(usage) if usage.has_room(cores()) => return,
            Ok(_) => {}
            Err(_) => std::future::pending().await,
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

struct Usage {
    /// Over the whole host, where a quota may leave pgchaos fewer.
    busy_cores: f64,
    available_memory: f64,
}

impl Usage {
    async fn sample() -> Result<Self> {
        let (before, began) = (busy_time()?, Instant::now());
        tokio::time::sleep(SAMPLE).await;
        let busy = busy_time()?.saturating_sub(before);
        let memory = Meminfo::current()?;
        Ok(Self {
            busy_cores: busy.div_duration_f64(began.elapsed()),
            available_memory: memory.mem_available.unwrap_or(0) as f64 / memory.mem_total as f64,
        })
    }

    fn has_room(&self, cores: usize) -> bool {
        self.busy_cores < cores as f64 * BUSIEST && self.available_memory > LEAST_AVAILABLE
    }
}

fn busy_time() -> Result<Duration> {
    let cpu = KernelStats::current()?.total;
    let others = [cpu.irq_ms(), cpu.softirq_ms(), cpu.steal_ms()];
    let others: u64 = others.into_iter().flatten().sum();
    let millis = cpu.user_ms() + cpu.nice_ms() + cpu.system_ms() + others;
    Ok(Duration::from_millis(millis))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_room_only_with_idle_cores_and_free_memory() {
        let has_room = |busy_cores, available_memory, cores| {
            let usage = Usage {
                busy_cores,
                available_memory,
            };
            usage.has_room(cores)
        };
        assert!(has_room(0.5, 0.8, 2));
        assert!(!has_room(1.9, 0.8, 2));
        assert!(has_room(1.9, 0.8, 8));
        assert!(!has_room(0.5, 0.1, 2));
    }
}
