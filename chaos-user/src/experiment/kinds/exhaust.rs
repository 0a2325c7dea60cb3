//! `exhaust`: pgchaos takes the server's free connection slots.

use super::*;

impl Definition for Exhaust {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Server, UntilLifted, Failure)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::Act
    }

    fn needs_target() -> bool {
        false
    }

    fn unmet_need(&self, setting: &ServerAndTarget) -> Option<Problem> {
        setting.lacks_login()
    }
}
