//! `restart`: a fast shutdown of the disposable server and a new start, or the user's command.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::task::{Report, Task};
use crate::history::Event;
use crate::observe::Database;

pub const SERVER: &str = "the server";
/// After the user's command, which need not wait for the server.
const TIME_TO_START: Duration = Duration::from_secs(60);
const BETWEEN_TRIES: Duration = Duration::from_millis(50);

pub async fn restart(task: Task<'_>, run: Option<&[String]>) -> Result<()> {
    let restarting = async {
        match run {
            None => own_server(&task).await.map(Some),
            Some(argv) => users_server(&task, argv).await.map(|()| None),
        }
    };
    with_server_down(&task, restarting).await
}

/// `outage` ends the server, brings one back, and gives its PID if it knows that.
pub async fn with_server_down(
    task: &Task<'_>,
    outage: impl Future<Output = Result<Option<u32>>>,
) -> Result<()> {
    let began = Instant::now();
    task.mark_terminating(task.connections.clone());
    task.report(Report::HitOutside(SERVER));
    task.report(Report::Hit(task.connections.clone()));
    let restarted = outage.await;
    task.report(Report::Terminated);
    let pid = restarted.context("the server may be down, since its restart failed")?;
    let event = Event::VictimReturned {
        fault: task.index,
        victim: SERVER.into(),
        pid,
        took_ms: began.elapsed().as_secs_f64() * 1e3,
    };
    task.report(Report::Record(event));
    Ok(())
}

async fn own_server(task: &Task<'_>) -> Result<u32> {
    let _turn = task.sandbox.postgres.turn_to_restart().await;
    task.sandbox.postgres.stop().await?;
    report_down(task);
    task.held().await;
    task.sandbox.postgres.start_again().await
}

pub fn report_down(task: &Task) {
    let (fault, victim) = (task.index, SERVER.into());
    task.report(Report::Record(Event::VictimEnded { fault, victim }));
    task.report(Report::Live);
    task.resume_after_its_end();
}

async fn users_server(task: &Task<'_>, argv: &[String]) -> Result<()> {
    task.sandbox.undo_commands.run(task.call(argv)).await?;
    task.resume_after_its_end();
    let Ok(database) = task.dsn().cloned().map(Database::new) else {
        return Ok(());
    };
    let deadline = Instant::now() + TIME_TO_START;
    loop {
        match database.rows("select 1", 0).await {
            Err(error) if Database::was_refused_by_a_running_server(&error) => return Ok(()),
            Err(_) if Instant::now() < deadline => tokio::time::sleep(BETWEEN_TRIES).await,
            outcome => return outcome.map(drop),
        }
    }
}
