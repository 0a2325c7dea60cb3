//! libpq's connection service file, which `service=` and `PGSERVICE` refer to.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};

use super::Keywords;

/// libpq has one compiled in: Debian's, the PGDG RPMs', Fedora's, Alpine's or upstream's.
const SYSTEM_FOLDERS: [&str; 5] = [
    "/etc/postgresql-common",
    "/etc/sysconfig/pgsql",
    "/etc",
    "/etc/postgresql",
    "/usr/local/pgsql/etc",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Service {
    pub keywords: Keywords,
    /// A variable that leads any build of libpq to the same file, from any folder.
    pub pointer: Option<Pointer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Pointer {
    File(PathBuf),
    SystemFolder(PathBuf),
}

impl Pointer {
    pub fn variable(&self) -> (&'static str, String) {
        match self {
            Self::File(file) => ("PGSERVICEFILE", file.display().to_string()),
            Self::SystemFolder(folder) => ("PGSYSCONFDIR", folder.display().to_string()),
        }
    }
}

impl Service {
    /// Looks in the user's file, and then in the system's.
    pub fn find(name: &str, variable: &impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let path = |name| std::path::absolute(variable(name)?).ok();
        let own = match path("PGSERVICEFILE") {
            Some(file) => Some((file.clone(), Some(Pointer::File(file)))),
            None => home(variable).map(|home| (home.join(".pg_service.conf"), None)),
        };
        let folders = match path("PGSYSCONFDIR") {
            Some(folder) => vec![folder],
            None => SYSTEM_FOLDERS.map(PathBuf::from).into(),
        };
        let system = folders.into_iter().map(|folder| {
            let file = folder.join("pg_service.conf");
            (file, Some(Pointer::SystemFolder(folder)))
        });
        let mut read = Vec::new();
        for (file, pointer) in own.into_iter().chain(system) {
            let is_named = matches!(pointer, Some(Pointer::File(_)));
            let text = match std::fs::read_to_string(&file) {
                Ok(text) => text,
                Err(error) if error.kind() == ErrorKind::NotFound && !is_named => continue,
                Err(error) => {
                    return Err(format!("cannot read the service file {file:?}: {error}"));
                }
            };
            if let Some(keywords) = section(&text, name, &file)? {
                return Ok(Self { keywords, pointer });
            }
            read.push(format!("{file:?}"));
        }
        Err(match read.is_empty() {
            true => "there is no ~/.pg_service.conf; name its file in PGSERVICEFILE".into(),
            false => format!("it is not in {}", read.join(" or ")),
        })
    }
}

/// The home of the user behind sudo, as whom the agents run.
fn home(variable: &impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let sudoer = variable("SUDO_UID").and_then(|uid| uid.parse().ok());
    match sudoer.filter(|&uid| uid != 0 && Uid::effective().is_root()) {
        Some(uid) => Some(User::from_uid(Uid::from_raw(uid)).ok()??.dir),
        None => variable("HOME").map(PathBuf::from),
    }
}

/// No message quotes a line: any may hold a password.
fn section(text: &str, name: &str, file: &Path) -> Result<Option<Keywords>, String> {
    let heading = format!("[{name}]");
    let mut lines = (1..).zip(text.lines().map(str::trim));
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut keywords = Keywords::default();
    for (number, line) in lines.take_while(|(_, line)| !line.starts_with('[')) {
        let fault = |what| Err(format!("line {number} of {file:?} {what}"));
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with('#') => {}
            _ if line.starts_with("ldap") => {
                return fault("looks it up in LDAP, which pgchaos cannot; write the values out");
            }
            Some(("service", _)) => return fault("names another service, which libpq refuses"),
            Some((keyword, value)) if !value.contains('\0') => {
                keywords.fill(keyword.trim(), value.trim());
            }
            _ => return fault("is not keyword=value"),
        }
    }
    Ok(Some(keywords))
}
