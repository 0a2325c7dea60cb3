//! When each fault starts, fires and ends. Times count from the baseline's end.

use std::time::Duration;

use super::Pattern;
use crate::experiment::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Start(usize),
    /// Put the fault's rule live. `round` counts its pulses from 0.
    On {
        fault: usize,
        until: Duration,
        round: u32,
    },
    Sweep {
        fault: usize,
        round: u32,
    },
    Off(usize),
    End(usize),
}

pub struct Schedule {
    lanes: Vec<Lane>,
}

struct Lane {
    fault: Fault,
    pattern: Pattern,
    started: bool,
    ended: bool,
    /// The next sweep or pulse.
    round: u32,
    pulse_until: Option<Duration>,
    /// The sweeps or pulses that hit something, and whether the latest is among them.
    firings: u32,
    round_has_fired: bool,
}

impl Schedule {
    pub fn new(faults: &[Fault]) -> Self {
        let lane = |fault: &Fault| Lane {
            fault: fault.clone(),
            pattern: Pattern::of(fault),
            started: false,
            ended: false,
            round: fault.skip,
            pulse_until: None,
            firings: 0,
            round_has_fired: false,
        };
        Self {
            lanes: faults.iter().map(lane).collect(),
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.lanes.iter().filter_map(Lane::next_due).min()
    }

    /// The steps due by `now`. What ends comes before what starts, and sweeps come last, so
    /// that a `refuse` of the same instant is in place for the reconnects.
    pub fn take_due(&mut self, now: Duration) -> Vec<Step> {
        let mut steps = Vec::new();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.advance(index, now, &mut steps);
        }
        let began = |fault| steps.contains(&Step::Start(fault));
        let mut ordered = steps.clone();
        ordered.sort_by_key(|step| match *step {
            Step::Off(fault) | Step::End(fault) if !began(fault) => 0,
            Step::Start(_) | Step::On { .. } => 1,
            Step::Sweep { .. } => 2,
            Step::Off(_) | Step::End(_) => 3,
        });
        ordered
    }

    /// Ends everything at once, and gives the faults that were under way.
    pub fn cancel(&mut self) -> Vec<usize> {
        let live = (0..self.lanes.len())
            .filter(|&index| self.lanes[index].started && !self.lanes[index].ended)
            .collect();
        self.lanes.iter_mut().for_each(|lane| lane.ended = true);
        live
    }

    /// The number of the firing that a hit belongs to. `counted` is the kernel's own.
    pub fn firing(&mut self, fault: usize, counted: u64) -> u32 {
        let lane = &mut self.lanes[fault];
        if lane.pattern == Pattern::Trips {
            return counted as u32;
        }
        lane.firings += u32::from(!lane.round_has_fired);
        lane.round_has_fired = true;
        lane.firings
    }
}

impl Lane {
    fn end(&self) -> Duration {
        self.fault.at + self.fault.lasts
    }

    fn next_round(&self) -> Option<Duration> {
        let has_more = self.pattern != Pattern::Trips
            && self.fault.times.is_none_or(|times| self.firings < times);
        let offset = match self.fault.every {
            Some(every) => every.checked_mul(self.round)?,
            None => (self.round == 0).then_some(Duration::ZERO)?,
        };
        Some(self.fault.at + offset).filter(|&due| has_more && due < self.end())
    }

    fn next_due(&self) -> Option<Duration> {
        match (self.started, self.ended) {
            (_, true) => None,
            (false, _) => Some(self.fault.at),
            (true, _) => [self.pulse_until, self.next_round(), Some(self.end())]
                .into_iter()
                .flatten()
                .min(),
        }
    }

    fn advance(&mut self, fault: usize, now: Duration, steps: &mut Vec<Step>) {
        if self.ended || now < self.fault.at {
            return;
        }
        if !self.started {
            self.started = true;
            steps.push(Step::Start(fault));
            if self.pattern != Pattern::Pulses {
                steps.push(Step::On {
                    fault,
                    until: self.end(),
                    round: 0,
                });
            }
        }
        if self.pulse_until.take_if(|until| *until <= now).is_some() {
            steps.push(Step::Off(fault));
        }
        if now >= self.end() {
            self.ended = true;
            steps.push(Step::End(fault));
            return;
        }
        // After a delay, the rounds that were missed are not made up in a burst.
        let mut latest = None;
        while let Some(due) = self.next_round().filter(|&due| due <= now) {
            latest = Some((self.round, due));
            self.round += 1;
        }
        let Some((round, due)) = latest else {
            return;
        };
        self.round_has_fired = false;
        if self.pattern == Pattern::Sweeps {
            steps.push(Step::Sweep { fault, round });
        } else {
            let until = self
                .fault
                .hold
                .map_or(self.end(), |hold| self.end().min(due + hold));
            self.pulse_until = Some(until);
            steps.push(Step::On {
                fault,
                until,
                round,
            });
        }
    }
}

#[cfg(test)]
mod tests;
