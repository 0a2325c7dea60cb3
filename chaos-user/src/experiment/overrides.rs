//! What flags and requests say, as keys of the file, so that all go through the same checks.

use serde_json::Value as Json;

use super::draft::{environment_variable, finish, log_warnings};
use super::input::{Diagnostics, Entry, Node, Place, Source, Value};
use super::read::{self, Context};
use super::{Allow, Plan, Probes, Refusal, keys};

#[derive(Clone, Default)]
pub struct Overrides {
    pub allow: Allow,
    pub probes: Probes,
    /// The file needs no fault, as `explore` records without one and then adds its own.
    pub is_for_exploring: bool,
    /// They came to the daemon, so messages speak of fields and not of flags.
    pub(super) is_request: bool,
    /// Each with the name of its table.
    pub(super) entries: Vec<(&'static str, Entry)>,
}

impl Overrides {
    /// Sets a key such as `seed` or `target.share`, as its flag does.
    pub fn set(&mut self, path: &'static str, value: &str) {
        self.set_value(path, value);
    }

    /// The same, where the value may be a list.
    pub fn set_value(&mut self, path: &'static str, value: impl Into<Json>) {
        let (table, key) = path.split_once('.').unwrap_or((keys::TOP, path));
        let place = match key {
            "kind" => Place::Whole,
            "command" => Place::Flag("-- COMMAND".into()),
            _ => Place::Flag(format!("--{}", key.replace('_', "-"))),
        };
        self.push(table, key, &value.into(), &place);
    }

    /// For a key whose flag has another name, or takes its value in another form.
    pub fn set_by(&mut self, flag: &str, (table, key): (&'static str, &str), value: &Json) {
        self.push(table, key, value, &Place::Flag(flag.into()));
    }

    /// Sets `key` of `table` as a request to the daemon does. A null sets nothing.
    pub fn set_field(&mut self, table: &'static str, key: &str, value: &Json) {
        self.is_request = true;
        self.push(table, key, value, &Place::Field(key.to_owned()));
    }

    /// Adds an entry to `[services]`, or replaces the one of that name.
    pub fn set_service(&mut self, name: &str, address: &str) {
        let place = Place::Flag("--service".into());
        self.push("services", name, &address.into(), &place);
    }

    /// The plan of `pgchaos inject`, whose one fault is set here as `fault.kind` and so on.
    pub fn injection(&self) -> Result<Plan, Refusal> {
        self.injection_and_warnings().map(log_warnings)
    }

    pub fn injection_and_warnings(&self) -> Result<(Plan, Vec<String>), Refusal> {
        self.injection_with(&environment_variable)
    }

    pub(super) fn injection_with(
        &self,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(Plan, Vec<String>), Refusal> {
        let context = Context {
            folder: &read::current_folder(),
            allow: self.allow,
            probes: self.probes,
            may_lack_target: false,
            is_for_exploring: false,
            is_request: self.is_request,
            variable,
        };
        let diagnostics = Diagnostics::default();
        let plan = read::injection(
            &self.laid_over(Node::table(Vec::new())),
            &context,
            &diagnostics,
        );
        let mut source = Source::default();
        if self.is_request {
            source.label = "the request".into();
        }
        finish(plan, diagnostics, &source)
    }

    pub(super) fn laid_over(&self, mut root: Node) -> Node {
        let is_selector = |entry: &Entry| keys::selectors().contains(&entry.key.as_str());
        let of_target = self.entries.iter().filter(|(table, _)| *table == "target");
        let mut flags = of_target.map(|(_, entry)| entry);
        if let Some(selector) = flags.find(|entry| is_selector(entry))
            && let Some(target) = root.entries_mut("target")
        {
            // The file's way of starting agents goes with its command.
            let is_for_command = |entry: &Entry| entry.key == "count" || entry.key == "restart";
            target.retain(|entry| !is_selector(entry) && entry.key != "folder");
            target.retain(|entry| selector.key == "command" || !is_for_command(entry));
        }
        for (table, entry) in &self.entries {
            if let Some(entries) = root.entries_mut(table) {
                entries.retain(|other| other.key != entry.key);
                entries.push(entry.clone());
            }
        }
        root
    }

    fn push(&mut self, table: &'static str, key: &str, value: &Json, place: &Place) {
        let entry = entry(key, value, place);
        self.entries.extend(entry.map(|entry| (table, entry)));
    }
}

fn entry(key: &str, value: &Json, place: &Place) -> Option<Entry> {
    Some(Entry {
        key: key.to_owned(),
        key_place: place.clone(),
        node: node(value, place)?,
    })
}

fn node(value: &Json, place: &Place) -> Option<Node> {
    let field = |(key, value): (&String, _)| entry(key, value, &Place::Field(key.clone()));
    let value = match value {
        Json::Null => return None,
        Json::String(text) => Value::Text(text.clone()),
        Json::Bool(_) | Json::Number(_) => Value::Bare(value.to_string()),
        Json::Array(items) => Value::List(items.iter().filter_map(|it| node(it, place)).collect()),
        Json::Object(fields) => Value::Table(fields.iter().filter_map(field).collect()),
    };
    let place = place.clone();
    Some(Node { value, place })
}
