//! `pgchaos daemon`, and the commands that talk to it.

pub mod reset;
pub mod status;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::flags::AllowFlags;
use crate::daemon::{AllowRule, Config, DSN_VARIABLE, Folder, Identity, Policy, Retention, serve};
use crate::experiment::Dsn;
use crate::kernel::require_privileges;
use crate::run::{command_to_retype, require_enabled};

const ACCESS: &str = "Who gets in";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    socket: SocketFlag,
    /// Where runs are kept
    #[arg(long, value_name = "DIR", default_value = "/var/lib/pgchaos")]
    state_dir: PathBuf,
    /// The experiment files that requests may run [default: /etc/pgchaos/experiments]
    #[arg(long, value_name = "DIR")]
    experiments: Option<PathBuf>,
    /// The database, for runs that name none [default: $PGCHAOS_DSN]
    #[arg(long, value_name = "URL")]
    dsn: Option<String>,
    /// Keep at most so many past runs
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    keep_runs: u32,
    /// Keep at most so many MiB of past runs
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    keep_mib: u32,
    /// Let this group's members use the socket
    #[arg(long, value_name = "NAME", help_heading = ACCESS)]
    group: Option<String>,
    /// What others than root may aim at: any, own, cgroup:GLOB, unit:GLOB, container:GLOB,
    /// compose:PROJECT/SERVICE, pod:NAMESPACE/NAME, process:GLOB, experiment:GLOB, listener:PORT
    /// or database. Repeat it for more
    #[arg(long, value_name = "RULE", help_heading = ACCESS)]
    allow: Vec<AllowRule>,
    /// Also serve TCP, such as on 127.0.0.1:7450. It needs a token, and TLS beyond loopback
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = ACCESS)]
    listen: Option<SocketAddr>,
    /// The file that holds the token [default: the token is $PGCHAOS_TOKEN]
    #[arg(long, value_name = "FILE", requires = "listen", help_heading = ACCESS)]
    token_file: Option<PathBuf>,
    /// The certificate with its chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"], help_heading = ACCESS)]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = ACCESS)]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    lifted: AllowFlags,
}

#[derive(Args)]
struct SocketFlag {
    /// The daemon's socket [default: $PGCHAOS_SOCKET, else /run/pgchaos.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl SocketFlag {
    fn path(&self) -> PathBuf {
        let named = self.socket.clone();
        (named.or_else(|| variable("PGCHAOS_SOCKET").map(PathBuf::from)))
            .unwrap_or_else(|| "/run/pgchaos.sock".into())
    }
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    require_privileges(&command_to_retype(require_enabled().is_ok()))?;
    let dsn = arguments.dsn.clone().or_else(|| variable(DSN_VARIABLE));
    dsn.as_deref().map(Dsn::parse).transpose()?;
    let identity = arguments.tls_cert.clone().zip(arguments.tls_key.clone());
    serve(Config {
        socket: arguments.socket.path(),
        group: arguments.group.clone(),
        listen: arguments.listen,
        token_file: arguments.token_file.clone(),
        identity: identity.map(|(certificate, key)| Identity { certificate, key }),
        state_dir: arguments.state_dir.clone(),
        retention: Retention {
            runs: arguments.keep_runs as usize,
            bytes: u64::from(arguments.keep_mib) << 20,
        },
        policy: Policy {
            folder: Folder::open(arguments.experiments.as_deref())?,
            allow_list: arguments.allow.clone(),
            lifted: arguments.lifted.allow(),
            dsn,
        },
    })
    .await?;
    Ok(0)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A bare port, like `localhost`, means loopback.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    (port.parse().map(|port| ([127, 0, 0, 1], port).into()))
        .or_else(|_| text.parse())
        .map_err(|_| "give an IP address and a port, such as 127.0.0.1:7450 or [::]:7450")
}
