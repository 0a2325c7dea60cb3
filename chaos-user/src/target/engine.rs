//! Asks Docker or Podman for its running containers.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use glob::Pattern;
use serde::Deserialize;

use super::container::Container;
use super::timed_command::output_within;

pub const ENGINES: [&str; 2] = ["docker", "podman"];

/// Docker's client waits for ever for a daemon that hangs.
const PATIENCE: Duration = Duration::from_secs(30);

pub type Labels = HashMap<String, String>;

/// Asks each engine in turn until one has found something, and from then on that one alone: the
/// other may be broken, which matters no more.
#[derive(Default)]
pub struct Engines(OnceLock<&'static str>);

impl Engines {
    /// The error is what the engines said that could not answer, if no other found anything.
    pub fn find(
        &self,
        mut ask: impl FnMut(&str) -> Result<Vec<Container>, String>,
    ) -> Result<Vec<Container>, String> {
        if let Some(engine) = self.0.get() {
            return ask(engine);
        }
        let mut errors = Vec::new();
        for engine in ENGINES {
            match ask(engine) {
                Ok(found) if found.is_empty() => {}
                Ok(found) => {
                    self.0.get_or_init(|| engine);
                    return Ok(found);
                }
                Err(error) => errors.push(error),
            }
        }
        match errors.is_empty() {
            true => Ok(Vec::new()),
            false => Err(errors.join("; ")),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    name: String,
    state: InspectedState,
    #[serde(default)]
    config: InspectedConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InspectedState {
    pid: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InspectedConfig {
    labels: Option<Labels>,
}

/// None if the engine is not installed. An engine that fails has not said that there are none.
pub fn running_in(engine: &str, pattern: &Pattern) -> Result<Vec<Container>, String> {
    let found = if Pattern::escape(pattern.as_str()) == pattern.as_str() {
        inspect(engine, &[pattern.as_str()])?
    } else {
        let listed = ask(engine, &["ps", "--format", "{{.Names}}"])?;
        let names = listed.lines().filter(|name| pattern.matches(name));
        inspect(engine, &Vec::from_iter(names))?
    };
    Ok(found.into_iter().map(|(container, _)| container).collect())
}

/// The running containers that have this label, whatever its value.
pub fn running_with_label(engine: &str, label: &str) -> Result<Vec<(Container, Labels)>, String> {
    let ids = ask(
        engine,
        &["ps", "--quiet", &format!("--filter=label={label}")],
    )?;
    inspect(engine, &Vec::from_iter(ids.lines()))
}

/// Leaves out those that do not run.
fn inspect(engine: &str, names: &[&str]) -> Result<Vec<(Container, Labels)>, String> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let json = ask(
        engine,
        &[&["inspect", "--type", "container", "--"], names].concat(),
    )?;
    if json.trim().is_empty() {
        return Ok(Vec::new());
    }
    let inspected: Vec<Inspected> = serde_json::from_str(&json)
        .map_err(|error| format!("cannot read what `{engine} inspect` printed: {error}"))?;
    let running = inspected.into_iter().filter(|it| it.state.pid != 0);
    let with_labels = |it: Inspected| {
        let container = Container {
            name: it.name.trim_start_matches('/').to_owned(),
            id: it.id,
            pid: it.state.pid,
        };
        (container, it.config.labels.unwrap_or_default())
    };
    Ok(running.map(with_labels).collect())
}

/// What `docker version` says of the engine.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Server {
    pub version: String,
    pub kernel_version: Option<String>,
}

/// `None` where `docker` has no server, as when it is Podman under that name.
pub fn docker_server() -> Result<Option<Server>, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Versions {
        server: Option<Server>,
    }
    let json = ask("docker", &["version", "--format={{json .}}"])?;
    let versions: Versions = serde_json::from_str(&json)
        .map_err(|error| format!("cannot read what `docker version` printed: {error}"))?;
    Ok(versions.server)
}

/// Gives its standard output.
fn ask(engine: &str, arguments: &[&str]) -> Result<String, String> {
    let what = format!("`{engine} {}`", arguments[0]);
    let output = match output_within(Command::new(engine).args(arguments), PATIENCE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            return Err(format!("{what} gave no answer in {PATIENCE:?}"));
        }
        output => output.map_err(|error| format!("cannot run {what}: {error}"))?,
    };
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() || says_no_such_container(&said) {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let mut said = Vec::from_iter(said.split_whitespace()).join(" ");
    if said.is_empty() {
        said = "it gave no cause".into();
    }
    Err(format!("{what} failed ({}): {said}", output.status))
}

/// Both engines fail for a name that they lack, and still print the others that were asked for.
fn says_no_such_container(stderr: &str) -> bool {
    let stderr = stderr.to_lowercase();
    stderr.contains("no such container") || stderr.contains("no such object")
}

#[test]
fn only_a_missing_container_is_an_answer() {
    for (stderr, is_answer) in [
        ("Error response from daemon: No such container: db", true),
        ("Error: No such object: db", true),
        ("Error: inspecting object: no such container db", true),
        (
            "dial unix /run/docker.sock: connect: no such file or directory",
            false,
        ),
        ("", false),
    ] {
        assert_eq!(says_no_such_container(stderr), is_answer, "{stderr}");
    }
}

#[test]
fn a_broken_engine_matters_only_until_the_other_has_found_the_container() {
    let engines = Engines::default();
    let find = |is_running: bool| {
        let (name, id) = (String::new(), String::new());
        let found = Vec::from_iter(is_running.then_some(Container { name, id, pid: 1 }));
        let ask = |engine: &str| match engine {
            "docker" => Err("down".to_owned()),
            _ => Ok(found.clone()),
        };
        engines.find(ask).map(|found| found.len())
    };
    let answers = [false, true, false].map(find);
    assert_eq!(answers, [Err("down".into()), Ok(1), Ok(0)]);
}
