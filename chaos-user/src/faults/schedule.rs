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
    timelines: Vec<Timeline>,
    duration: Duration,
}

/// How far a fault is from knowing when it is armed.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    /// For the fault that its `after` names.
    ForLeader,
    /// That has fired, and the next look at the clock fixes its times.
    ForClock,
    Over,
}

/// How far one fault has got.
struct Timeline {
    /// Its `at` counts from the baseline's end once the wait is over.
    fault: Fault,
    wait: Wait,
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
    pub fn new(faults: &[Fault], duration: Duration) -> Self {
        let timeline = |fault: &Fault| Timeline {
            fault: fault.clone(),
            wait: fault.after.as_ref().map_or(Wait::Over, |_| Wait::ForLeader),
            pattern: Pattern::of(fault),
            started: false,
            ended: false,
            round: fault.skip,
            pulse_until: None,
            firings: 0,
            round_has_fired: false,
        };
        Self {
            timelines: faults.iter().map(timeline).collect(),
            duration,
        }
    }

    pub fn armed_at(&self, fault: usize) -> Duration {
        self.timelines[fault].fault.at
    }

    /// Lets the faults that follow this one begin.
    pub fn note_fired(&mut self, fault: usize) {
        for index in 0..self.timelines.len() {
            let timeline = &self.timelines[index];
            if timeline.wait == Wait::ForLeader
                && timeline.fault.follows(&self.timelines[fault].fault)
            {
                self.timelines[index].wait = Wait::ForClock;
            }
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.timelines.iter().filter_map(Timeline::next_due).min()
    }

    /// The steps due by `now`. What ends comes before what starts, and sweeps come last, so
    /// that a `refuse` of the same instant is in place for the reconnects.
    pub fn take_due(&mut self, now: Duration) -> Vec<Step> {
        let mut steps = Vec::new();
        for (index, timeline) in self.timelines.iter_mut().enumerate() {
            if timeline.wait == Wait::ForClock {
                let fault = &mut timeline.fault;
                fault.at += now;
                fault.lasts = fault.lasts.min(self.duration.saturating_sub(fault.at));
                timeline.wait = Wait::Over;
            }
            timeline.advance(index, now, &mut steps);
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
        let is_live = |timeline: &Timeline| timeline.started && !timeline.ended;
        let live = (0..self.timelines.len()).filter(|&index| is_live(&self.timelines[index]));
        let live = live.collect();
        self.timelines
            .iter_mut()
            .for_each(|timeline| timeline.ended = true);
        live
    }

    /// The number of the firing that a hit belongs to. `counted` is the kernel's own.
    pub fn firing(&mut self, fault: usize, counted: u64) -> u32 {
        self.note_fired(fault);
        let timeline = &mut self.timelines[fault];
        if timeline.pattern == Pattern::Trips {
            return counted as u32;
        }
        timeline.firings += u32::from(!timeline.round_has_fired);
        timeline.round_has_fired = true;
        timeline.firings
    }
}

impl Timeline {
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
        let dues = [self.pulse_until, self.next_round(), Some(self.end())];
        match (self.started, self.ended) {
            (_, true) => None,
            _ if self.wait != Wait::Over => (self.wait == Wait::ForClock).then_some(Duration::ZERO),
            (false, _) => Some(self.fault.at),
            (true, _) => dues.into_iter().flatten().min(),
        }
    }

    fn advance(&mut self, fault: usize, now: Duration, steps: &mut Vec<Step>) {
        if self.ended || self.wait != Wait::Over || now < self.fault.at {
            return;
        }
        let on = |until, round| Step::On {
            fault,
            until,
            round,
        };
        if !self.started {
            self.started = true;
            steps.push(Step::Start(fault));
            if self.pattern != Pattern::Pulses {
                steps.push(on(self.end(), 0));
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
            return steps.push(Step::Sweep { fault, round });
        }
        let until = self
            .end()
            .min(due + self.fault.hold.unwrap_or(self.fault.lasts));
        self.pulse_until = Some(until);
        steps.push(on(until, round));
    }
}

#[cfg(test)]
mod tests;
