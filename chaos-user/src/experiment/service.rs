//! What the agents depend on besides the database: anything that they reach over TCP.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

/// The service that every plan has, and that a fault is on unless it names another.
pub const DATABASE: &str = "database";

/// The database is [`chaos_ebpf::DATABASE`], and the plan's services follow it in their order.
pub type ServiceId = u8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    #[serde(flatten)]
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// A name in lower case, or an IP address in its shortest form. `None` for any host.
    pub host: Option<String>,
    pub port: u16,
}

/// The service of what was stored before there were others.
pub fn database() -> String {
    DATABASE.into()
}

/// Such as ` on llm`, to follow a kind of fault. The database goes without saying.
pub fn on_service(name: &str) -> String {
    match name {
        DATABASE => String::new(),
        name => format!(" on {name}"),
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.host {
            None => write!(f, "port {}", self.port),
            Some(host) if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            Some(host) => write!(f, "{host}:{}", self.port),
        }
    }
}

/// Such as `bus (port 6379)`. One that has no name of its own goes by its address.
impl Display for Service {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.address.to_string() {
            address if address == self.name => f.write_str(&address),
            address => write!(f, "{} ({address})", self.name),
        }
    }
}
