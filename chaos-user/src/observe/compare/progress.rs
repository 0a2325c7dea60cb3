//! What a row says about its own work: that it is claimed, done or failed.

use super::names::{ATTEMPTS, ERROR, LOCK, STATE, Words};

/// What a field can say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    State,
    /// The `type` of an event.
    Step,
    Failed,
    Succeeded,
    Error,
    Attempts,
    Finished,
    Lock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Unknown,
    Claimed,
    Done,
    Failed,
}

const FAILED: &str = "fail failed failure error errored exception dead discarded aborted abandoned \
    cancelled canceled retry retrying retryable exceeded timeout timed_out crashed poisoned";
const CLAIMED: &str = "running doing active picked processing claimed locked leased started \
    executing working reserved taken in_progress in_flight inflight sending";
const DONE: &str =
    "done succeeded success successful complete completed finished processed ok sent";

impl Signal {
    pub fn of(field: &str) -> Option<Self> {
        let words = Words::of_field(field);
        Some(if words.ends_with(STATE) {
            Self::State
        } else if words.is("type event event_type action kind") {
            Self::Step
        } else if words.is("failed is_failed failed_at failed_on discarded_at dead dead_at") {
            Self::Failed
        } else if words.is("success succeeded ok") {
            Self::Succeeded
        } else if words.has(ATTEMPTS) {
            Self::Attempts
        } else if Words::of(field).has(ERROR) {
            Self::Error
        } else if words.has(DONE) {
            Self::Finished
        } else if words.has(LOCK) && !words.has("version count") {
            Self::Lock
        } else {
            return None;
        })
    }
}

impl Progress {
    pub fn of<'a>(cells: impl Iterator<Item = (Signal, &'a str)>, states: &mut States) -> Self {
        let (mut state, mut seen) = (Self::Unknown, 0u8);
        for (signal, value) in cells {
            let is_set = !matches!(value, "" | "f" | "false" | "0" | "{}" | "{…}");
            match signal {
                Signal::State | Signal::Step if state == Self::Unknown => {
                    state = states.read(value)
                }
                Signal::Failed if is_set => return Self::Failed,
                Signal::Succeeded if matches!(value, "f" | "false") => return Self::Failed,
                _ => seen |= u8::from(is_set) << signal as u8,
            }
        }
        let has = |signal: Signal| seen & 1 << signal as u8 != 0;
        let is_finished = has(Signal::Finished) || has(Signal::Succeeded);
        match state {
            // An error beside a count of attempts may be that of an earlier attempt.
            Self::Unknown if is_finished && has(Signal::Attempts) => Self::Done,
            Self::Unknown if has(Signal::Lock) && !is_finished => Self::Claimed,
            Self::Unknown if has(Signal::Error) => Self::Failed,
            Self::Unknown if is_finished => Self::Done,
            _ => state,
        }
    }
}

/// The states met so far, since a table has many rows and few states.
#[derive(Default)]
pub struct States(std::collections::HashMap<String, Progress>);

impl States {
    const MOST: usize = 1000;

    fn read(&mut self, state: &str) -> Progress {
        if let Some(&known) = self.0.get(state) {
            return known;
        }
        let words = Words::of(state);
        let lists = [
            (FAILED, Progress::Failed),
            (CLAIMED, Progress::Claimed),
            (DONE, Progress::Done),
        ];
        let found = lists.into_iter().find(|(list, _)| words.has(list));
        let progress = found.map_or(Progress::Unknown, |(_, progress)| progress);
        if self.0.len() < Self::MOST {
            self.0.insert(state.into(), progress);
        }
        progress
    }
}
