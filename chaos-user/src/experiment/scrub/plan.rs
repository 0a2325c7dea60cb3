//! The passwords that a plan holds, and the plan without them.

use itertools::Itertools;

use super::{MASK, find, scrub};
use crate::experiment::{Argv, Dsn, HealthCheck, Matcher, Plan, Selector, Server, Setup};

impl Plan {
    /// The passwords in the plan, and those that its commands inherit from the environment.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::from_iter(std::env::var("PGPASSWORD"));
        let inherited = std::env::var("DATABASE_URL").ok();
        let inherited = inherited.and_then(|url| Dsn::as_written(&url).ok());
        for dsn in inherited.iter().chain(self.postgres.server.dsn()) {
            secrets.extend(dsn.secrets());
        }
        let mut plan = self.clone();
        let (commands, texts) = plan.commands_and_texts();
        for argv in commands {
            secrets.extend(password_arguments(argv).cloned());
            secrets.extend(argv.iter().flat_map(|word| passwords_in(word, |_| true)));
        }
        for text in texts {
            // In SQL, `password = other_column` holds no secret.
            secrets.extend(passwords_in(text, |before| before.ends_with(['\'', ':'])));
        }
        secrets.retain(|secret| !secret.is_empty() && secret != MASK);
        secrets.sort();
        secrets.dedup();
        secrets
    }

    /// The plan as it may be shown and stored. It is not fit to run.
    pub fn scrubbed(&self) -> Plan {
        let secrets = self.secrets();
        let mut plan = self.clone();
        if let Server::Existing { dsn: Some(dsn), .. } = &mut plan.postgres.server {
            *dsn = dsn.without_password();
        }
        let (commands, texts) = plan.commands_and_texts();
        for text in commands.into_iter().flatten().chain(texts) {
            *text = scrub(text, &secrets).into_owned();
        }
        plan
    }

    fn commands_and_texts(&mut self) -> (Vec<&mut Argv>, Vec<&mut String>) {
        let mut commands = Vec::from_iter(&mut self.rollback);
        commands.extend(&mut self.expect.command);
        let mut texts = Vec::from_iter(&mut self.expect.no_rows);
        texts.extend(&mut self.events.writes);
        if let Some(load) = &mut self.load {
            commands.push(&mut load.command);
            texts.extend(&mut load.ready);
        }
        if let Selector::Command(started) = &mut self.target.selector {
            commands.push(&mut started.argv);
        }
        match &mut self.postgres.setup {
            Some(Setup::Command(argv)) => commands.push(argv),
            Some(Setup::Sql(sql)) => texts.push(sql),
            None => {}
        }
        match self.health.as_mut().map(|health| &mut health.probe) {
            Some(HealthCheck::Command(argv)) => commands.push(argv),
            Some(HealthCheck::Http(text) | HealthCheck::Sql(text)) => texts.push(text),
            None => {}
        }
        if let Some(queue) = &mut self.queue {
            let queries = [
                &mut queue.tasks,
                &mut queue.executions,
                &mut queue.live_owners,
                &mut queue.expire_leases,
            ];
            texts.extend(queries.into_iter().flatten());
        }
        for fault in &mut self.faults {
            if let Some(Matcher::Sql(sql) | Matcher::Statement(sql)) = &mut fault.trigger.matcher {
                texts.push(sql);
            }
            for field in fault.kind.fields_mut() {
                if field.is::<String>() {
                    texts.extend(field.downcast_mut::<String>());
                } else if field.is::<Argv>() {
                    commands.extend(field.downcast_mut::<Argv>());
                } else {
                    commands.extend(field.downcast_mut().and_then(Option::<Argv>::as_mut));
                }
            }
        }
        (commands, texts)
    }
}

/// The arguments that follow a `--password`.
fn password_arguments(argv: &[String]) -> impl Iterator<Item = &String> {
    argv.iter().tuple_windows().filter_map(|(option, value)| {
        let is_option = option.starts_with('-') && option.ends_with("password");
        (is_option && !option.starts_with("--no-") && !value.starts_with("--")).then_some(value)
    })
}

/// `counts` is given the text before each candidate. A `$name` only refers to a password.
fn passwords_in(text: &str, counts: impl Fn(&str) -> bool) -> Vec<String> {
    let found = find(text, &[]).into_iter();
    found
        .filter(|range| counts(&text[..range.start]) && !text[range.start..].starts_with('$'))
        .map(|range| text[range].to_owned())
        .collect()
}
