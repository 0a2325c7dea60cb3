//! `[compare]`: three runs without faults, and what a run with faults is expected to share with them.

mod controls;
mod learn;
mod own;
mod snapshots;
mod unusable;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::controls::Controls;
pub use self::learn::{FirstReference, Learning, NoReferences};
pub use self::own::{check_test, make_references};
pub use self::snapshots::Snapshots;
use crate::experiment::Plan;
use crate::history::{Course, Event, ExpectedAnswers, ExpectedCalls};
use crate::observe::ExpectedData;

#[derive(Clone, Serialize, Deserialize)]
pub struct References {
    pub course: Course,
    pub data: ExpectedData,
    pub calls: ExpectedCalls,
    /// With a load.
    pub answers: Option<ExpectedAnswers>,
    /// It holds the snapshots, and goes with the sandbox that made it.
    folder: PathBuf,
}

/// A run's part in a comparison.
#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Comparing {
    /// None; or, with `[compare]`, it has yet to make its references.
    #[default]
    Alone,
    Reference {
        /// Its snapshots go here.
        folder: PathBuf,
        /// What the first reference showed, unless this is the first.
        course: Option<Course>,
        runs_twice: bool,
        /// If the command runs pytest, its tests are recorded. Else that is a script like any other.
        may_be_a_suite: bool,
    },
    With(Box<References>),
    /// It runs one test, and whoever started it sees to the runs of that test without faults.
    Test,
}

impl Comparing {
    pub fn course(&self) -> Option<Course> {
        match self {
            Self::Alone | Self::Test => None,
            Self::Reference { course, .. } => *course,
            Self::With(references) => Some(references.course),
        }
    }

    pub fn references(&self) -> Option<&References> {
        match self {
            Self::With(references) => Some(references),
            _ => None,
        }
    }

    pub fn is_first_reference(&self) -> bool {
        matches!(self, Self::Reference { course: None, .. })
    }

    pub fn may_be_a_suite(&self) -> bool {
        matches!(
            self,
            Self::Reference {
                may_be_a_suite: true,
                ..
            }
        )
    }

    pub fn runs_twice(&self) -> bool {
        matches!(
            self,
            Self::Reference {
                runs_twice: true,
                ..
            }
        )
    }

    /// What the history must know before the agents start.
    pub fn events(&self) -> Vec<Event> {
        let course = self.course().map(|course| Event::References { course });
        let expected = self.references().map(|it| it.calls.clone());
        let calls = expected.map(|expected| Event::ExpectedCalls { expected });
        let expected = self.references().and_then(|it| it.answers.clone());
        let answers = expected.map(|expected| Event::ExpectedAnswers { expected });
        course.into_iter().chain(calls).chain(answers).collect()
    }

    /// The plan with the default of `restart` and the evidence that suit the work.
    pub fn suited(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        plan.suit_to(self.course().is_some_and(|it| it.work.never_exits()));
        // What a failed request explains depends on the rows that the replies count.
        plan.transcribes |= self.references().is_some_and(|it| it.answers.is_some());
        plan
    }
}

impl References {
    /// What is left out of the comparison, or cannot be part of it.
    pub fn notes(&self) -> Vec<String> {
        let unmatched = self.data.unmatched_ignores().into_iter();
        let unmatched =
            unmatched.map(|it| format!("`{it}` in `ignore` names nothing in the database"));
        unmatched.chain(self.calls.notes()).collect()
    }
}
