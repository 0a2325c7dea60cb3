//! The code that the agents' Python and Node load at their start, from a folder that goes with the run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::sandbox::Sandbox;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../hooks/", $name)))),*] };
}

const PACKAGE: &str = "pgchaos_hook";
const FILES: [(&str, &str); 11] = files![
    "node.cjs",
    "pgchaos_pytest.py",
    "sitecustomize.py",
    "pgchaos_hook/__init__.py",
    "pgchaos_hook/announce.py",
    "pgchaos_hook/drivers.py",
    "pgchaos_hook/failures.py",
    "pgchaos_hook/frames.py",
    "pgchaos_hook/statuses.py",
    "pgchaos_hook/suite.py",
    "pgchaos_hook/unmocked.py"
];

pub struct Hooks {
    folder: PathBuf,
}

impl Hooks {
    pub fn install(sandbox: &Sandbox) -> Result<Self> {
        let hooks = Self {
            folder: sandbox.make_hook_folder()?,
        };
        // An agent may change its user, and Node will not start if it cannot read its hook.
        let open = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode));
        let write = || {
            fs::create_dir(hooks.folder.join(PACKAGE))?;
            for (name, text) in FILES {
                fs::write(hooks.folder.join(name), text)?;
                open(&hooks.folder.join(name), 0o644)?;
            }
            fs::write(hooks.statements(), "")?;
            sandbox.give_to_the_user(&hooks.statements())?;
            open(&hooks.folder.join(PACKAGE), 0o755)?;
            anyhow::Ok(open(&hooks.folder, 0o755)?)
        };
        write().with_context(|| format!("cannot write in {}", hooks.folder.display()))?;
        Ok(hooks)
    }

    /// The hooks append a line to it for each statement.
    pub fn statements(&self) -> PathBuf {
        self.folder.join("statements")
    }

    /// The pytest plugin takes part only if something listens here.
    pub fn socket(&self) -> PathBuf {
        self.folder.join("tests")
    }

    /// Each keeps what the user has set.
    pub fn environment(&self) -> Vec<(String, String)> {
        let folder = self.folder.to_string_lossy();
        let before = |name: &str, own: String, between| {
            let users = std::env::var(name).ok().filter(|it| !it.is_empty());
            let users = users.map(|it| format!("{between}{it}")).unwrap_or_default();
            (name.to_owned(), own + &users)
        };
        let mut environment = vec![
            before("PYTHONPATH", folder.to_string(), ':'),
            before("NODE_OPTIONS", format!("--require {folder}/node.cjs"), ' '),
        ];
        if self.socket().exists() {
            let plugin = format!("-o pythonpath={folder} -p pgchaos_pytest");
            environment.push(before("PYTEST_ADDOPTS", plugin, ' '));
        }
        environment
    }
}

pub fn relative_to(folder: &Path, file: &str) -> String {
    let within = Path::new(file).strip_prefix(folder);
    within.map_or(file.into(), |it| it.to_string_lossy().into_owned())
}
