//! What the runs without faults showed of the work's course. Its data and its calls have records of their own.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// It ends when it exits, children included.
    Script,
    /// It does not exit, and ends when its data has come to rest.
    Worker,
    /// It ends when its load has exited and its data is at rest.
    Server,
    /// A pytest suite. Each cell runs one test, which judges it.
    Suite,
}

impl Work {
    pub fn never_exits(self) -> bool {
        matches!(self, Self::Worker | Self::Server)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Course {
    pub work: Work,
    /// A script's second run succeeds, changes no compared data and repeats no call.
    pub is_repeatable: bool,
    /// Seconds until a script's exit, or a worker's last change to the data, in the slowest run.
    pub lasts: f64,
    /// The most seconds between two of a worker's changes to the data.
    pub longest_pause: f64,
}

impl Course {
    /// One sentence, for people.
    pub fn describe(&self) -> String {
        let lasts = self.lasts;
        match (self.work, self.is_repeatable) {
            (Work::Script, true) => format!(
                "It is a script: it exits within {lasts:.1} s. It is repeatable, so it is run once more when a fault makes it fail."
            ),
            (Work::Script, false) => format!(
                "It is a script: it exits within {lasts:.1} s. It is not repeatable, so it is never run again after a fault."
            ),
            (Work::Worker, _) => format!(
                "It is a worker: it does not exit, and its data is at rest after {lasts:.1} s."
            ),
            (Work::Server, _) => format!(
                "It is a server: its load ends, and its data is at rest, within {lasts:.1} s."
            ),
            (Work::Suite, _) => format!(
                "It is a pytest suite, which takes {lasts:.1} s. Each cell runs one of its tests."
            ),
        }
    }
}
