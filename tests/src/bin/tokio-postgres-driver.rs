//! tokio-postgres on rustls. See `drivers/README.md`.

use std::{env, thread};

use pgchaos_tests::tls_connector;
use tokio_postgres::{Client, Error};

fn main() {
    let arguments = Vec::from_iter(env::args().chain(["1".into()]));
    let [_, mode, rounds, workers, ..] = &arguments[..] else {
        panic!("expected a mode and a number of rounds");
    };
    thread::scope(|scope| {
        for _ in 0..workers.parse().unwrap() {
            scope.spawn(|| work(mode, rounds.parse().unwrap()).unwrap());
        }
    });
}

#[tokio::main(flavor = "current_thread")]
async fn work(mode: &str, rounds: i32) -> Result<(), Error> {
    let [host, port, tls] = ["PGHOST", "PGPORT", "PGSSLMODE"].map(|name| env::var(name).unwrap());
    let settings = format!("host={host} port={port} sslmode={tls} user=postgres");
    for number in 0..rounds {
        let (mut client, connection) = tokio_postgres::connect(&settings, tls_connector()).await?;
        tokio::spawn(connection);
        for _ in 0..7 {
            store(&mut client, mode, "warmups", number).await?;
        }
        match store(&mut client, mode, "notes", number).await {
            Ok(()) => println!("ok"),
            Err(error) if error.is_closed() => println!("error"),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn store(client: &mut Client, mode: &str, table: &str, number: i32) -> Result<(), Error> {
    let insert = format!("insert into {table} values ($1)");
    if mode == "autocommit" {
        return client.execute(&insert, &[&number]).await.map(drop);
    }
    let transaction = client.transaction().await?;
    transaction.execute(&insert, &[&number]).await?;
    transaction.commit().await
}
