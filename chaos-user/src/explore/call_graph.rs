//! Whose work a statement is, where several functions share a helper.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::map::Map;
use crate::history::Source;

/// Its file and its name.
pub type Function<'a> = (Option<&'a str>, Option<String>);

/// Who calls whom, as far as the recorded stacks show.
pub struct CallGraph<'a> {
    callers: HashMap<Function<'a>, BTreeSet<Function<'a>>>,
    callees: HashMap<&'a Source, BTreeSet<Function<'a>>>,
}

impl<'a> CallGraph<'a> {
    pub fn of(map: &'a Map) -> Self {
        let (mut callers, mut callees) = (HashMap::new(), HashMap::new());
        let calls = map
            .reaches
            .iter()
            .flat_map(|it| it.stack.iter().tuple_windows());
        for (callee, caller) in calls {
            let of_callee: &mut BTreeSet<_> = callers.entry(function(callee)).or_default();
            of_callee.insert(function(caller));
            let of_caller: &mut BTreeSet<_> = callees.entry(caller).or_default();
            of_caller.insert(function(callee));
        }
        Self { callers, callees }
    }

    /// The function whose work a statement is: the innermost that is no helper of several others.
    /// A line that calls several functions, as in a decorator or a router, owns none of them.
    pub fn owner<'b>(&self, stack: impl Iterator<Item = &'b Source>) -> Option<Function<'b>> {
        let mut stack = stack.peekable();
        let mut owner = stack.next()?;
        while (self.callers.get(&function(owner))).is_some_and(|it| it.len() > 1)
            && let Some(caller) =
                stack.next_if(|it| self.callees.get(it).is_none_or(|it| it.len() == 1))
        {
            owner = caller;
        }
        Some(function(owner)).filter(|(_, name)| name.is_some())
    }
}

fn function(source: &Source) -> Function<'_> {
    (source.file.as_deref(), source.qualified_function())
}
