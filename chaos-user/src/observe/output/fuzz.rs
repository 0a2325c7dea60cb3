//! An agent may print anything.

use super::parse::Parser;
use crate::experiment::{Draft, Overrides};
use crate::fuzzing::Target;
use crate::history::Event;

const EXPERIMENT: &str = r"
name = 'x'
duration = '1s'
target.pid = 7
fault = [{ kind = 'reset' }]
events = { task_completed = 'Completed (?<task_id>\S+)', regex = '(?<event>\w+) task=(?<task_id>\d*)' }
expect.no_logs = 'panic'
";

/// Seven fields of 300 characters, each of which JSON may spell in six bytes.
const LONGEST_EVENT: usize = 13_000;

#[test]
fn lines_of_output() {
    let draft = Draft::parse(EXPERIMENT, "x.toml", "/").unwrap();
    let parser = Parser::new(&draft.plan(&Overrides::default()).unwrap()).unwrap();
    let target = Target {
        name: "lines of output",
        samples: &[
            r#"{"event":"Job.Done","jobId":7,"worker":"w","ts":1.5,"trace_id":"t","connection_state":"up"}"#,
            "INFO Completed \u{1b}[1m7\u{1b}[0m; claimed task=8; panic",
        ],
        words: r"event task_id write_ok connected null true [] {} \ud800 \u0000 panic",
        rounds: 3000,
    };
    target.text(|line| {
        let events = parser.events("agent-1", line).map(|event| {
            let stored = serde_json::to_string(&event).unwrap();
            assert!(stored.len() < LONGEST_EVENT && !stored.contains('\n'));
            assert_eq!(serde_json::from_str::<Event>(&stored).unwrap(), event);
            stored.matches(':').count()
        });
        events.collect::<Vec<_>>()
    });
}
