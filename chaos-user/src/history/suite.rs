//! The tests of a pytest suite, as its plugin told of them. This is a stored format.

use serde::{Deserialize, Serialize};

use super::Source;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    pub outcome: TestOutcome,
    /// The exception's class; for `loud`, how the failure showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The first line of the exception's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The test's line at which it was raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestOutcome {
    Passed,
    /// Or it is expected to fail.
    Skipped,
    /// A fixture failed.
    NotRun,
    /// The lost connection reached the test: as its error, or as a 5xx or a failing exit status.
    Loud,
    /// The code under test returned, and a query of the test's own then found its connection lost.
    OwnQuery,
    Failed,
}

/// A test's call lies between `began` and `ended`. Its fixtures come before and after.
#[derive(Clone, Debug)]
pub struct TestRun {
    pub test: String,
    pub began: Option<f64>,
    pub ended: Option<(f64, TestResult)>,
}

#[derive(Clone, Debug, Default)]
pub struct Suite {
    pub tests: Vec<TestRun>,
    /// When pytest was last heard of.
    pub heard: f64,
}

impl Suite {
    pub fn begin(&mut self, test: String, at: f64) {
        let (began, ended) = (Some(at), None);
        self.tests.push(TestRun { test, began, ended });
        self.heard = at;
    }

    pub fn end(&mut self, test: String, result: TestResult, at: f64) {
        // An assertion in its teardown has failed.
        let last = self.tests.last_mut().filter(|it| it.test == test);
        if let Some((_, earlier)) = last.and_then(|it| it.ended.as_mut())
            && earlier.outcome == TestOutcome::Passed
        {
            *earlier = result;
            return;
        }
        let open = (self.tests).pop_if(|it| it.test == test && it.ended.is_none());
        let (began, ended) = (open.and_then(|it| it.began), Some((at, result)));
        self.tests.push(TestRun { test, began, ended });
        self.heard = at;
    }
}

impl TestRun {
    pub fn result(&self) -> Option<&TestResult> {
        self.ended.as_ref().map(|(_, result)| result)
    }

    pub fn outcome(&self) -> Option<TestOutcome> {
        self.result().map(|it| it.outcome)
    }
}

impl TestResult {
    /// Such as ``AssertionError: assert 2 == 1``.
    pub fn describe(&self) -> String {
        let parts = self.error.iter().chain(&self.message);
        Vec::from_iter(parts.filter(|it| !it.is_empty()).cloned()).join(": ")
    }
}
