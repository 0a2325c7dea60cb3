//! The rules across faults: `name` and `after`, and the kinds that a run can have only one of.

use std::iter::successors;

use crate::experiment::Fault;
use crate::experiment::input::{Problem, Section, nearest, quoted};

pub fn check(sections: &[Section], faults: &[Fault]) {
    let leader_of = |fault: &&Fault| faults.iter().find(|other| fault.follows(other));
    for (index, (section, fault)) in sections.iter().zip(faults).enumerate() {
        let (mut earlier, kind) = (faults[..index].iter(), fault.kind.name());
        if fault.name.is_some() && earlier.clone().any(|it| it.name == fault.name) {
            let cause = "an earlier fault has this name";
            section.refuse("name", cause, "give each its own");
        }
        if fault.kind.happens_once() && earlier.any(|it| it.kind.name() == kind) {
            let cause = format!("a run can have one {kind}");
            section.refuse("kind", cause, "put the other in an experiment of its own");
        }
        let Some(after) = &fault.after else {
            continue;
        };
        if leader_of(&fault).is_none() {
            let help = match nearest(after, faults.iter().filter_map(|it| it.name.as_deref())) {
                Some(near) => format!("did you mean {}?", quoted(near)),
                None => "in an experiment file, give the fault that comes first that `name`".into(),
            };
            let problem = Problem::new(format!("no fault is named {}", quoted(after)));
            section.error("after", problem.help(help));
        } else if successors(Some(fault), leader_of)
            .nth(faults.len())
            .is_some()
        {
            let cause = "these faults wait for each other in a circle, so none would be armed";
            section.refuse("after", cause, "leave `after` out of the first");
        }
    }
}
