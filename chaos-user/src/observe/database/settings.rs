//! libpq's keywords and defaults, as the driver wants them.

use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::passfile;
use crate::experiment::Dsn;
use crate::sandbox::Invoker;

/// Where distributions put the socket. Upstream's own choice is /tmp.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The connection string, and the user whose files fill its gaps.
pub struct Settings {
    pub dsn: Dsn,
    invoker: Invoker,
}

impl Settings {
    pub fn new(dsn: Dsn) -> Self {
        let invoker = Invoker::detect();
        Self { dsn, invoker }
    }

    /// The file that `keyword` names, else the one in the user's home if it is there.
    pub fn file(&self, keyword: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(self.invoker.home().join(in_home)).filter(|path| path.exists());
        self.dsn.get(keyword).map(PathBuf::from).or_else(usual)
    }

    pub fn list(&self, keyword: &str) -> Vec<&str> {
        let list = self.dsn.get(keyword);
        list.map_or(vec![], |list| list.split(',').collect())
    }
}

pub fn login(settings: &Settings, host: &str, port: u16) -> Config {
    let dsn = &settings.dsn;
    let user = dsn.get("user").unwrap_or(settings.invoker.name());
    let database = dsn.get("dbname").unwrap_or(user);
    let mut config = Config::new();
    config.user(user).dbname(database);
    config.application_name(super::OBSERVER);

    let stored = || {
        let is_local = SOCKET_FOLDERS.contains(&host);
        let host = if is_local { "localhost" } else { host };
        let file = settings.file("passfile", ".pgpass")?;
        passfile::password(&file, [host, &port.to_string(), database, user])
    };
    if let Some(password) = dsn.get("password").map(str::to_owned).or_else(stored) {
        config.password(password);
    }
    if let Some(options) = dsn.get("options") {
        config.options(options);
    }
    if let Some(Ok(seconds @ 1..)) = dsn.get("connect_timeout").map(str::parse) {
        config.connect_timeout(Duration::from_secs(seconds));
    }
    config.channel_binding(match dsn.get("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    if dsn.get("sslnegotiation") == Some("direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    config
}

pub fn default_host(port: u16) -> String {
    let has_socket = |folder: &&str| PathBuf::from(format!("{folder}/.s.PGSQL.{port}")).exists();
    let folder = SOCKET_FOLDERS.into_iter().find(has_socket);
    folder.unwrap_or("localhost").to_owned()
}
