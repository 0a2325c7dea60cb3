//! An experiment file that is valid TOML, and waits for flags to become a plan.

mod explorable;

use std::fmt;
use std::path::{Path, PathBuf};

use super::input::{Diagnostics, Node, Source, Value, file, nearest, quoted, syntax};
use super::read::{self, Context, current_folder};
use super::{Dsn, Overrides, Plan, Refusal, catalogue, keys};

const LARGEST_FILE_MIB: u64 = 1;

#[derive(Clone)]
pub struct Draft {
    source: Source,
    root: Node,
    folder: PathBuf,
}

impl Draft {
    /// Reads a file or, where there is none of that name, an entry of the catalogue.
    pub fn load(file_or_name: &str) -> Result<Self, Refusal> {
        let path = Path::new(file_or_name);
        // A folder does not hide an entry: it may well hold that entry's last run.
        if (!path.exists() || path.is_dir())
            && let Some(entry) = Self::built_in(file_or_name)
        {
            return entry;
        }
        if !path.try_exists().unwrap_or(true) {
            return Err(not_found(file_or_name));
        }
        let text = file::read_text(path, LARGEST_FILE_MIB)
            .map_err(|cause| Refusal(format!("{} {cause}", quoted(file_or_name))))?;
        let is_stream = !path.is_file() || path.starts_with("/dev/fd") || path == "/dev/stdin";
        let folder = match std::path::absolute(path) {
            Ok(path) if !is_stream => path.parent().map(Path::to_owned),
            _ => None,
        };
        Self::parse(&text, file_or_name, folder.unwrap_or_else(current_folder))
    }

    /// An entry of the catalogue, whatever files there are.
    pub fn built_in(name: &str) -> Option<Result<Self, Refusal>> {
        let (name, text) = catalogue::find(name)?;
        Some(Self::parse(text, name, current_folder()).map(|mut draft| {
            draft.source.is_built_in = true;
            draft
        }))
    }

    /// `label` names the text in messages, and its paths are relative to `folder`.
    pub fn parse(text: &str, label: &str, folder: impl AsRef<Path>) -> Result<Self, Refusal> {
        let text = text
            .trim_start_matches('\u{feff}')
            .trim_end_matches('\u{1a}');
        let mut source = Source {
            label: label.to_owned(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
            secrets: Vec::new(),
            is_built_in: false,
        };
        let diagnostics = Diagnostics::default();
        let root = syntax::parse(&source, &diagnostics);
        gather_secrets(&root, &mut source.secrets);
        diagnostics.finish(&source)?;
        Ok(Self {
            source,
            root,
            folder: folder.as_ref().to_owned(),
        })
    }

    /// The plan, with flags taking the place of the file's keys. Warnings are logged.
    pub fn plan(&self, overrides: &Overrides) -> Result<Plan, Refusal> {
        self.plan_and_warnings(overrides).map(log_warnings)
    }

    pub fn plan_and_warnings(&self, overrides: &Overrides) -> Result<(Plan, Vec<String>), Refusal> {
        self.plan_with(overrides, &environment_variable)
    }

    pub fn has(&self, table: &str, key: &str) -> bool {
        self.root.get(table).is_some_and(|it| it.get(key).is_some())
    }

    pub fn hypothesis(&self) -> Option<String> {
        super::values::text(self.root.get("hypothesis")?).ok()
    }

    /// Finds all that [`Self::plan`] would, but lets the target be missing. Gives the warnings.
    pub fn check(&self) -> Result<Vec<String>, Refusal> {
        self.check_with(&Overrides::default())
    }

    /// As [`Self::check`], under flags such as `--allow-long-duration`.
    pub fn check_with(&self, overrides: &Overrides) -> Result<Vec<String>, Refusal> {
        let (_, diagnostics) = self.read(overrides, true, &environment_variable);
        diagnostics.finish(&self.source)
    }

    pub(super) fn plan_with(
        &self,
        overrides: &Overrides,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(Plan, Vec<String>), Refusal> {
        let (plan, diagnostics) = self.read(overrides, false, variable);
        finish(plan, diagnostics, &self.source)
    }

    fn read(
        &self,
        overrides: &Overrides,
        may_lack_target: bool,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> (Option<Plan>, Diagnostics) {
        let diagnostics = Diagnostics::default();
        let context = Context {
            folder: &read::folder(&self.root, &self.folder, &diagnostics),
            allow: overrides.allow,
            probes: overrides.probes,
            may_lack_target,
            is_for_exploring: overrides.is_for_exploring,
            is_request: overrides.is_request,
            variable,
        };
        let plan = read::experiment(
            &overrides.laid_over(self.root.clone()),
            &context,
            &diagnostics,
        );
        (plan, diagnostics)
    }
}

/// Leaves out the text, which may hold a password.
impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Draft({})", self.source.label)
    }
}

pub(super) fn environment_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub(super) fn finish(
    plan: Option<Plan>,
    diagnostics: Diagnostics,
    source: &Source,
) -> Result<(Plan, Vec<String>), Refusal> {
    let warnings = diagnostics.finish(source)?;
    Ok((
        plan.expect("reading gives up only after noting a mistake"),
        warnings,
    ))
}

pub(super) fn log_warnings((plan, warnings): (Plan, Vec<String>)) -> Plan {
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    plan
}

fn not_found(written: &str) -> Refusal {
    let with_extension = format!("{written}.toml");
    let stem = Path::new(written).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy().replace('_', "-");
    let help = if Path::new(&with_extension).is_file() {
        format!("did you mean {}?", quoted(&with_extension))
    } else if let Some(name) = nearest(&stem, catalogue::names()) {
        format!("did you mean the built-in {name}?")
    } else {
        "`pgchaos list` shows the built-in ones".to_owned()
    };
    let written = quoted(written);
    Refusal(format!(
        "there is no file or built-in experiment called {written}\n  help: {help}"
    ))
}

/// Finds the passwords of `dsn` keys, misplaced ones too, so that no quoted line shows them.
fn gather_secrets(node: &Node, secrets: &mut Vec<String>) {
    if let Value::List(items) = &node.value {
        items.iter().for_each(|item| gather_secrets(item, secrets));
    }
    for entry in node.entries() {
        gather_secrets(&entry.node, secrets);
        if let ("dsn", Value::Text(text)) = (entry.key.as_str(), &entry.node.value) {
            let found = match Dsn::as_written(text) {
                Ok(dsn) => dsn.secrets(),
                // Any part of a string that cannot be read may be the password.
                Err(_) if text.contains([':', '=']) => vec![text.clone()],
                Err(_) => Vec::new(),
            };
            // Masking the `postgres` of `[postgres]` would give that password away.
            secrets.extend(found.into_iter().filter(|secret| !keys::is_key(secret)));
        }
    }
}
