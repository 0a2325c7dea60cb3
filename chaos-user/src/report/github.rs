//! Annotations for GitHub Actions, as its workflow commands on standard output.

use itertools::Itertools;

use super::clues::line_to_mark;
use super::text::{legible, shortened};
use super::{Report, Workspace};
use crate::history::Source;
use crate::history::spool::STDOUT;

/// Each line is cut by itself, so that a long statement does not cost the cure.
const LONGEST_LINE: usize = 1000;

pub struct Annotation {
    /// A notice, which does not show as a failure.
    pub is_known: bool,
    pub source: Option<Source>,
    pub title: String,
    pub lines: Vec<String>,
}

impl Annotation {
    pub fn command(&self, workspace: &Workspace) -> String {
        let level = if self.is_known { "notice" } else { "error" };
        let source = self.source.as_ref();
        let file = source.and_then(|it| workspace.file_of(it));
        let line = source.and_then(|it| it.line).filter(|_| file.is_some());
        let properties = [
            ("file", file),
            ("line", line.map(|it| it.to_string())),
            ("title", Some(self.title.clone())),
        ];
        let mut properties = properties.into_iter().filter_map(|(key, value)| {
            let value = escaped(&value?).replace(':', "%3A").replace(',', "%2C");
            Some(format!("{key}={value}"))
        });
        let mut lines = self.lines.iter().map(|it| shortened(it, LONGEST_LINE));
        let message = escaped(&lines.join("\n"));
        format!("::{level} {}::{message}", properties.join(","))
    }
}

/// `legible` leaves no carriage return to escape.
fn escaped(text: &str) -> String {
    legible(text).replace('%', "%25").replace('\n', "%0A")
}

/// Does nothing outside GitHub Actions.
pub fn annotate(workspace: &Workspace, annotations: impl Iterator<Item = Annotation>) {
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true") {
        let commands: String = annotations.map(|it| it.command(workspace) + "\n").collect();
        let _the_reports_have_it_too = STDOUT.push(commands.as_bytes());
    }
}

pub fn annotate_run(report: &Report) {
    annotate(&Workspace::around(&report.folder), annotations(report));
}

/// One for each kind of finding at each line, the most harmful first.
fn annotations(report: &Report) -> impl Iterator<Item = Annotation> {
    let findings = report.findings_by_harm().into_iter().flatten();
    let placed = findings.filter_map(|it| {
        let source = line_to_mark(it.source.as_ref(), &it.evidence)?;
        Some((it, source))
    });
    let placed = placed.unique_by(|(finding, source)| (finding.kind, source.clone()));
    placed.map(|(finding, source)| Annotation {
        is_known: false,
        source: Some(source),
        title: format!("pgchaos: {}", finding.kind),
        lines: vec![finding.summary.clone(), format!("cure: {}", finding.cure)],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Finding;
    use crate::report::Rebuilt;

    #[test]
    fn a_run_marks_each_known_line_once_for_each_kind() {
        let history = concat!(env!("CARGO_MANIFEST_DIR"), "/src/report/fuzz.jsonl");
        let mut report = Rebuilt::from_history(history.as_ref()).unwrap().report;
        let finding = |kind, file: Option<&str>| Finding {
            kind,
            source: file.map(|it| Source {
                file: Some(it.into()),
                ..Source::default()
            }),
            ..Finding::default()
        };
        report.findings = vec![
            finding("stuck-task", Some("a.py")),
            finding("stuck-task", Some("a.py")),
            finding("retry-storm", None),
            finding("lost-write", Some("a.py")),
        ];
        let titles = annotations(&report).map(|it| it.title).collect_vec();
        assert_eq!(titles, ["pgchaos: lost-write", "pgchaos: stuck-task"]);
    }

    #[test]
    fn no_text_ends_a_property_or_starts_a_command() {
        let annotation = Annotation {
            is_known: false,
            source: Some(Source {
                file: Some("a,b:c%.py".into()),
                line: Some(7),
                function: None,
                within: None,
            }),
            title: "x::y".into(),
            lines: vec!["100%0A, a: b\r\n::stop-commands::x".into(), "z".into()],
        };
        assert_eq!(
            annotation.command(&Workspace::within(None, "/srv".as_ref())),
            "::error file=a%2Cb%3Ac%25.py,line=7,title=x%3A%3Ay::100%250A, a: b %0A::stop-commands::x%0Az"
        );
    }
}
