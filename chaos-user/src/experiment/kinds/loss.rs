//! `loss`: each packet is dropped by chance.

use chaos_ebpf::Chance;

use super::*;

impl Keys for Loss {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("percent", Shape::OrPercentage(r#"{"type": "number", "minimum": 0, "maximum": 100}"#), "Packets lost, from 0 to 100. `0.5` is half a percent.")
            .required().flag(Group::Kind, "PERCENT", "loss: how many packets in a hundred are lost"),
        blackhole::DIRECTION,
    ];

    fn read(section: &Section) -> Option<Self> {
        let Blackhole { direction } = Blackhole::read(section)?;
        let percent = section.require("percent", "10", values::percent)?;
        if percent == 0.0 {
            let problem = Problem::new("with `percent = 0` no packet is lost");
            section.warn("percent", problem);
        }
        Some(Self { percent, direction })
    }
}

impl Definition for Loss {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let (direction, chance) = (self.direction, Chance::of(self.percent / 100.0));
        (Behaviour::Drop { direction, chance }, UntilLifted, Slowness)
    }

    fn details(&self) -> String {
        let Self { percent, direction } = *self;
        format!(" {percent}%{}", Blackhole { direction }.details())
    }
}
