//! What a connection string asks of the server and of the session, in any driver's spelling.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Dsn;
use crate::experiment::Refusal;

const AUTH_METHODS: [&str; 7] = [
    "password",
    "md5",
    "gss",
    "sspi",
    "scram-sha-256",
    "oauth",
    "none",
];

/// One server of those that a connection string names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    /// `None` for a Unix socket, and for a name that is yet to be resolved.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Endpoint {
    pub fn is_unix_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, port {}", self.host, self.port)
    }
}

/// A kind of session, as `target_session_attrs` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionKind {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

impl Dsn {
    /// The kinds of session that will do, the best first. Each gets a pass over all the hosts.
    pub fn wanted_sessions(&self) -> Result<&'static [SessionKind], Refusal> {
        use SessionKind::*;
        let jdbc = self.get("targetServerType");
        let wanted: &[_] = match (jdbc, self.get("target_session_attrs")) {
            (Some("any"), _) | (None, None | Some("any")) => &[Any],
            (Some("primary" | "master"), _) | (None, Some("read-write")) => &[ReadWrite],
            (Some("secondary" | "slave"), _) | (None, Some("read-only")) => &[ReadOnly],
            (Some("preferSecondary" | "preferSlave"), _) => &[ReadOnly, Any],
            (Some("preferPrimary"), _) => &[ReadWrite, Any],
            (None, Some("primary")) => &[Primary],
            (None, Some("standby")) => &[Standby],
            (None, Some("prefer-standby")) => &[Standby, Any],
            // Npgsql reads the same variable.
            (None, Some("prefer-primary")) => &[Primary, Any],
            (Some(_), _) => {
                return Err(Refusal::new(
                    "`targetServerType` is not one of any, primary, secondary, preferPrimary and \
                     preferSecondary",
                ));
            }
            (None, Some(_)) => {
                return Err(Refusal::new(
                    "`target_session_attrs`, or PGTARGETSESSIONATTRS, is not one of any, \
                     read-write, read-only, primary, standby and prefer-standby",
                ));
            }
        };
        // Any server would do, and the writable one has the locks, and rows that do not lag.
        Ok(match self.balances_load()? && wanted == [Any] {
            true => &[ReadWrite, Any],
            false => wanted,
        })
    }

    /// Whether the agents try the hosts in a random order.
    pub fn balances_load(&self) -> Result<bool, Refusal> {
        match self.get("load_balance_hosts") {
            Some("random") => Ok(true),
            None | Some("disable") => Ok(self.get("loadBalanceHosts") == Some("true")),
            Some(_) => Err(Refusal::new(
                "`load_balance_hosts`, or PGLOADBALANCEHOSTS, is neither disable nor random",
            )),
        }
    }

    /// The methods of authentication that `require_auth` lets the server ask for. `None` for any.
    pub fn allowed_auth(&self) -> Result<Option<Vec<&'static str>>, Refusal> {
        let Some(list) = self.get("require_auth").or(self.get("requireAuth")) else {
            return Ok(None);
        };
        let is_negated = list.starts_with('!');
        let mark = if is_negated { "!" } else { "" };
        let named = (list.split(',')).map(|item| {
            item.strip_prefix(mark)
                .filter(|it| AUTH_METHODS.contains(it))
        });
        let named: Vec<_> = named.collect::<Option<_>>().ok_or_else(|| {
            Refusal(format!(
                "`require_auth`, or PGREQUIREAUTH, takes a list from {}, with a ! before all or none",
                AUTH_METHODS.join(", ")
            ))
        })?;
        let allowed = AUTH_METHODS.into_iter();
        let allowed = allowed.filter(|method| named.contains(method) != is_negated);
        Ok(Some(allowed.collect()))
    }

    /// The `search_path` that a parameter gives the agents' sessions, other than through `options`.
    pub fn search_path(&self) -> Option<String> {
        // Prisma's is one name. pgjdbc's and Django's is a list, and asyncpg and pgx pass a setting on.
        let name = self.get("schema");
        let quoted = name.map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
        let list = self.get("currentSchema").or(self.get("search_path"));
        list.map(str::to_owned).or(quoted)
    }
}
