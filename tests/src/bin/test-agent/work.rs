//! The agent that runs by itself, as pgchaos's started agents have to.

use std::net::ToSocketAddrs;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, thread};

use pgchaos_tests::client::{Client, Login};
use pgchaos_tests::{Failure, patience};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Ends a worker that nobody stopped. Far over `patience`, so that no test passes by it.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Work {
    /// Exit with this status on the first error, instead of connecting again.
    #[arg(long)]
    exit_on_error: Option<u8>,
    /// How long to wait before connecting again.
    #[arg(long, default_value = "100ms", value_parser = humantime::parse_duration)]
    backoff: Duration,
}

impl Work {
    pub fn run(&self) -> ExitCode {
        let name = env::var("PGCHAOS_AGENT").unwrap_or_default();
        println!("working as {name}");
        let deadline = Instant::now() + LIFETIME;
        while let Err(failure) = poll_until(deadline) {
            println!("{failure:?}");
            if let Some(status) = self.exit_on_error {
                return status.into();
            }
            thread::sleep(self.backoff);
            if Instant::now() > deadline {
                break;
            }
        }
        ExitCode::SUCCESS
    }
}

fn poll_until(deadline: Instant) -> Result<(), Failure> {
    let host = env::var("PGHOST").expect("PGHOST");
    let port: u16 = env::var("PGPORT").expect("PGPORT").parse().unwrap();
    let server = (host, port).to_socket_addrs()?.next().unwrap();
    let default = Login::default();
    let login = Login {
        user: env::var("PGUSER").unwrap_or(default.user),
        password: env::var("PGPASSWORD").unwrap_or(default.password),
        database: env::var("PGDATABASE").unwrap_or(default.database),
    };
    let mut client = Client::connect(&server.into(), &login, patience())?;
    while Instant::now() < deadline {
        client.query("select 1")?;
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
