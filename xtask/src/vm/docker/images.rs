//! Stand-ins for the images `postgres:15` and `python:3.11-slim`, made of the host's own files,
//! since a guest has no network. Each is a folder with the `root.tar` that `docker import` takes.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::{drivers, paths, setup};

const ENTRYPOINT: &str = include_str!("postgres-entrypoint.sh");
const REQUIREMENTS: &str = "examples/compose/requirements.txt";

pub fn postgres() -> Result<PathBuf> {
    image("postgres", ENTRYPOINT, |root| {
        for name in ["postgres", "initdb", "psql", "pg_isready"] {
            root.add_program(format!("/usr/lib/postgresql/15/bin/{name}"))?;
        }
        for name in ["plpgsql", "dict_snowball"] {
            root.add(format!("/usr/lib/postgresql/15/lib/{name}.so"))?;
        }
        root.add("/usr/share/postgresql/15")?;
        root.add("/usr/share/zoneinfo/UTC")?;
        root.add_program("/usr/bin/setpriv")?;
        root.write("usr/local/bin/docker-entrypoint.sh", ENTRYPOINT)?;
        root.write("etc/ssl/private/server.key", "")?;
        Command::new("openssl")
            .args(["req", "-x509", "-nodes", "-days=36500", "-subj=/CN=db"])
            .args(["-newkey=ec", "-pkeyopt=ec_paramgen_curve:P-256"])
            .args(["-keyout=private/server.key", "-out=server.crt"])
            .current_dir(root.0.join("etc/ssl"))
            .run()?;
        root.set_mode("etc/ssl/private/server.key", 0o600)
    })
}

/// It has the example's requirements already, so that the Dockerfile's `pip install` needs no network.
pub fn python() -> Result<PathBuf> {
    let environment = drivers::python(&[REQUIREMENTS])?;
    image("python", &environment, |root| {
        root.add_program("/usr/bin/python3.11")?;
        root.add("/usr/lib/python3.11")?;
        for entry in fs::read_dir("/usr/lib/python3.11/lib-dynload")? {
            root.add_libraries_of(&entry?.path())?;
        }
        let _ = fs::remove_file(root.0.join("usr/lib/python3.11/EXTERNALLY-MANAGED"));
        root.write(
            "usr/local/bin/pip",
            "#!/bin/sh\nexec python -m pip --disable-pip-version-check \"$@\"\n",
        )?;
        symlink("/usr/bin/python3.11", root.0.join("usr/local/bin/python"))?;
        Command::new(environment.join("bin/pip"))
            .args(["install", "--quiet", "--disable-pip-version-check"])
            .args(["--python-version=3.11", "--only-binary=:all:", "--target"])
            .arg(root.0.join("usr/local/lib/python3.11/dist-packages"))
            .args(["pip", "--requirement"])
            .arg(paths::workspace().join(REQUIREMENTS))
            .run()?;
        // The wheel leaves these to the system.
        for name in ["libpthread.so.0", "libdl.so.2", "libresolv.so.2"] {
            root.add(Path::new("/lib/x86_64-linux-gnu").join(name))?;
        }
        Ok(())
    })
}

/// Made anew when this file or `inputs` change.
fn image(name: &str, inputs: impl Hash, fill: impl FnOnce(&Root) -> Result<()>) -> Result<PathBuf> {
    let mut digest = DefaultHasher::new();
    (include_str!("images.rs"), inputs).hash(&mut digest);
    let entry = format!("image-{name}-{:016x}", digest.finish());
    paths::cached(&entry, |folder| {
        eprintln!("xtask: making an image of {name} in {}", folder.display());
        let root = Root::with_a_shell(folder.join("root"))?;
        fill(&root)?;
        Command::new("tar")
            .args(["--create", "--owner=0", "--group=0", "--mode=a+X"])
            .args(["--exclude=config-3.11-*", "--exclude=man"])
            .args(["--file=root.tar", "--directory=root", "."])
            .current_dir(folder)
            .run()?;
        Ok(fs::remove_dir_all(root.0)?)
    })
}

/// An image's files.
struct Root(PathBuf);

impl Root {
    fn with_a_shell(folder: PathBuf) -> Result<Self> {
        let root = Self(folder);
        root.write(
            "etc/passwd",
            "root:x:0:0::/:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n",
        )?;
        root.write("etc/group", "root:x:0:\npostgres:x:999:\n")?;
        for folder in ["bin", "tmp"] {
            fs::create_dir(root.0.join(folder))?;
        }
        root.set_mode("tmp", 0o1777)?;
        let busybox = setup::static_busybox().context("there is no static busybox")?;
        fs::copy(busybox, root.0.join("bin/busybox"))?;
        for applet in ["sh", "sleep", "id", "mkdir", "chown"] {
            symlink("busybox", root.0.join("bin").join(applet))?;
        }
        Ok(root)
    }

    /// Copies a file or folder of the host's to the same path.
    fn add(&self, path: impl AsRef<Path>) -> Result<()> {
        let inside = self.0.join(path.as_ref().strip_prefix("/")?);
        fs::create_dir_all(inside.parent().context("a path with no parent")?)?;
        Command::new("cp")
            .args(["--recursive", "--dereference", "--preserve=timestamps"])
            .args([path.as_ref(), &inside])
            .run()
    }

    fn add_program(&self, path: impl AsRef<Path>) -> Result<()> {
        self.add(&path)?;
        self.add_libraries_of(path.as_ref())
    }

    fn add_libraries_of(&self, file: &Path) -> Result<()> {
        let listing = Command::new("ldd").arg(file).read()?;
        let paths = listing.split_whitespace().filter(|it| it.starts_with('/'));
        (BTreeSet::from_iter(paths).into_iter()).try_for_each(|library| self.add(library))
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let file = self.0.join(path);
        fs::create_dir_all(file.parent().context("a path with no parent")?)?;
        fs::write(file, text)?;
        self.set_mode(path, if text.starts_with("#!") { 0o755 } else { 0o644 })
    }

    fn set_mode(&self, path: &str, mode: u32) -> Result<()> {
        let mode = PermissionsExt::from_mode(mode);
        Ok(fs::set_permissions(self.0.join(path), mode)?)
    }
}
