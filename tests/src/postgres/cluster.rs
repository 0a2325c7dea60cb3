//! A server's files, copied from a template because `initdb` takes longer than most tests.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Place, host, output_of};

const SETTINGS: &str = "
fsync = off
autovacuum = off
jit = off
shared_buffers = 16MB
max_connections = 200
";

/// A folder with the cluster in `data`. The role `guarded`, once made, needs its password.
pub fn create(binaries: &Path, tls: bool) -> TempDir {
    let folder = owned_by_server();
    let data = folder.path().join("data");
    output_of(
        Command::new("cp")
            .arg("-a")
            .arg(template(binaries))
            .arg(&data),
    );
    let (host, ssl) = if tls {
        ("hostssl", "on")
    } else {
        ("host", "off")
    };
    let access = format!(
        "local all all trust\n{host} all guarded all scram-sha-256\n{host} all all all trust\n"
    );
    fs::write(data.join("pg_hba.conf"), access).unwrap();
    let settings = format!("{SETTINGS}ssl = {ssl}\n");
    fs::write(data.join("postgresql.auto.conf"), settings).unwrap();
    if tls {
        let mut openssl = Command::new(host::program("openssl"));
        openssl
            .args(super::SELF_SIGNED.split_whitespace())
            .current_dir(&data);
        output_of(openssl.unprivileged());
    }
    folder
}

fn owned_by_server() -> TempDir {
    let folder = host::scratch_folder();
    chown(&folder, Some(host::unprivileged_user().uid.as_raw()), None).unwrap();
    folder
}

/// On disk and under a lock, because each test may be a process of its own.
fn template(binaries: &Path) -> PathBuf {
    let templates = std::env::temp_dir().join("pgchaos-test-clusters");
    let _ = DirBuilder::new().mode(0o700).create(&templates);
    let owner = templates.symlink_metadata().unwrap().uid();
    assert_eq!(owner, 0, "{} is not root's", templates.display());
    let lock = File::open(&templates).unwrap();
    lock.lock().unwrap();

    let version = output_of(Command::new(binaries.join("postgres")).arg("--version"));
    let template = templates.join(version.replace(|c: char| !c.is_alphanumeric(), "-"));
    if !template.exists() {
        let folder = owned_by_server();
        let flags = "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync --wal-segsize 1";
        let mut initdb = Command::new(binaries.join("initdb"));
        initdb.args(flags.split(' ')).current_dir(&folder);
        output_of(initdb.unprivileged());
        fs::rename(folder.path().join("data"), &template).unwrap();
    }
    template
}
