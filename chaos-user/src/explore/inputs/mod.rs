//! `inputs.json`: the code that a map was made with, so that `--resume` can tell whether it changed.
//! This is a stored format: add to it, rename nothing.
//!
//! No list of names covers scripts, modules, binaries, their imports and their settings in every
//! language. So the inputs are the files that the agents and the setup were seen to open.

mod fanotify;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ring::digest;
use serde::{Deserialize, Serialize};

pub use self::watch::Watch;
use super::Template;
use crate::experiment::Setup;
use crate::sandbox::Invoker;

const FILE_NAME: &str = "inputs.json";
/// A larger file is known by its size and its date.
const LARGEST_HASHED: u64 = 64 << 20;
/// Stands among a listing's extensions for a folder.
const FOLDER: &str = "/";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// As in the map's `inputs`.
    pub id: String,
    /// Why the list of files may be incomplete.
    pub unknown: Option<String>,
    /// What decides which files are opened, each with a digest.
    settings: BTreeMap<String, String>,
    /// Without a digest if it changed during the exploration.
    files: BTreeMap<String, Option<String>>,
    folders: BTreeMap<String, Listing>,
}

/// A folder that a program listed. A new file like those that it read there is a change, such as a
/// migration or a plug-in; a new log is none.
#[derive(Clone, Serialize, Deserialize)]
struct Listing {
    extensions: BTreeSet<String>,
    names: BTreeSet<String>,
}

impl Inputs {
    pub fn new(id: &str, template: &Template) -> Self {
        // pgchaos reads this file itself, which the watch leaves out.
        let setup = template.setup_file().and_then(|path| {
            let digest = digest_of(&path).ok()?;
            Some((path.to_string_lossy().into_owned(), Some(digest)))
        });
        Self {
            id: id.into(),
            files: setup.into_iter().collect(),
            settings: settings(template),
            ..Self::default()
        }
    }

    pub fn read(out: &Path) -> Result<Self> {
        let path = out.join(FILE_NAME);
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, out: &Path, invoker: &Invoker) -> Result<()> {
        let draft = out.join(format!("{FILE_NAME}.new"));
        let mut file = invoker.create(&draft)?;
        // A password could be guessed from the digest of its file. Some file systems have no modes.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
        (file.write_all(&serde_json::to_vec(self)?))
            .and_then(|()| std::fs::rename(&draft, out.join(FILE_NAME)))
            .with_context(|| format!("cannot write {}", draft.display()))
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    pub fn changed_while_exploring(&self) -> impl Iterator<Item = &String> {
        let changed = self.files.iter().filter(|(_, digest)| digest.is_none());
        changed.map(|(path, _)| path)
    }

    /// If the agents' own program is not among the files, it was opened out of sight.
    pub fn require_program(&mut self, template: &Template) {
        let program = resolve(&template.started.argv[0], &template.started.folder);
        let program = program.unwrap_or_default().to_string_lossy().into_owned();
        if self.unknown.is_none() && !self.files.contains_key(&program) {
            self.unknown = Some(format!("pgchaos did not see {program} being started"));
        }
    }

    /// The names of all that is no longer as it was.
    pub fn changes(&self, template: &Template) -> Vec<String> {
        let now = settings(template);
        let names: BTreeSet<_> = self.settings.keys().chain(now.keys()).collect();
        let settings = (names.into_iter()).filter(|&name| self.settings.get(name) != now.get(name));
        let files = self.files.iter().filter_map(|(path, digest)| {
            (digest.is_none() || digest_of(path.as_ref()).ok() != *digest).then_some(path)
        });
        let newcomers = self.folders.iter().flat_map(|(folder, listing)| {
            let names = names_in(folder.as_ref(), &listing.extensions).into_iter();
            let new = names.filter(|name| !listing.names.contains(name));
            new.map(move |name| format!("{folder}/{name} (new)"))
        });
        files.chain(settings).cloned().chain(newcomers).collect()
    }
}

impl Listing {
    /// `None` if nothing in or below it was read.
    fn of(folder: &Path, files: &BTreeMap<String, Option<String>>) -> Option<Self> {
        let prefix = format!("{}/", folder.display());
        let below = files.range(prefix.clone()..);
        let below = below.map_while(|(path, _)| path.strip_prefix(&prefix));
        let (deeper, own): (Vec<_>, Vec<_>) = below.partition(|name| name.contains('/'));
        let mut extensions: BTreeSet<_> = own.into_iter().map(extension).collect();
        if extensions.is_empty() && !deeper.is_empty() {
            extensions.insert(FOLDER.into());
        }
        (!extensions.is_empty()).then(|| Self {
            names: names_in(folder, &extensions),
            extensions,
        })
    }
}

fn extension(name: &str) -> String {
    name.rsplit_once('.').map_or("", |(_, it)| it).into()
}

fn names_in(folder: &Path, extensions: &BTreeSet<String>) -> BTreeSet<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let kind = match entry.file_type().is_ok_and(|it| it.is_dir()) {
            true => FOLDER.into(),
            false => extension(&name),
        };
        extensions.contains(&kind).then_some(name)
    });
    names.collect()
}

