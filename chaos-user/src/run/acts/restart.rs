//! `restart`: a fast shutdown of the disposable server and a new start, or the user's command.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Blow;
use super::chore::Chore;
use crate::history::Event;
use crate::observe::Database;
use crate::sandbox::environment;

pub const SERVER: &str = "the server";
/// After the user's command, which need not wait for the server.
const TIME_TO_START: Duration = Duration::from_secs(60);
const BETWEEN_TRIES: Duration = Duration::from_millis(50);

pub async fn restart(chore: Chore<'_>, run: Option<&[String]>) -> Result<()> {
    let (began, doomed) = (Instant::now(), chore.connections.clone());
    chore.tell(move |session| session.doom(&doomed));
    chore.hit(|_| Blow::outside(SERVER));
    for connection in chore.connections.clone() {
        chore.hit(move |session| session.blow_on(&connection));
    }
    let restarted = match run {
        None => own_server(&chore).await.map(Some),
        Some(argv) => users_server(&chore, argv).await.map(|()| None),
    };
    chore.tell(|session| session.reprieve());
    let pid = restarted.context("the server may be down, since its restart failed")?;
    let event = Event::VictimReturned {
        fault: chore.index,
        victim: SERVER.into(),
        pid,
        took_ms: began.elapsed().as_secs_f64() * 1e3,
    };
    chore.record(event);
    Ok(())
}

async fn own_server(chore: &Chore<'_>) -> Result<u32> {
    let _turn = chore.sandbox.turn_to_restart().await;
    chore.sandbox.stop_postgres().await?;
    let (fault, victim) = (chore.index, SERVER.into());
    chore.record(Event::VictimEnded { fault, victim });
    chore.is_live();
    if let Some(hold) = chore.fault.hold {
        let _either_way = tokio::time::timeout(hold, chore.lifted()).await;
    }
    chore.sandbox.start_postgres_again().await
}

async fn users_server(chore: &Chore<'_>, argv: &[String]) -> Result<()> {
    let added = environment(chore.dsn.as_ref());
    chore.sandbox.run_errand(argv, chore.folder, added).await?;
    let Some(database) = chore.dsn.clone().map(Database::new) else {
        return Ok(());
    };
    let patience = Instant::now() + TIME_TO_START;
    loop {
        match database.rows("select 1", 0).await {
            Err(error) if Database::was_refused_by_a_running_server(&error) => return Ok(()),
            Err(_) if Instant::now() < patience => tokio::time::sleep(BETWEEN_TRIES).await,
            outcome => return outcome.map(drop),
        }
    }
}
