//! The flags that are made from the table of keys.

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;

use crate::experiment::Overrides;
use crate::experiment::keys::{self, Group, Key, Shape};

/// The flags of one [`Group`]. It holds those that were given, each with its key's path.
#[derive(Clone, Debug, Default)]
pub struct KeyFlags<const GROUP: u8>(Vec<(&'static str, Value)>);

impl<const GROUP: u8> KeyFlags<GROUP> {
    fn rows() -> impl Iterator<Item = (&'static str, &'static Key)> {
        let rows = |table| keys::rows(table).into_iter().map(move |key| (table, key));
        let all = keys::tables().flat_map(rows);
        all.filter(|(_, key)| key.flag.is_some_and(|(group, ..)| group as u8 == GROUP))
    }

    pub fn selectors(&self) -> impl Iterator<Item = &'static str> {
        let keys = (self.0.iter()).filter_map(|(path, _)| path.strip_prefix("target."));
        keys.filter(|key| keys::selectors().contains(key))
    }

    pub fn apply(&self, overrides: &mut Overrides) {
        for (path, value) in &self.0 {
            overrides.set_value(path, value.clone());
        }
    }
}

fn is_list(table: &str, key: &Key) -> bool {
    matches!(key.shape, Shape::List(_))
        || table == "target" && keys::selectors().contains(&key.name)
}

fn argument((table, key): (&str, &Key)) -> Option<Arg> {
    let (group, value_name, help) = key.flag?;
    let heading = match group {
        Group::Timing | Group::Database | Group::Seed | Group::Recording => None,
        Group::Target => Some("Target"),
        Group::Schedule => Some("Schedule"),
        Group::Trigger => Some("Trigger"),
        Group::Kind => Some("For some kinds"),
        Group::Comparing => Some("Judging"),
        Group::Exploring => Some("Cells"),
    };
    let flag = Arg::new(key.name).long(&*key.name.replace('_', "-").leak());
    let flag = flag.help(key.fill_in(help, "")).help_heading(heading);
    if value_name.is_empty() {
        return Some(flag.action(ArgAction::SetTrue));
    }
    let flag = flag.value_name(value_name);
    Some(if is_list(table, key) {
        // A statement may hold a comma.
        let delimiter = Some(',').filter(|_| table != "explore");
        flag.action(ArgAction::Append).value_delimiter(delimiter)
    } else if matches!(key.shape, Shape::Boolean | Shape::Either(Shape::Boolean, _)) {
        let flag = flag.num_args(0..=1).require_equals(true);
        flag.default_missing_value("true")
    } else {
        // As in `kill -9`.
        flag.allow_negative_numbers(value_name == "SIGNAL")
    })
}

impl<const GROUP: u8> Args for KeyFlags<GROUP> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::rows().filter_map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const GROUP: u8> FromArgMatches for KeyFlags<GROUP> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        let given = Self::rows().filter(|(_, key)| is_given(key.name));
        let given = given.filter_map(|(table, key)| {
            let mut values = matches.get_raw(key.name)?.filter_map(|it| it.to_str());
            let value = match key.name {
                // `--pid "$(pgrep worker)"` gives ids on lines of their own.
                "pid" => (values.flat_map(|it| it.trim().split(char::is_whitespace))).collect(),
                _ if is_list(table, key) => values.collect(),
                _ => values.next()?.into(),
            };
            let path = format!("{table}.{}", key.name).leak();
            Some((path.trim_start_matches('.'), value))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
