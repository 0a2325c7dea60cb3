//! Claims a task, does it in one transaction, and reports on it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::thread::sleep;
use std::time::Duration;

use pgchaos_tests::Failure;
use serde_json::json;

use crate::Bug;
use crate::pool::{Connection, Pool};

const WORK: Duration = Duration::from_millis(30);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

struct Worker {
    bug: Option<Bug>,
    name: String,
    claims: u64,
    /// The task whose COMMIT went unanswered.
    in_doubt: Option<u64>,
}

pub fn run(bug: Option<Bug>) -> ! {
    let name = std::env::var("PGCHAOS_AGENT").expect("PGCHAOS_AGENT");
    let mut worker = Worker {
        bug,
        name,
        claims: 0,
        in_doubt: None,
    };
    let (mut pool, mut failures) = (Pool::new(bug), 0);
    loop {
        let Err(failure) = pool.with(|connection| worker.step(connection)) else {
            failures = 0;
            continue;
        };
        eprintln!("the database failed: {failure:?}");
        match bug {
            Some(Bug::CrashedAgent) => std::process::exit(1),
            Some(Bug::LogPattern) => eprintln!("Traceback (most recent call last): {failure:?}"),
            _ => {}
        }
        sleep(worker.pause(failures));
        failures += 1;
    }
}

impl Worker {
    fn step(&mut self, connection: &mut Connection) -> Result<(), Failure> {
        match (self.in_doubt, self.bug) {
            (Some(task), Some(Bug::DuplicateExecution)) => return self.execute(connection, task),
            (Some(task), Some(Bug::LostWrite)) => {
                connection.query(&mark_done(task))?;
                self.complete(task);
            }
            _ => {}
        }
        let Some(task) = self.claim(connection)? else {
            sleep(5 * WORK);
            return Ok(());
        };
        self.claims += 1;
        self.report("task_started", task);
        sleep(WORK);
        self.execute(connection, task)
    }

    /// It takes back a task of its own, whose claim or commit was cut.
    fn claim(&self, connection: &mut Connection) -> Result<Option<u64>, Failure> {
        let name = self.name.replace('\'', "''");
        let own = match self.bug {
            Some(Bug::StuckTask) => String::new(),
            _ => format!("or owner = '{name}'"),
        };
        let rows = connection.query(&format!(
            "update tasks set state = 'running', owner = '{name}' where id = (
                 select id from tasks where state <> 'done' and (state = 'pending' {own})
                 order by id limit 1 for update skip locked)
             returning id"
        ))?;
        Ok(rows.first().and_then(|row| row[0].parse().ok()))
    }

    fn execute(&mut self, connection: &mut Connection, task: u64) -> Result<(), Failure> {
        let key = match self.bug {
            Some(Bug::DuplicateExecution) => "null".into(),
            _ => task.to_string(),
        };
        let receipt = format!("insert into receipts values ({task}) on conflict do nothing");
        let is_receipt_late = self.bug == Some(Bug::BrokenInvariant);
        connection.query("BEGIN")?;
        connection.query(&format!(
            "insert into effects (task_id, key) values ({task}, {key}) on conflict do nothing"
        ))?;
        if !is_receipt_late {
            connection.query(&receipt)?;
        }
        connection.query(&mark_done(task))?;
        self.in_doubt = Some(task);
        connection.query("COMMIT")?;
        self.complete(task);
        if is_receipt_late {
            connection.query(&receipt)?;
        }
        Ok(())
    }

    fn complete(&mut self, task: u64) {
        self.in_doubt = None;
        self.report("task_completed", task);
    }

    fn report(&self, event: &str, task: u64) {
        let correlation = match self.bug {
            Some(Bug::BrokenCorrelation) => format!("{}-claim-{}", self.name, self.claims),
            _ => format!("order-{task}"),
        };
        println!(
            "{}",
            json!({ "event": event, "task_id": task, "correlation_id": correlation })
        );
    }

    /// The jitter is a hash, so that a run repeats.
    fn pause(&self, failures: u32) -> Duration {
        let mut hasher = DefaultHasher::new();
        (&self.name, failures).hash(&mut hasher);
        let chance = hasher.finish() as f64 / u64::MAX as f64;
        match self.bug {
            Some(Bug::RetryStorm) => Duration::from_millis(5),
            Some(Bug::SlowRecovery) => Duration::from_secs(3),
            _ => (FIRST_PAUSE * 2u32.pow(failures.min(8)))
                .min(LONGEST_PAUSE)
                .mul_f64(0.5 + chance / 2.0),
        }
    }
}

fn mark_done(task: u64) -> String {
    format!("update tasks set state = 'done' where id = {task}")
}
