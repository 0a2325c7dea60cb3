//! `[load]`: the command that drives a server, and how the server shows that it is ready.

use std::sync::LazyLock;

use hyper::Uri;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::input::{Node, Problem, Section, Value};
use super::keys::{Key, Shape, key};
use super::values::{argv, text};
use super::{Argv, Selector, Target};

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("command", Shape::Command, "Sends the requests, and exits. It and the server get a free port in `PORT`, which `$PORT` in their commands stands for.").required(),
    key("ready", Shape::Either(&Shape::PORT, r#"{"type": "string"}"#), "A port or a URL of the server's. The load starts once it answers.")
        .otherwise("the server listens"),
];

static PORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$PORT\b|\$\{PORT\}").expect("the pattern is valid"));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub command: Argv,
    /// As it was written, since `$PORT` differs in each run.
    pub ready: Option<String>,
}

pub struct Ready {
    pub port: u16,
    pub url: Option<Uri>,
}

impl Load {
    /// `port` is the run's `PORT`.
    pub fn ready(&self, port: u16) -> Option<Ready> {
        parse_ready(&with_port(self.ready.as_ref()?, port))
    }
}

pub fn with_port(text: &str, port: u16) -> String {
    PORT.replace_all(text, port.to_string()).into_owned()
}

pub fn read(section: &Section, target: Option<&Target>) -> Option<Load> {
    if !section.is_present() {
        return None;
    }
    let refuse = |cause: &str, help: &str| section.error_here(Problem::new(cause).help(help));
    match target.map(|it| &it.selector) {
        Some(Selector::Command(started)) if started.test.is_some() => refuse(
            "a test drives its code by itself",
            "leave out [load], or `test` under [target]",
        ),
        Some(Selector::Command(started)) if started.count > 1 => refuse(
            "the copies of the server would share one port",
            "leave out `count`, and have the server start its own workers",
        ),
        Some(Selector::Command(_)) | None => {}
        Some(_) => refuse(
            "a load drives a server that pgchaos starts",
            "give `command` under [target], or `-- COMMAND…`",
        ),
    }
    let ready = section.get("ready", ready);
    let command = section.require("command", "\"python load.py\"", command)?;
    Some(Load { command, ready })
}

/// Any other variable is refused, as in every command.
fn command(node: &Node) -> Result<Argv, Problem> {
    const STAND_IN: &str = "\u{1}";
    let Value::Text(line) = &node.value else {
        return argv(node);
    };
    let words = argv(&Node {
        value: Value::Text(PORT.replace_all(line, STAND_IN).into_owned()),
        place: node.place.clone(),
    })?;
    Ok(Vec::from_iter(
        words.iter().map(|it| it.replace(STAND_IN, "${PORT}")),
    ))
}

fn ready(node: &Node) -> Result<String, Problem> {
    let written = match &node.value {
        Value::Bare(number) => number.clone(),
        _ => text(node)?.trim().into(),
    };
    match parse_ready(&with_port(&written, 1)) {
        Some(_) => Ok(written),
        None => Err(Problem::new("this is neither a port nor an http:// URL").help(
            "write it like 8000 or 'http://127.0.0.1:$PORT/health', in single quotes in a shell",
        )),
    }
}

fn parse_ready(text: &str) -> Option<Ready> {
    let (port, url) = match text.parse::<Uri>().ok().filter(|it| it.scheme().is_some()) {
        // A shell leaves a bare colon where it has replaced `$PORT` by nothing.
        Some(url) if url.authority()?.as_str().ends_with(':') => return None,
        Some(url) => {
            let usual = match url.scheme_str()? {
                "http" => 80,
                "https" => 443,
                _ => return None,
            };
            (url.port_u16().unwrap_or(usual), Some(url))
        }
        None => (text.rsplit(':').next()?.parse().ok()?, None),
    };
    (port != 0).then_some(Ready { port, url })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_is_a_port_or_a_url_and_may_name_the_runs_port() {
        let ready = |text: &str| {
            let ready = parse_ready(&with_port(text, 4711))?;
            Some((ready.port, ready.url.is_some()))
        };
        for text in ["4711", ":4711", "localhost:4711", "$PORT"] {
            assert_eq!(ready(text), Some((4711, false)), "{text}");
        }
        assert_eq!(ready("http://[::1]:${PORT}/up"), Some((4711, true)));
        assert_eq!(ready("http://localhost/up"), Some((80, true)));
        for text in ["http://localhost:/up", "ftp://a", "0", "$PORTAL", "soon"] {
            assert_eq!(ready(text), None, "{text}");
        }
    }
}