/// A link or a search path can lead to other files, while those that were read stay as they are.
fn settings(template: &Template) -> BTreeMap<String, String> {
    let (plan, started) = (&template.plan, &template.started);
    let mut all = BTreeMap::new();
    let mut add = |name: String, value: &[u8]| {
        all.insert(name, sha256(value));
    };
    let mut commands = vec![("agents'", &started.argv, &started.folder)];
    match &plan.postgres.setup {
        Some(Setup::Sql(sql)) => add("the setup's SQL".into(), sql.as_bytes()),
        Some(Setup::Command(argv)) => commands.push(("setup's", argv, &plan.folder)),
        None => {}
    }
    for (whose, argv, folder) in commands {
        let scripts = argv[1..].iter().map(|word| folder.join(word));
        // An argument may also name what the program makes, and so be there only later.
        let linked = scripts.filter_map(|it| it.canonicalize().ok().filter(|real| *real != it));
        let places = [folder.canonicalize().ok(), resolve(&argv[0], folder)];
        let places: Vec<_> = places.into_iter().flatten().chain(linked).collect();
        let name = format!("where the {whose} command leads");
        add(name, format!("{places:?}").as_bytes());
    }
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if name.ends_with("PATH") && !name.starts_with("GITHUB_") {
            add(format!("${name}"), value.as_encoded_bytes());
        }
    }
    all
}

fn resolve(program: &str, folder: &Path) -> Option<PathBuf> {
    let found = which::which_in(program, std::env::var_os("PATH"), folder);
    found.ok()?.canonicalize().ok()
}

fn digest_of(path: &Path) -> io::Result<String> {
    // A FIFO in the file's place would wait for a writer.
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let found = file.metadata()?;
    if !found.is_file() || found.len() > LARGEST_HASHED {
        let (size, seconds, nanos) = (found.len(), found.mtime(), found.mtime_nsec());
        return Ok(format!("{size} bytes at {seconds}.{nanos:09}"));
    }
    let mut content = BufReader::with_capacity(1 << 16, file.take(LARGEST_HASHED));
    let mut digest = digest::Context::new(&digest::SHA256);
    while let part @ [_, ..] = content.fill_buf()? {
        let len = part.len();
        digest.update(part);
        content.consume(len);
    }
    Ok(in_hex(digest.finish()))
}

fn sha256(bytes: &[u8]) -> String {
    in_hex(digest::digest(&digest::SHA256, bytes))
}

fn in_hex(digest: digest::Digest) -> String {
    let bytes = digest.as_ref().iter();
    bytes.map(|byte| format!("{byte:02x}")).collect()
}
