//! The user's own test of health, `[health]`, asked again and again.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

use super::database::Database;
use super::http;
use crate::experiment::{Dsn, Health, HealthCheck, scrub};
use crate::sandbox::Runner;

/// Sends each answer, healthy or not and why, until the receiver is dropped.
pub fn watch(
    health: Health,
    folder: impl Into<PathBuf>,
    dsn: Option<Dsn>,
    runner: Runner,
) -> mpsc::Receiver<(bool, String)> {
    let (answers, receiver) = mpsc::channel(16);
    let folder = folder.into();
    tokio::spawn(async move {
        let (interval, timeout) = (health.interval, health.timeout);
        let database = (dsn.clone()).map(|dsn| Database::with_query_limit(dsn, timeout));
        let mut ticks = tokio::time::interval(interval.max(Duration::from_millis(1)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let keep_asking = async {
            loop {
                ticks.tick().await;
                let answer = match &health.probe {
                    HealthCheck::Command(argv) => {
                        let ran = runner.run(argv, &folder, dsn.as_ref(), timeout).await;
                        ran.map(|()| format!("`{}` succeeded", argv[0]))
                    }
                    HealthCheck::Http(url) => ask_http(url, timeout).await,
                    HealthCheck::Sql(sql) => ask_sql(database.as_ref(), sql, timeout).await,
                };
                let healthy = answer.is_ok();
                let detail = answer.unwrap_or_else(|error| format!("{error:#}"));
                if answers.send((healthy, detail)).await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            () = keep_asking => {}
            () = answers.closed() => {}
        }
    });
    receiver
}

async fn ask_sql(database: Option<&Database>, sql: &str, limit: Duration) -> Result<String> {
    let database = database.context("a query needs a `dsn` under [postgres]")?;
    let rows = tokio::time::timeout(limit, database.rows(sql, 1))
        .await
        .map_err(|_| anyhow!("no answer within {}", humantime::format_duration(limit)))??;
    judge_row(rows.sample.first())
}

fn judge_row(row: Option<&Vec<Option<String>>>) -> Result<String> {
    let Some(value) = row.context("the query gave no row")?.first() else {
        return Ok("the query gave a row".into());
    };
    match value.as_deref().context("the query gave null")? {
        "f" | "false" => bail!("the query gave false"),
        "t" => Ok("the query gave true".into()),
        zero if zero.parse() == Ok(0.0) => bail!("the query gave 0"),
        value => Ok(format!("the query gave {value:.80}")),
    }
}

/// It follows no redirect: one to a login page is no sign of health.
async fn ask_http(url: &str, limit: Duration) -> Result<String> {
    let uri = url.parse().context("the URL is malformed")?;
    let status = tokio::time::timeout(limit, http::status(&uri, &Matcher::from_env()))
        .await
        .unwrap_or_else(|_| bail!("timeout after {}", humantime::format_duration(limit)))
        .map_err(|error| anyhow!("GET failed: {}", scrub(&format!("{error:#}"), &[])))?;
    ensure!(status.is_success(), "GET answered {status}");
    Ok(format!("GET answered {status}"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    async fn answer_once(head: &'static str) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/health", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let mut lines = BufReader::new(&stream).lines();
            lines.find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 {head}\r\nContent-Length: 0\r\n\r\n").unwrap();
        });
        ask_http(&url, Duration::from_secs(30)).await
    }

    #[tokio::test]
    async fn only_a_2xx_is_healthy() {
        let answer = answer_once("204 No Content").await.unwrap();
        assert_eq!(answer, "GET answered 204 No Content");
        for head in ["503 Busy", "302 Found\r\nLocation: /login"] {
            let error = answer_once(head).await.unwrap_err().to_string();
            assert!(error.contains(&head[..3]), "{error}");
        }
    }

    #[tokio::test]
    async fn a_silent_server_is_unhealthy() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let error = ask_http(&url, Duration::from_millis(20)).await.unwrap_err();
        assert!(error.to_string().contains("timeout"), "{error}");
    }

    #[test]
    fn false_zero_null_and_no_row_are_unhealthy() {
        let judge = |value: Option<&str>| judge_row(Some(&vec![value.map(String::from)])).is_ok();
        assert_eq!([Some("t"), Some("3"), Some("ok")].map(judge), [true; 3]);
        let unhealthy = [Some("f"), Some("0"), Some("0.00"), None];
        assert_eq!(unhealthy.map(judge), [false; 4]);
        assert!(judge_row(None).is_err());
    }
}
