//! `[postgres]`: which server, on which port, and how it is prepared.

use std::path::Path;

use super::Context;
use crate::experiment::input::{Node, Problem, Section, Value, file, quoted};
use crate::experiment::keys::{Group, Key, Shape, key};
use crate::experiment::values::{argv, integer, text};
use crate::experiment::{Allow, DEFAULT_PORT, Dsn, Postgres, Server, Setup, Target};

const SSH_PORT: u16 = 22;
const LARGEST_SETUP_MIB: u64 = 16;
pub const ADD_A_DSN: &str = "add `dsn` to [postgres], or pass --dsn";

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("dsn", Shape::Text, "The database, as [a URL or libpq's `key=value` pairs](connection-strings.md). pgchaos runs its own SQL there, and started agents get it as `DATABASE_URL` and `PG*`.")
        .flag(Group::Database, "URL", "The database, as a URL or as key=value pairs"),
    key("port", Shape::PORT, "The port that the agents connect to, where a pooler or NAT makes it differ from the `dsn`'s.")
        .flag(Group::Database, "PORT", "The port that the agents connect to [default: the dsn's, else 5432]"),
    key("setup", Shape::Table(r#"{"type": ["string", "object"], "minLength": 1}"#), "Runs before the experiment: the path of an SQL file, SQL itself, or `{ command = […] }`."),
];

#[rustfmt::skip]
pub const SETUP: &[Key] = &[
    key("command", Shape::Command, "Prepares the database, which it finds in `DATABASE_URL`.").required(),
];

pub fn read(section: &Section, target: Option<&Target>, context: &Context) -> Postgres {
    let (dsn, port) = dsn_and_port(section, context);
    let starts_agents = target.map(|target| target.selector.is_started());
    // While the target or this table is in doubt, so is the lack of a database: assume one.
    let may_be_disposable = starts_agents != Some(false) && dsn.is_none() && port.is_none();
    let server = match may_be_disposable || !section.is_sound() {
        true => Server::Disposable,
        false => existing(section, port, dsn, context),
    };
    let setup = setup(section, context.folder);
    if let (Some(Setup::Sql(_)), Server::Existing { dsn: None, .. }) = (&setup, &server) {
        let problem = Problem::new("`setup` has no database to run its SQL in");
        section.error("setup", problem.help(ADD_A_DSN));
    }
    Postgres {
        server,
        setup,
        is_a_copy: false,
    }
}

pub fn for_injection(section: &Section, has_command: bool, context: &Context) -> Server {
    let (dsn, mut port) = dsn_and_port(section, context);
    if has_command && dsn.is_none() && port.is_none() {
        port = inherited_port(section, context);
    }
    existing(section, port, dsn, context)
}

fn dsn_and_port(section: &Section, context: &Context) -> (Option<Dsn>, Option<u16>) {
    let dsn = section.get("dsn", |node| {
        Dsn::parse_with(&text(node)?, context.variable).map_err(|refusal| Problem::new(refusal.0))
    });
    (dsn, section.get("port", |node| integer(node, 1..=u16::MAX)))
}

/// The port that a command will find in the environment.
fn inherited_port(section: &Section, context: &Context) -> Option<u16> {
    let variable = context.variable;
    let of_pgport = variable("PGPORT").and_then(|port| port.trim().parse().ok());
    let of_pgport = of_pgport.filter(|&port| port != 0);
    // In libpq, a service outranks the other variables.
    let service =
        variable("PGSERVICE").and_then(|_| Dsn::parse_with("postgresql://", variable).ok());
    let of_service = service
        .map(|dsn| dsn.port())
        .filter(|&port| port != of_pgport.unwrap_or(DEFAULT_PORT));
    let source = of_service.map_or("PGPORT", |_| "PGSERVICE");
    let of_variables = of_service.or(of_pgport);
    let url = variable("DATABASE_URL").and_then(|url| Dsn::parse_with(&url, variable).ok());
    let of_url = url.as_ref().map(Dsn::port);
    if let (Some(chosen), Some(other)) = (of_variables, of_url)
        && chosen != other
    {
        let cause = format!("aiming at {source}'s {chosen}, although DATABASE_URL says {other}");
        section.warn("port", Problem::new(cause).help("choose with `port`"));
    }
    of_variables.or(of_url)
}

fn existing(section: &Section, port: Option<u16>, dsn: Option<Dsn>, context: &Context) -> Server {
    let key = if section.has("port") { "port" } else { "dsn" };
    let port = port.or(dsn.as_ref().map(Dsn::port)).unwrap_or(DEFAULT_PORT);
    if let Err(problem) = require_not_ssh(port, context.allow) {
        section.error(key, problem);
    }
    if key == "dsn" && dsn.as_ref().is_some_and(Dsn::has_several_ports) {
        let cause = format!("the hosts have different ports, and only {port} is hit");
        section.warn(key, Problem::new(cause).help("choose with `port`"));
    }
    Server::Existing { port, dsn }
}

pub fn require_not_ssh(port: u16, allow: Allow) -> Result<(), Problem> {
    if port != SSH_PORT || allow.ssh_port {
        return Ok(());
    }
    let problem = Problem::new("port 22 is SSH's, and breaking it could lock you out");
    Err(problem.help("if you mean it, pass --allow-ssh-port"))
}

fn setup(section: &Section, folder: &Path) -> Option<Setup> {
    let node = section.node("setup")?;
    match node.value {
        Value::Table(_) => section
            .nested("postgres.setup", Some(node))
            .require("command", r#"["./migrate.sh"]"#, argv)
            .map(Setup::Command),
        _ => section
            .get("setup", |node| setup_sql(node, folder))
            .map(Setup::Sql),
    }
}

fn setup_sql(node: &Node, folder: &Path) -> Result<String, Problem> {
    const FORMS: &str = "`setup` is the path of an SQL file, relative to the experiment file; \
        or SQL itself; or { command = […] }";
    let written = text(node).map_err(|problem| problem.help(FORMS))?;
    let path = folder.join(&written);
    let is_one_word = !written.contains(|c: char| c.is_whitespace() || c == ';');
    let is_named_sql = written.to_lowercase().ends_with(".sql") && !written.contains('\n');
    if !(is_one_word || is_named_sql || path.exists()) {
        return Ok(written);
    }
    file::read_text(&path, LARGEST_SETUP_MIB)
        .map_err(|cause| Problem::new(format!("{} {cause}", quoted(&written))).help(FORMS))
}
