//! What flags say, as keys of the file, so that both go through the same checks.

use super::draft::{environment_variable, finish, log_warnings};
use super::input::{Entry, Node, Notes, Place, Source, Value, keys};
use super::read::{self, Context};
use super::{Allow, Plan, Probes, Refusal};

#[derive(Clone, Default)]
pub struct Overrides {
    pub allow: Allow,
    pub probes: Probes,
    /// They came to the daemon, so messages speak of fields and not of flags.
    pub(super) is_request: bool,
    /// Each with the name of its table.
    pub(super) entries: Vec<(&'static str, Entry)>,
}

impl Overrides {
    /// Sets a key such as `seed` or `target.share`, as its flag does.
    pub fn set(&mut self, path: &'static str, value: &str) {
        self.insert(path, |_| Value::Text(value.to_owned()));
    }

    /// Sets a key such as `target.pid` or `target.command` to a list.
    pub fn set_list(&mut self, path: &'static str, values: &[String]) {
        self.insert(path, |place| {
            let items = values.iter().map(|value| Node {
                value: Value::Text(value.clone()),
                place: place.clone(),
            });
            Value::List(items.collect())
        });
    }

    /// Adds an entry to `[services]`, or replaces the one of that name.
    pub fn set_service(&mut self, name: &str, address: &str) {
        let place = Place::Flag("--service".into());
        self.push("services", name, place, Value::Text(address.to_owned()));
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
            is_request: self.is_request,
            variable,
        };
        let notes = Notes::default();
        let plan = read::injection(&self.laid_over(Node::table(Vec::new())), &context, &notes);
        let mut source = Source::default();
        if self.is_request {
            source.label = "the request".into();
        }
        finish(plan, notes, &source)
    }

    pub(super) fn laid_over(&self, mut root: Node) -> Node {
        let is_selector = |entry: &Entry| keys::SELECTORS.contains(&entry.key.as_str());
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

    fn insert(&mut self, path: &'static str, value: impl FnOnce(&Place) -> Value) {
        let (table, key) = path.split_once('.').unwrap_or((keys::TOP, path));
        let place = match key {
            "kind" => Place::Whole,
            "command" => Place::Flag("-- COMMAND".into()),
            _ => Place::Flag(format!("--{}", key.replace('_', "-"))),
        };
        self.push(table, key, place.clone(), value(&place));
    }

    fn push(&mut self, table: &'static str, key: &str, place: Place, value: Value) {
        let entry = Entry {
            key: key.to_owned(),
            key_place: place.clone(),
            node: Node { value, place },
        };
        self.entries.push((table, entry));
    }
}
