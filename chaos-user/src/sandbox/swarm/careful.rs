//! The worker that knows an error leaves the outcome open, and asks the database what happened.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::{Agent, POLL_INTERVAL, WORK};

/// It takes back a task of its own, whose claim or commit was cut, and one whose owner has died.
const CLAIM: &str = "
    update tasks set state = 'running', owner = $1, claimed_at = now()
    where id = (select id from tasks
                where state <> 'done'
                  and (state = 'pending' or owner = $1 or claimed_at < now() - interval '5 s')
                order by id limit 1 for update skip locked)
    returning id";
/// The key makes a second attempt harmless, whoever makes it.
const RECORD_EFFECT: &str = "
    insert into effects (task_id, agent, idempotency_key) values ($1, $2, 'task-' || $1)
    on conflict (idempotency_key) do nothing";
const MARK_DONE: &str = "update tasks set state = 'done' where id = $1";

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// A server that acknowledges and never answers trips no timeout of TCP's.
const STEP_LIMIT: Duration = Duration::from_secs(2);
/// Should the connection die unknown to the server, this frees the transaction's locks.
pub const BOUND_TRANSACTIONS: &str = "-c idle_in_transaction_session_timeout=1s";

pub async fn run(agent: &Agent) -> ! {
    let mut failures = 0;
    loop {
        if let Ok(Ok(mut client)) = timeout(CONNECT_LIMIT, agent.connect()).await {
            while let Ok(Ok(())) = timeout(STEP_LIMIT, step(&mut client, agent)).await {
                failures = 0;
            }
        }
        let pause = backoff(failures, fastrand::f64());
        failures = failures.saturating_add(1);
        eprintln!("no connection; trying again in {} ms", pause.as_millis());
        sleep(pause).await;
    }
}

async fn step(client: &mut Client, agent: &Agent) -> Result<(), Error> {
    let name = &agent.name;
    let Some(claimed) = client
        .query_typed_opt(CLAIM, &[(&name, Type::TEXT)])
        .await?
    else {
        sleep(POLL_INTERVAL).await;
        return Ok(());
    };
    let task: i64 = claimed.get(0);
    agent.report("task_started", task);
    sleep(WORK).await;
    let transaction = client.transaction().await?;
    transaction
        .execute_typed(RECORD_EFFECT, &[(&task, Type::INT8), (&name, Type::TEXT)])
        .await?;
    transaction
        .execute_typed(MARK_DONE, &[(&task, Type::INT8)])
        .await?;
    transaction.commit().await?;
    agent.report("task_completed", task);
    Ok(())
}

/// Half of the pause is chance, so that agents that were cut together do not come back together.
fn backoff(earlier_failures: u32, chance: f64) -> Duration {
    let ceiling = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(earlier_failures));
    ceiling.min(LONGEST_PAUSE).mul_f64(0.5 + chance / 2.0)
}

#[test]
fn the_pause_doubles_up_to_a_ceiling_and_is_never_nothing() {
    let range = |failures| [0.0, 1.0].map(|chance| backoff(failures, chance).as_millis());
    assert_eq!(
        [0, 1, u32::MAX].map(range),
        [[50, 100], [100, 200], [500, 1000]]
    );
}
