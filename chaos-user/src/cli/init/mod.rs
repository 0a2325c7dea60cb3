//! `pgchaos init`.

mod starter;

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use crate::experiment::{Draft, Dsn, Refusal, scrub};
use crate::observe::{Database, Survey, TaskTable};
use crate::report::{printable, say};
use crate::sandbox::Invoker;

#[derive(Args)]
pub struct Arguments {
    /// The file to write. It must not exist yet
    #[arg(default_value = "pgchaos.toml")]
    file: PathBuf,
    /// The database in which to look for a queue. It is only read
    #[arg(long, value_name = "URL")]
    dsn: Option<String>,
    /// The command that starts one agent
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let file = &arguments.file;
    let label = printable(&file.to_string_lossy()).to_string();
    if file.symlink_metadata().is_ok() {
        return Err(exists_already(&label).into());
    }
    let dsn = arguments.dsn.as_deref().map(Dsn::parse).transpose()?;
    let survey = match &dsn {
        Some(dsn) => look_into(dsn).await?,
        None => Survey::default(),
    };
    let secrets = dsn.as_ref().map(Dsn::secrets).unwrap_or_default();
    let command = without_passwords(&arguments.command, &secrets);
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let text = starter::text(&printable(&name), dsn.as_ref(), &command, &survey);
    let warnings = Draft::parse(&text, &label, ".")?.check()?;
    write_new(file, &label, &text)?;

    for warning in warnings {
        say(format!("warning: {warning}"));
    }
    if command != arguments.command {
        say("warning: a password in the command was written as ***; pass it in the environment");
    }
    if !command.is_empty() && !is_in_current_folder(file) {
        say("warning: the command will run in the file's folder, so check its relative paths");
    }
    if !secrets.is_empty() {
        say("the password is not in the file; set PGPASSWORD, or put it in ~/.pgpass");
    }
    let word = shlex::try_quote(&label)?;
    let target = if command.is_empty() {
        " -- COMMAND"
    } else {
        ""
    };
    say(format!("wrote {label}; read it, then run it:"));
    say(format!(
        "  sudo PGCHAOS_ENABLED=true pgchaos run {word}{target}"
    ));
    Ok(0)
}

async fn look_into(dsn: &Dsn) -> Result<Survey> {
    let database = Database::new(dsn.clone());
    let survey = Survey::of(&database).await.map_err(|error| {
        let cause = format!("{error:#}\nmend --dsn, or leave it out for a plain starter file");
        Refusal::new(scrub(&cause, &dsn.secrets()))
    })?;
    for queue in &survey.queues {
        let place = queue.schema.as_deref().map(printable);
        let place = place.map(|schema| format!(" in the schema {schema}"));
        let (name, place) = (&queue.preset.name, place.unwrap_or_default());
        say(format!("found {name}{place}"));
        if let Some(tasks) = queue.preset.queue(queue.schema.as_deref()).tasks
            && let Err(error) = TaskTable::read(&database, &format!("{tasks} limit 1")).await
        {
            say(format!("warning: {}", printable(&format!("{error:#}"))));
        }
    }
    match survey.queues.len() {
        0 => say("found no queue that has a preset; describe yours under [queue]"),
        1 => {}
        _ => say("choose one of them under [queue]"),
    }
    if survey.queues.is_empty() {
        for table in starter::likely_tables(&survey) {
            say(format!("  the tasks may be in {table}"));
        }
    }
    Ok(survey)
}

fn without_passwords(command: &[String], secrets: &[String]) -> Vec<String> {
    let mut follows_flag = false;
    let words = command.iter().map(|word| {
        let is_flag = word.starts_with("--") && word.to_lowercase().ends_with("password");
        match std::mem::replace(&mut follows_flag, is_flag && !word.starts_with("--no-")) {
            true => "***".into(),
            false => scrub(word, secrets).into_owned(),
        }
    });
    words.collect()
}

fn write_new(path: &Path, label: &str, text: &str) -> Result<()> {
    let mut file = File::create_new(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => exists_already(label),
        _ => Refusal(format!("cannot write {label}: {error}")),
    })?;
    file.write_all(text.as_bytes())
        .with_context(|| format!("cannot write {label}"))?;
    Invoker::detect().own_handle(&file)
}

fn exists_already(label: &str) -> Refusal {
    Refusal(format!(
        "{label} exists already, and init overwrites nothing; name another file"
    ))
}

fn is_in_current_folder(file: &Path) -> bool {
    let folder = file.canonicalize().ok();
    folder.as_deref().and_then(Path::parent) == std::env::current_dir().ok().as_deref()
}
