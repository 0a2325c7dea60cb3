//! The reports: `pgchaos report` on stored histories, the page in a browser, and a run's files.

mod damage;
mod files;
mod junit;
mod outages;
mod page;
mod released;
mod sources;
mod staged;
mod terminal;
mod timeline;

use pgchaos_tests::Pgchaos;
use pgchaos_tests::pretend::Pretend;

const REPORTS: [&str; 3] = ["out/report.json", "out/junit.xml", "out/report.html"];

/// Would act, if it were taken for HTML, XML, a template or a terminal's commands.
const MARKUP: &str = r#""'></style></title><script>document.title='ran'</script><img src=x onerror="document.title='ran'">]]>&amp;{{ 6*7 }}"#;
const CONTROLS: &str = "\x1b[2J\x1b]0;title\x07\0\r\n\u{9b}\u{202e}\u{ffff}";

fn stored(run: &Pretend) -> Pgchaos {
    let pgchaos = Pgchaos::create();
    run.write(&pgchaos.path("out"));
    pgchaos
}

#[track_caller]
fn reported(run: &Pretend) -> Pgchaos {
    let pgchaos = stored(run);
    pgchaos
        .call("report out")
        .finish()
        .exits(run.has_bugs.into());
    pgchaos
}

fn careful() -> Pretend {
    Pretend {
        has_bugs: false,
        ..Pretend::default()
    }
}

fn hostile() -> Pretend {
    Pretend {
        text: format!("{MARKUP}{CONTROLS}"),
        ..Pretend::default()
    }
}

fn crowd(agents: u64) -> Pretend {
    Pretend {
        agents,
        tasks: agents * 10,
        ..Pretend::default()
    }
}

fn has_controls(text: &str) -> bool {
    text.contains(|c: char| c != '\n' && c.is_control() || matches!(c, '\u{202e}' | '\u{ffff}'))
}
