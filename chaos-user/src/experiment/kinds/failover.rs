//! `failover`: the disposable server dies, and its standby answers at the same address.

use super::*;

impl Keys for Failover {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("lag", Shape::Duration, "How far the standby is behind, and so how many seconds of commits are lost. With none it is synchronous.")
            .default("0s").flag(Group::Kind, "TIME", "failover: how far the standby is behind [default: {default}]"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let lag = section.get_or_default("lag", values::duration);
        Some(Self { lag })
    }
}

impl Definition for Failover {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let act = ServerAct::Failover { lag: self.lag };
        (Behaviour::OnServer(act), Once, Failure)
    }

    fn details(&self) -> String {
        match self.lag {
            Duration::ZERO => String::new(),
            lag => format!(" with a lag of {}", span(lag)),
        }
    }
}
