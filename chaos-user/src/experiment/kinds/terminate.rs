//! `terminate`: the server ends the backends of the target's connections.

use super::*;

impl Definition for Terminate {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let act = ServerAct::EndBackends("pg_terminate_backend");
        (Behaviour::OnServer(act), Instant, Failure)
    }
}
