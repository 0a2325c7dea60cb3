//! The program that is both the target and the bystander. It has no timeout, so that a connection
//! that was left half cut holds it up for good.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use pgchaos_tests::tls_connector;
use tokio::time::sleep;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error};

/// Each transfer is two rows that cancel out, with a seal that shows any altered byte.
pub const SCHEMA: &str = "create table entries (transfer text, amount int, seal text)";
/// The backend that each visit starts would otherwise be most of a soak's cost.
const PAUSES_BETWEEN_VISITS: u32 = 6;
const SEAL_REPEATS: usize = 100;

/// Ends a worker whose soak was itself killed.
const LIFETIME: Duration = Duration::from_secs(600);

static MUST_FINISH: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Worker {
    name: String,
    /// Gets a line for each transfer that was confirmed, and for each error.
    diary: PathBuf,
    /// Between transfers on the steady connection.
    #[arg(long, value_parser = humantime::parse_duration)]
    pause: Duration,
    /// Cancel a statement on each visit.
    #[arg(long)]
    cancels: bool,
    /// When stdin ends, use each connection once more, and exit.
    #[arg(long)]
    until_end_of_input: bool,
}

#[derive(Clone, Copy, Debug)]
enum Role {
    /// Transfers on one connection.
    Steady,
    /// Sits on a lock, and so sends nothing that would mend its connection.
    Idle,
    /// Connects for each transfer.
    Visiting,
}

/// The transfers that are not exactly what a worker sent, once.
pub fn damaged() -> String {
    format!(
        "select transfer from entries group by transfer having count(*) <> 2 or sum(amount) <> 0
             or bool_or(seal <> repeat(transfer, {SEAL_REPEATS}))"
    )
}

impl Worker {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) {
        if self.until_end_of_input {
            thread::spawn(|| {
                io::stdin().lines().for_each(drop);
                MUST_FINISH.store(true, Ordering::Relaxed);
            });
        }
        let [steady, idle, visiting] =
            [Role::Steady, Role::Idle, Role::Visiting].map(|role| self.play(role));
        let all = async { tokio::join!(steady, idle, visiting) };
        tokio::time::timeout(LIFETIME, all).await.unwrap();
    }

    async fn play(&self, role: Role) {
        let mut serial = 0;
        while let Err(error) = self.keep_at(role, &mut serial).await {
            let state = error.code().map_or("-", SqlState::code);
            self.write(&format!("error {state} {role:?} {error:?}"));
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn keep_at(&self, role: Role, serial: &mut u32) -> Result<(), Error> {
        let mut client = self.connect().await?;
        if let Role::Idle = role {
            let lock = "select pg_advisory_lock(pg_backend_pid())";
            client.batch_execute(lock).await?;
            rest(&client, LIFETIME).await;
            return client.batch_execute("select").await;
        }
        loop {
            let is_last = MUST_FINISH.load(Ordering::Relaxed);
            *serial += 1;
            let transfer = format!("{}-{role:?}-{}-{serial}", self.name, std::process::id());
            store(&mut client, &transfer).await?;
            self.write(&format!("stored {transfer}"));
            if is_last {
                return Ok(());
            }
            if let Role::Visiting = role {
                if self.cancels {
                    cancel_a_nap(&client).await?;
                }
                rest(&client, self.pause * PAUSES_BETWEEN_VISITS).await;
                client = self.connect().await?;
            } else {
                rest(&client, self.pause).await;
            }
        }
    }

    async fn connect(&self) -> Result<Client, Error> {
        let mut config: Config = env::var("DATABASE_URL").unwrap().parse()?;
        if let Ok(address) = env::var("SOAK_ADDRESS") {
            config.hostaddr(address.parse().unwrap());
        }
        config.application_name(&self.name);
        let (client, connection) = config.connect(tls_connector()).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    fn write(&self, line: &str) {
        let mut diary = fs::File::options().append(true).open(&self.diary).unwrap();
        diary.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

async fn rest(client: &Client, at_most: Duration) {
    let began = Instant::now();
    while !MUST_FINISH.load(Ordering::Relaxed) && !client.is_closed() && began.elapsed() < at_most {
        sleep(Duration::from_millis(30)).await;
    }
}

async fn store(client: &mut Client, transfer: &str) -> Result<(), Error> {
    let (transaction, seal) = (client.transaction().await?, transfer.repeat(SEAL_REPEATS));
    let insert = "insert into entries values ($1, $2, $3) returning seal";
    let insert = transaction.prepare(insert).await?;
    for amount in [7, -7] {
        transaction
            .query(&insert, &[&transfer, &amount, &seal])
            .await?;
    }
    transaction.commit().await
}

async fn cancel_a_nap(client: &Client) -> Result<(), Error> {
    let token = client.cancel_token();
    let nap = client.batch_execute("select pg_sleep(0.02)");
    match tokio::join!(nap, token.cancel_query(tls_connector())) {
        (Err(error), _) if error.code() != Some(&SqlState::QUERY_CANCELED) => Err(error),
        (_, asked) => asked,
    }
}
