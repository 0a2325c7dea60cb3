//! A damaged history is refused, or judged and drawn.

use super::{Rebuilt, summary};
use crate::fuzzing::{Target, gist};
use crate::history::Verdict;
use crate::sandbox::Invoker;

/// A real run's, in format 1.
const HISTORY: &str = include_str!("fuzz.jsonl");

#[test]
fn histories() {
    let folder = tempfile::tempdir().unwrap();
    let (path, invoker) = (folder.path().join("history.jsonl"), Invoker::detect());
    let target = Target {
        name: "histories",
        samples: &[HISTORY],
        words: "null true false agent-1 agent-9 held orphan stall pending running done 0s 365days",
        rounds: 200,
    };
    target.bytes(|history| {
        std::fs::write(&path, history).unwrap();
        let rebuilt = match Rebuilt::from_history(&path) {
            Ok(rebuilt) => rebuilt,
            Err(error) => {
                assert_ne!(history, HISTORY.as_bytes(), "{error:#}");
                return gist(&error.to_string());
            }
        };
        rebuilt.write(folder.path(), &invoker).unwrap();
        let report = rebuilt.report;
        let is_whole = String::from_utf8_lossy(history).contains("finished");
        assert!(is_whole || report.verdict != Verdict::Held);
        let shown = console::strip_ansi_codes(&summary(&report, folder.path())).into_owned();
        assert!(
            !shown.contains(|c: char| c.is_control() && c != '\n'),
            "{shown:?}"
        );
        let findings = report.findings.iter().map(|finding| finding.kind);
        format!("{:?} {}", report.verdict, findings.collect::<String>())
    });
}
