//! `throttle`: each agent keeps `cpu` percent of one processor.

use super::*;
use crate::experiment::describe::percentage;

/// The kernel's default. At 1% it gives the shortest quota that the kernel takes.
const PERIOD_MICROSECONDS: f64 = 100_000.0;

impl Keys for Throttle {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("cpu", Shape::Json(r#"{"type": ["string", "number"], "pattern": "^[0-9.]+ *%$", "minimum": 0.01, "maximum": 1}"#), r#"The part of one processor that each agent keeps, from 1%: `"10%"` or `0.1`."#)
            .required().flag(Group::Kind, "PERCENT", "throttle: the part of one processor that each agent keeps, such as 10%"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let cpu = section.require("cpu", "\"10%\"", values::cpu)?;
        Some(Self { cpu })
    }
}

impl Definition for Throttle {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let quota = (PERIOD_MICROSECONDS * self.cpu / 100.0).round();
        let act = ProcessAct::limit("cpu.max", move |_| format!("{quota} {PERIOD_MICROSECONDS}"));
        (Behaviour::OnProcesses(act), UntilLifted, Slowness)
    }

    fn details(&self) -> String {
        format!(" to {} of a processor", percentage(self.cpu))
    }
}
