//! The findings of an earlier map, which no longer fail this one. They are told by their statement
//! and their function's name, so lines may move, and files and tests may be renamed.

use super::call_graph::CallGraph;
use super::map::{Cell, Map};

pub struct Baseline(Vec<Known>);

struct Known {
    finding: String,
    statement: String,
    function: Option<String>,
}

impl Baseline {
    pub fn of(map: &Map) -> Self {
        let graph = CallGraph::of(map);
        let findings = map.cells.iter().flat_map(|cell| {
            let function = graph.owner(cell.stack()).and_then(|(_, name)| name);
            cell.finding_kinds().into_iter().map(move |kind| Known {
                finding: kind.into(),
                statement: cell.point.statement.clone(),
                function: function.clone(),
            })
        });
        Self(findings.collect())
    }

    pub(super) fn has(&self, finding: &str) -> bool {
        self.0.iter().any(|it| it.finding == finding)
    }

    /// The same statement is a new finding in another function, unless the old one has been renamed.
    pub(super) fn has_at(
        &self,
        finding: &str,
        cell: &Cell,
        (map, graph): (&Map, &CallGraph),
    ) -> bool {
        let statement = &cell.point.statement;
        let own = graph.owner(cell.stack()).and_then(|(_, name)| name);
        let still_sends_it = |name: &str| {
            let reaches = map.reaches.iter().filter(|it| it.statement == *statement);
            (reaches.flat_map(|it| &it.stack))
                .any(|it| it.qualified_function().as_deref() == Some(name))
        };
        self.0.iter().any(|known| {
            let functions = known.function.as_deref().zip(own.as_deref());
            (known.finding == finding && known.statement == *statement)
                && functions.is_none_or(|(old, new)| old == new || !still_sends_it(old))
        })
    }
}
