//! A plan and its parts in words.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::input::quoted;
use super::{Amount, Condition, Connections, Fault, Matcher};
use super::{HealthCheck, Plan, Server, Setup, When, scrub};

impl Plan {
    /// What a run would do, a line for each part, without passwords.
    pub fn describe(&self) -> Vec<String> {
        let plan = self.scrubbed();
        let mut lines = Vec::new();
        let mut add = |label: &str, text: String| lines.push(format!("{label:<11} {text}"));
        add("experiment", plan.name.clone());
        if let Some(hypothesis) = &plan.hypothesis {
            add("hypothesis", one_line(hypothesis));
        }
        add("postgres", plan.postgres.server.to_string());
        match &plan.postgres.setup {
            Some(Setup::Sql(sql)) => add("setup", sql_excerpt(sql)),
            Some(Setup::Command(argv)) => add("setup", command_line(argv)),
            None => {}
        }
        for service in &plan.services {
            add("service", service.to_string());
        }
        let selector = &plan.target.selector;
        match plan.target.share {
            Amount::Percent(100.0) => add("target", selector.to_string()),
            share => add("target", format!("{selector}; {share} of the agents hit")),
        }
        if let Some(load) = &plan.load {
            let ready = load.ready.as_deref().map(one_line);
            let ready = ready.map_or("the server listens".into(), |it| format!("{it} answers"));
            add(
                "load",
                format!("{}, once {ready}", command_line(&load.command)),
            );
        }
        let [baseline, duration, settle] = [plan.baseline, plan.duration, plan.settle].map(span);
        let timing = format!("baseline {baseline}, faults {duration}, settle up to {settle}");
        add("timing", timing);
        for fault in &plan.faults {
            let (start, end) = (span(fault.at), span(fault.at + fault.lasts));
            let name = fault.name.as_deref().map(|it| format!("{it}: "));
            let after = (fault.after.as_deref()).map(|it| format!(" after {} fires", quoted(it)));
            let (name, after) = (name.unwrap_or_default(), after.unwrap_or_default());
            add(
                "fault",
                format!("{name}{fault}; armed from {start} to {end}{after}"),
            );
            if let Some(effects) = fault.kind.server_act().and_then(|it| it.side_effects()) {
                add("server", format!("{} {effects}", fault.kind.name()));
            }
        }
        if let Some(health) = &plan.health {
            let probe = match &health.probe {
                HealthCheck::Command(argv) => command_line(argv),
                HealthCheck::Http(url) => format!("GET {url}"),
                HealthCheck::Sql(sql) => sql_excerpt(sql),
            };
            let (interval, timeout) = (span(health.interval), span(health.timeout));
            let health = format!("{probe}, every {interval}, within {timeout}");
            add("health", health);
        }
        if let Some(abort) = &plan.abort {
            let window = span(abort.window);
            add("abort", format!("when {} for {window}", abort.condition));
        }
        if let Some(argv) = &plan.rollback {
            add("rollback", format!("automatic, and {}", command_line(argv)));
        }
        if let Some(queue) = &plan.queue {
            let lease = queue.lease.map(|it| format!(", leases of {}", span(it)));
            let (delivery, lease) = (queue.delivery, lease.unwrap_or_default());
            add("queue", format!("{delivery} delivery{lease}"));
        }
        if let Some(limit) = plan.expect.recover_within {
            add("expect", format!("recovery within {}", span(limit)));
        }
        for sql in &plan.expect.no_rows {
            add("expect", format!("no rows from {}", sql_excerpt(sql)));
        }
        if let Some(argv) = &plan.expect.command {
            add("expect", format!("success of {}", command_line(argv)));
        }
        if let Some(compare) = &plan.compare {
            let but = compare
                .ignore
                .iter()
                .map(|it| format!(", ignoring {}", one_line(it)));
            add(
                "compare",
                format!("with three runs without faults{}", String::from_iter(but)),
            );
        }
        add("seed", plan.seed.to_string());
        lines
    }
}

/// A duration as the file would spell it: `1m30s`.
pub(super) fn span(duration: Duration) -> String {
    humantime::format_duration(duration)
        .to_string()
        .replace(' ', "")
}

pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn sql_excerpt(sql: &str) -> String {
    quoted(&one_line(sql))
}

pub(super) fn command_line(argv: &[String]) -> String {
    let words =
        argv.iter().map(
            |word| match word.contains(char::is_whitespace) || word.is_empty() {
                true => format!("'{}'", one_line(word)),
                false => one_line(word),
            },
        );
    scrub(&words.collect::<Vec<_>>().join(" "), &[]).into_owned()
}

/// Rounded, so that a probability of 0.07 is not 7.000000000000001%.
pub(super) fn percentage(percent: f64) -> String {
    format!("{}%", (percent * 1e6).round() / 1e6)
}

impl Display for Fault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let trigger = &self.trigger;
        write!(f, "{}", self.kind)?;
        if trigger.when != When::Now {
            write!(f, " {}", trigger.when)?;
        }
        if let Some(sql) = trigger.matcher.as_ref().map(Matcher::text) {
            write!(f, " of {}", sql_excerpt(sql))?;
        }
        if let Some(line) = trigger.request_line() {
            write!(f, " of {}", quoted(&line))?;
        }
        if let Some(silence) = trigger.idle_for {
            write!(f, " for {}", span(silence))?;
        }
        f.write_str(&self.on_service())?;
        let at_most = if trigger.when == When::Now {
            ""
        } else {
            "at most "
        };
        let details = [
            trigger.min_rows.map(|rows| format!("{rows} or more rows")),
            trigger
                .after_bytes
                .map(|bytes| format!("after {bytes} bytes")),
            (trigger.after_request_bytes).map(|bytes| format!("after {bytes} bytes sent")),
            (self.connections != Connections::All)
                .then(|| format!("{} connections", self.connections)),
            self.every
                .map(|every| format!("{at_most}every {}", span(every))),
            self.hold.map(|hold| format!("held {}", span(hold))),
            (self.probability < 1.0)
                .then(|| format!("{} chance", percentage(self.probability * 100.0))),
            (self.skip > 0).then(|| format!("skipping {}", self.skip)),
            self.times.map(|times| match times {
                1 => "once".to_owned(),
                _ => format!("{times} times"),
            }),
        ];
        details
            .iter()
            .flatten()
            .try_for_each(|detail| write!(f, ", {detail}"))
    }
}

impl Display for Amount {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => f.write_str(&percentage(*percent)),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.counted, self.comparison, self.limit)
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disposable => f.write_str("a disposable server"),
            Self::Existing {
                port,
                dsn: Some(dsn),
            } => write!(f, "{dsn}, faults on port {port}"),
            Self::Existing { port, dsn: None } => write!(f, "port {port}, with no dsn to run SQL"),
        }
    }
}
