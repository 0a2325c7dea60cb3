//! tokio-postgres on rustls, which no probe on the agent can read. See `drivers/README.md`.

use std::env;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::{Client, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let [_, mode, rounds] = &env::args().collect::<Vec<_>>()[..] else {
        panic!("expected a mode and a number of rounds");
    };
    let [host, port, tls] = ["PGHOST", "PGPORT", "PGSSLMODE"].map(|name| env::var(name).unwrap());
    let settings = format!("host={host} port={port} sslmode={tls} user=postgres");
    for number in 0..rounds.parse().unwrap() {
        let (mut client, connection) = tokio_postgres::connect(&settings, connector()).await?;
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

fn connector() -> MakeRustlsConnect {
    let mut roots = RootCertStore::empty();
    if let Some(path) = env::var_os("SERVER_CERTIFICATE") {
        roots
            .add(CertificateDer::from_pem_file(path).unwrap())
            .unwrap();
    }
    #[expect(
        deprecated,
        reason = "a test on loopback needs no post-quantum key exchange"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    MakeRustlsConnect::new(
        config
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
}
