//! Ways to run a repro: a command to copy, and a file to download.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use toml::Spanned;

use crate::report::printable;

/// A larger repro would weigh on a page that is written after each run. Its command still serves.
const MOST_BYTES: u64 = 64 << 10;

/// `repro` is relative to `out`.
pub fn command(out: &Path, repro: &str) -> String {
    let path = printable(&out.join(repro).to_string_lossy());
    let not_a_flag = if path.starts_with('-') { "./" } else { "" };
    let quoted = shlex::try_quote(&path).unwrap_or_default();
    format!("sudo PGCHAOS_ENABLED=true pgchaos run {not_a_flag}{quoted}")
}

/// A `data:` URL of the repro, changed so that it runs wherever it is saved.
pub fn download(out: &Path, repro: &str) -> Option<String> {
    let text = BASE64_STANDARD.encode(with_absolute_folder(&out.join(repro))?);
    Some(format!("data:application/toml;base64,{text}"))
}

fn with_absolute_folder(path: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Repro {
        folder: Spanned<String>,
    }

    // Root reads here in a folder of the user's, so it follows no link and waits for no pipe.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path);
    let mut text = String::new();
    let length = file.ok()?.take(MOST_BYTES).read_to_string(&mut text).ok()?;
    if length as u64 == MOST_BYTES {
        return None;
    }
    let Repro { folder } = toml::from_str(&text).ok()?;
    let absolute = path.parent()?.join(folder.get_ref()).canonicalize().ok()?;
    let absolute = toml::Value::from(absolute.to_str()?).to_string();
    text.replace_range(folder.span(), &absolute);
    Some(text)
}
