//! `terminate`: the server ends the backends of the target's connections.

use super::*;

impl Definition for Terminate {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Backends, Instant, Failure)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::Act
    }

    fn unmet_need(&self, setting: &ServerAndTarget) -> Option<Problem> {
        setting.lacks_login()
    }
}
