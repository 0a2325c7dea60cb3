//! The worker as it is often written. It takes an error to mean that nothing happened.

use tokio::time::sleep;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::{Agent, POLL_INTERVAL, WORK};

const CLAIM: &str = "
    update tasks set state = 'running', owner = $1, claimed_at = now()
    where id = (select id from tasks where state = 'pending'
                order by id limit 1 for update skip locked)
    returning id";
const RECORD_EFFECT: &str = "insert into effects (task_id, agent) values ($1, $2)";
const MARK_DONE: &str = "update tasks set state = 'done' where id = $1";

pub async fn run(agent: &Agent) -> ! {
    let mut in_hand = None;
    loop {
        if let Ok(client) = agent.connect().await {
            while step(&client, agent, &mut in_hand).await.is_ok() {}
            if let Some(task) = in_hand {
                eprintln!("task {task} failed; reconnecting to do it again");
            }
        }
    }
}

async fn step(client: &Client, agent: &Agent, in_hand: &mut Option<i64>) -> Result<(), Error> {
    let name = &agent.name;
    if in_hand.is_none() {
        let claimed = client
            .query_typed_opt(CLAIM, &[(&name, Type::TEXT)])
            .await?;
        *in_hand = claimed.map(|row| row.get(0));
    }
    let Some(task) = *in_hand else {
        sleep(POLL_INTERVAL).await;
        return Ok(());
    };
    agent.report("task_started", task);
    client
        .execute_typed(RECORD_EFFECT, &[(&task, Type::INT8), (&name, Type::TEXT)])
        .await?;
    sleep(WORK).await;
    client
        .execute_typed(MARK_DONE, &[(&task, Type::INT8)])
        .await?;
    agent.report("task_completed", task);
    *in_hand = None;
    Ok(())
}
