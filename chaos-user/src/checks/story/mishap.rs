//! How a finding speaks of a hit.

use super::{HitStory, Story, Strike};
use crate::experiment::When;
use crate::history::clock;

const LONGEST_QUOTE: usize = 60;

impl Story {
    /// Such as `reset at 00:04.211`, or `reset on llm at 00:04.211`.
    pub fn describe(&self, strike: Strike) -> String {
        let fault = &self.plan.faults[strike.fault];
        format!(
            "{}{} at {}",
            fault.kind.name(),
            fault.on_service(),
            clock(strike.at)
        )
    }

    /// A clause such as ``agent-3 lost the reply to `COMMIT` at 00:04.211``.
    pub fn mishap(&self, strike: Strike) -> String {
        let HitStory {
            agent,
            statement,
            outcome_unknown,
            ..
        } = &self.hits[strike.index];
        let (fault, time) = (&self.plan.faults[strike.fault], clock(strike.at));
        let quoted = |otherwise: &str| statement.as_deref().map_or(otherwise.into(), quote);
        let loses = fault.kind.ends_connections() || fault.kind.kills();
        let open = if *outcome_unknown {
            " (whose outcome is unknown)"
        } else {
            ""
        };
        match fault.trigger.when {
            When::AfterCommit if loses => format!(
                "{agent} lost the reply to {}{open} at {time}",
                quoted("a commit")
            ),
            When::AfterStatement | When::InFlight if loses => format!(
                "{agent} lost the reply to {}{open} at {time}",
                quoted("a statement")
            ),
            When::BeforeCommit if loses => {
                format!("{agent}'s {} was cut off at {time}", quoted("commit"))
            }
            When::BeforeStatement if loses => {
                format!("{agent}'s {} was cut off at {time}", quoted("statement"))
            }
            _ => {
                let during = statement
                    .as_deref()
                    .map(|sql| format!(" during {}", quote(sql)));
                format!(
                    "the {} hit {agent}{}",
                    self.describe(strike),
                    during.unwrap_or_default()
                )
            }
        }
    }
}

fn quote(statement: &str) -> String {
    match statement.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("`{}…`", &statement[..end]),
        None => format!("`{statement}`"),
    }
}
