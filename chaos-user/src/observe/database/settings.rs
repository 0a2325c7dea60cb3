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
        Self {
            dsn,
            invoker: Invoker::detect(),
        }
    }

    pub fn get(&self, keyword: &str) -> Option<String> {
        self.dsn.get(keyword).map(str::to_owned)
    }

    /// The file that `keyword` names, else the one in the user's home if it is there.
    pub fn file(&self, keyword: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(self.invoker.home().join(in_home)).filter(|path| path.exists());
        self.get(keyword).map(PathBuf::from).or_else(usual)
    }

    pub fn list(&self, keyword: &str) -> Vec<String> {
        self.get(keyword)
            .map_or(vec![], |list| list.split(',').map(str::to_owned).collect())
    }
}

pub fn login(settings: &Settings, host: &str, port: u16) -> Config {
    let user = settings
        .get("user")
        .unwrap_or_else(|| settings.invoker.name().to_owned());
    let database = settings.get("dbname").unwrap_or_else(|| user.clone());
    let mut config = Config::new();
    config
        .user(&user)
        .dbname(&database)
        .application_name("pgchaos-observer");

    let stored = || {
        let host = if SOCKET_FOLDERS.contains(&host) {
            "localhost"
        } else {
            host
        };
        let file = settings.file("passfile", ".pgpass")?;
        passfile::password(&file, [host, &port.to_string(), &database, &user])
    };
    if let Some(password) = settings.get("password").or_else(stored) {
        config.password(password);
    }
    if let Some(options) = settings.get("options") {
        config.options(options);
    }
    if let Some(seconds @ 1..) = settings
        .get("connect_timeout")
        .and_then(|text| text.parse().ok())
    {
        config.connect_timeout(Duration::from_secs(seconds));
    }
    config.channel_binding(match settings.get("channel_binding").as_deref() {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    if settings.get("sslnegotiation").as_deref() == Some("direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    config
}

pub fn default_host(port: u16) -> String {
    let has_socket = |folder: &&str| PathBuf::from(format!("{folder}/.s.PGSQL.{port}")).exists();
    SOCKET_FOLDERS
        .into_iter()
        .find(has_socket)
        .unwrap_or("localhost")
        .to_owned()
}
